features:
  kind: pretrained
  bins: null
  cepstra: 13
  energy: null
  deltas: 0
  sample_rate: 16000
  normalise: none
pretrained:
  encoder: exp/wavlm
  layers: null
  unfreeze: 1
  learning_rate: 0.0001
  noise: 1.4
units:
  kind: characters
  without_phones: characters
  size: 256
model:
  front_end: pretrained
  stride: 3
  channels: 32
  context: 0
  conv_layers: 10
  conv_dropout: null
  waveform_blocks:
  - - 40
    - 256
    - 160
  - - 128
    - 5
    - 3
  encoder: conv
  layers: 1
  width: 8
  kernel: 5
  heads: 4
  activation: relu
  dropout: 0.3
  initial_range: null
topology:
  kind: standard
  sub_units: 2
  silence: null
  label_penalty: null
criterion:
  kind: ctc
  prior_scale: null
  annealing: null
  alignment: null
  realign: round
  rounds: 30
augment:
  stretch: 0.0
  warp: 0.1
  frequency_masks: 2
  frequency_mask_share: 0.15
  time_masks_per_second: 1.0
  time_mask_frames: 5
training:
  epochs: 1
  batch_seconds: 9.0
  batch_utterances: null
  learning_rate: 0.002
  warmup: 0.1
  schedule: cosine
  weight_decay: 0.9
  weight_noise: 0.0
  sgd_share: 0.0
  sgd_learning_rate: 1.0e-05
  sgd_weight_decay: 1.0e-05
  clip_norm: 5.0
  precision: auto
  dev_share: 0.08
  start_from: null
  snapshots: false
  seed: 1
