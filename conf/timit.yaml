# Phones on two cores. The narrow kernel keeps the model from memorising the sample's 64 training sentences.
features:
  normalise: speaker
units:
  kind: phones
model:
  kernel: 5
  dropout: 0.2
training:
  batch_seconds: 15
