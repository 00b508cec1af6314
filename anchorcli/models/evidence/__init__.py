"""Finding the detector of a model file, from what the file holds and what it does on a photo."""
