"""Figures, charts and pages of finished results."""

from typing import Literal, TypeAlias

Show: TypeAlias = Literal["cells", "centers", "base", "all", "matches"]
"""The views of `render`."""

FIGURE_ENDINGS = ("png", "jpg", "jpeg", "webp", "svg", "html")
"""What `render` writes."""

CHART_ENDINGS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")

MIN_FIGURE_SIDE = 400
MAX_FIGURE_SIDE = 10_000
