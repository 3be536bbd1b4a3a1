# For TIMIT and larger corpora, on a GPU: 12 Conformer blocks of 256.
features:
  bins: 80
model:
  channels: 64
  encoder: conformer
  layers: 12
  width: 256
  kernel: 15
training:
  optimiser: adamw
  epochs: 60
  batch_seconds: 120
  learning_rate: 1e-3
