"""Topologies, forward-backward, Viterbi and the loss: arrays in, arrays out."""
