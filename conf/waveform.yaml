# A small model of the raw samples, for two cores: 40 learned filters, one more convolution and a BiLSTM.
features:
  kind: waveform
  normalise: speaker
model:
  front_end: waveform
  encoder: bilstm
  layers: 2
  width: 128
  dropout: 0.15
training:
  weight_noise: 0.01
