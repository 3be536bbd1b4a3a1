# AN4 on two cores. With 300 pieces each of its hundred words is one unit, so a frame can be 80 ms long.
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
training:
  epochs: 70
  batch_seconds: 60
  weight_decay: 0.15
