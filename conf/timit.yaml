# Phones on two cores. The narrow kernel keeps the model from memorising the sample's 64 training sentences.
units:
  kind: phones
model:
  kernel: 5
  dropout: 0.2
training:
  epochs: 120
  batch_seconds: 15
