"""From features to scores, words and times."""
