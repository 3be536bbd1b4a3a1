# For TIMIT on a GPU: bilstm-full in one direction, with about as many weights.
features:
  energy: true
  deltas: 2
model:
  front_end: stack
  stride: 3
  encoder: lstm
  layers: 5
  width: 420
  dropout: 0.2
training:
  optimiser: adamw
  epochs: 60
  batch_seconds: 60
  learning_rate: 1.5e-3
