# For TIMIT on a GPU: five dense layers of 1,024, on a window of 17 frames with their deltas.
features:
  energy: true
  deltas: 2
model:
  front_end: stack
  context: 7
  encoder: mlp
  layers: 5
  width: 1024
training:
  optimiser: adamw
  epochs: 60
  batch_seconds: 60
  learning_rate: 1e-3
