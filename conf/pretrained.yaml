# A small new head on a frozen pretrained encoder, whose outputs are computed once. docs/pretrained.md has the choices.
features:
  kind: pretrained
  normalise: none
pretrained:
  encoder: facebook/wav2vec2-base-960h
model:
  front_end: pretrained
  layers: 1
  width: 256
  kernel: 5
  dropout: 0.3
criterion:
  phone_weight: 0
augment:
  stretch: 0
  time_mask_frames: 5
training:
  optimiser: adamw
  batch_seconds: 9
  learning_rate: 2e-3
  weight_decay: 0.9
  averaging: 0.25
  snapshots: false
