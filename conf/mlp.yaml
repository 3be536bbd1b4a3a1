# A baseline for two cores: dense layers on a window of 27 frames.
model:
  front_end: stack
  context: 12
  encoder: mlp
  layers: 3
  width: 384
training:
  learning_rate: 2e-3
