# For a GPU: the default model, deeper and wider.
features:
  bins: 80
model:
  channels: 64
  layers: 12
  width: 384
  dropout: 0.2
training:
  optimiser: adamw
  epochs: 60
  batch_seconds: 60
  learning_rate: 2e-3
