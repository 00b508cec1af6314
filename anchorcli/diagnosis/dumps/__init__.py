"""Anchors that a program dumped to a file: reading, recovering and comparing them."""

TOLERANCE = 0.002
"""Two anchors within this many pixels are the same: float32 stores 16,000 px no more exactly."""
