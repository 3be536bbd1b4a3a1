features:
  kind: fbank
  bins: null
  cepstra: 13
  energy: null
  deltas: 0
  sample_rate: 16000
  normalise: global
units:
  kind: characters
  size: 256
model:
  front_end: conv
  stride: 3
  channels: 8
  encoder: conv
  layers: 1
  width: 32
  kernel: 3
  dropout: 0.1
augment:
  stretch: 0.15
  warp: 0.1
  frequency_masks: 2
  frequency_mask_share: 0.15
  time_masks_per_second: 1.0
  time_mask_frames: 10
training:
  epochs: 12
  batch_seconds: 4.0
  learning_rate: 0.01
  warmup: 0.1
  weight_decay: 0.1
  clip_norm: 5.0
  precision: float32
  dev_share: 0.08
  seed: 1
