# Zhang et al.'s network, cut down for two cores. It sees too little to spell, so without phones it learns BPE pieces.
features:
  energy: true
  deltas: 2
  normalise: speaker
units:
  without_phones: bpe
  size: 300
model:
  front_end: deep_conv
  stride: 4
  conv_layers: 8
  conv_dropout: 0.05
  encoder: mlp
  layers: 1
  width: 256
  activation: maxout
training:
  learning_rate: 2e-3
  weight_decay: 0.3
  sgd_share: 0.05
