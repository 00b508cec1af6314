"""Overlays and charts of finished results."""

from typing import Literal, TypeAlias

Show: TypeAlias = Literal["cells", "centers", "base", "all", "matches"]
"""The views of `render`."""

MIN_FIGURE_SIDE = 400
MAX_FIGURE_SIDE = 10_000
