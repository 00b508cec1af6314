"""Finding the detectors that fit a model's output dimensions."""
