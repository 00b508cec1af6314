"""How close two anchors have to be."""

from anchorcli.base.shapes import Shape

TOLERANCE = 0.002
"""Pixels within which two anchors are the same: float32 holds 16,000 px no closer."""

NOMINAL_SHAPE = Shape(1000, 1000)
"""Gives a tolerance in pixels a meaning for fractions of an unknown shape."""
