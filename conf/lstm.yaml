# A small one-directional LSTM, for two cores.
model:
  encoder: lstm
  layers: 2
  width: 192
  dropout: 0.15
