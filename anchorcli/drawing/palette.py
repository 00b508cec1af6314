"""Okabe and Ito's colors, which stay distinct under the common kinds of color blindness."""

ORANGE = "#E69F00"
SKY = "#56B4E9"
GREEN = "#009E73"
YELLOW = "#F0E442"
BLUE = "#0072B2"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"

INK = "#1A1A1A"
MUTED = "#5F6368"
GRAY = "#A6A6A6"
FAINT = "#E4E4E4"
PAPER = "#FFFFFF"
BLANK = "#E6E8EB"
PADDING = "#4A4D52"

ON_PHOTO = (ORANGE, SKY, GREEN, PURPLE, VERMILION, BLUE, YELLOW)
"""The order for lines on a photo and on the white margin around it."""

ON_PAPER = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)
"""The order for charts, where yellow would not show."""

STATUS = {"covered": GREEN, "forced": YELLOW, "unmatched": VERMILION}
"""A box's color by its status after matching."""


def nth_color(position: int) -> str:
    """The color of the series at `position` on a photo. Colors repeat after seven."""
    return ON_PHOTO[position % len(ON_PHOTO)]
