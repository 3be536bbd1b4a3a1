# The sum over paths that only stay or advance.
topology:
  kind: no_blank
