# For the synthetic demo corpus. Its vocabulary is so small that each word becomes one BPE piece.
units:
  kind: bpe
model:
  stride: 4
  dropout: 0
training:
  epochs: 25
  batch_seconds: 15
