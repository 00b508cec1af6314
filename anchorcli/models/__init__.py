"""From a model's file or its saved outputs to detections.

`files` reads and runs a file, `decoding` turns outputs into boxes, and `evidence` finds a file's
detector. `checkpoints` reads the detector of a PyTorch file, which is never run.
"""
