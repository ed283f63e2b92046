"""The one loop that trains a network by gradient, with its batches and checkpoints."""
