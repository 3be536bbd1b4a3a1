# A small BiLSTM, for two cores.
model:
  encoder: bilstm
  layers: 2
  width: 128
  dropout: 0.15
