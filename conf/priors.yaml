# CTC with label priors, for outputs that are less peaky.
criterion:
  prior_scale: 0.2
