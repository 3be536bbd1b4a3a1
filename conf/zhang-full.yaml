# For TIMIT on a GPU: the network and schedule of Zhang et al. (2017), with no augmentation.
features:
  energy: true
  deltas: 2
model:
  front_end: deep_conv
  stride: 1
  conv_layers: 10
  channels: 128
  encoder: mlp
  layers: 3
  width: 1024
  activation: maxout
  dropout: 0.3
  initial_range: 0.05
augment:
  stretch: 0
  jitter: 0
  warp: 0
  bend: 0
  colour: 0
  frequency_masks: 0
  time_masks_per_second: 0
criterion:
  phone_weight: 0
training:
  optimiser: adamw
  epochs: 150
  batch_utterances: 20
  learning_rate: 1e-4
  warmup: 0
  schedule: constant
  weight_decay: 0
  sgd_share: 0.2
  sgd_learning_rate: 1e-5
  sgd_weight_decay: 1e-5
