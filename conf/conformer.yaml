# A small Conformer, for two cores.
model:
  encoder: conformer
  layers: 3
  width: 96
training:
  learning_rate: 2e-3
