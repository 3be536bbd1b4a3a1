# The defaults, unchanged: a small convolutional model on phones where the corpus has them, else on characters.
