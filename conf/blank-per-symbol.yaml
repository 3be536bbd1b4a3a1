# CTC in which each label has a blank of its own.
topology:
  kind: blank_per_symbol
