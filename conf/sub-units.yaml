# The sum over paths through two states a label. At 20 ms a frame, both fit a short phone.
model:
  stride: 2
topology:
  kind: sub_units
