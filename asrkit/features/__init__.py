"""Kaldi's features, their normalisation and their store."""
