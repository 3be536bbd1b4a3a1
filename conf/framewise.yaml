# Cross-entropy against the corpus's reference times.
topology:
  kind: no_blank
criterion:
  kind: framewise
