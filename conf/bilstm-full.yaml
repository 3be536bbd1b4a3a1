# For a GPU: five layers of 250 units a side, on 40 log mels and energy with their deltas.
features:
  energy: true
  deltas: 2
model:
  front_end: stack
  stride: 3
  encoder: bilstm
  layers: 5
  width: 250
  dropout: 0.2
training:
  optimiser: adamw
  epochs: 60
  batch_seconds: 60
  learning_rate: 1.5e-3
