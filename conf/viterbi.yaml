# Viterbi training of two states a label, from a uniform start, realigning once a round.
model:
  stride: 2
topology:
  kind: sub_units
criterion:
  kind: viterbi
