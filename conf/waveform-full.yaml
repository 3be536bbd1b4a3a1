# For TIMIT on a GPU: the sizes of Mesnard and Auvolat (2015), with a frame every 25 ms.
features:
  kind: waveform
  normalise: speaker
model:
  front_end: waveform
  waveform_blocks: [[20, 200, 10], [20, 200, 10], [20, 30, 2], [100, 20, 2]]
  encoder: bilstm
  layers: 2
  width: 50
  dropout: 0.1
training:
  optimiser: adamw
  epochs: 100
  batch_seconds: 60
  learning_rate: 2e-3
  weight_noise: 0.01
