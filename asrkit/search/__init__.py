"""From frame scores to token sequences."""
