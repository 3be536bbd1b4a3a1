"""From audio or features to scores, words and times."""
