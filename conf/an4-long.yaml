# The an4 preset for three times as long, with the stronger noise that this takes.
features:
  normalise: speaker
units:
  kind: bpe
  size: 300
model:
  stride: 4
  encoder: conv_bilstm
  layers: 4
  width: 128
  pool: 2
  dropout: 0.2
augment:
  jitter: 0.25
  colour: 0.2
  time_masks_per_second: 2
training:
  epochs: 180
  batch_seconds: 60
  weight_decay: 0.15
