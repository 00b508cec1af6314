"""Anchors that a program dumped to a file: reading, recovering and comparing them.

Each level is measured once. `recover` then finds a detector that makes those levels, and `diff`
compares them with other levels. In this folder, anchors are (N, 4) cxcywh.
"""

from anchorcli.base.shapes import Shape

TOLERANCE = 0.002
"""Two anchors within this many pixels are the same: float32 stores 16,000 px no more exactly."""
UNITLESS_TOLERANCE = TOLERANCE / 10
"""For numbers that may be fractions of the input, where `TOLERANCE` could be half a fine cell."""
NOMINAL_SHAPE = Shape(1000, 1000)
"""Stands in for an unknown input size, so that a tolerance in pixels also applies to fractions."""
