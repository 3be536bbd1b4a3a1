"""The training loop, with its batches, augmentation and checkpoints."""
