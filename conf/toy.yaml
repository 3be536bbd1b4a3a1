# The poster's network for its toy task: one forward LSTM of 40. Its input weights are the embedding.
features:
  kind: symbols
  normalise: none
model:
  front_end: stack
  stride: 1
  encoder: lstm
  layers: 1
  width: 40
  dropout: 0
training:
  optimiser: adamw
  epochs: 8
  batch_utterances: 100
  learning_rate: 3e-2
  weight_decay: 0.01
  precision: float32
