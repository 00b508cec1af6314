"""PyTorch checkpoints, read without torch and without running anything that they name."""
