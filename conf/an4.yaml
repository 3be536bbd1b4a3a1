# AN4 on two cores. With 300 pieces each of its hundred words is one unit.
features:
  normalise: speaker
units:
  kind: bpe
  size: 300
model:
  stride: 4
  encoder: bilstm
  layers: 2
  width: 128
  dropout: 0.15
training:
  epochs: 45
  weight_decay: 0.3
