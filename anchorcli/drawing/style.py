"""The colors and fonts that every figure uses."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from anchorcli.base.arrays import Floats
from anchorcli.base.text import pixel_count, printable

# Okabe and Ito's colors, which stay distinct under the common kinds of color blindness.
ORANGE = "#E69F00"
SKY = "#56B4E9"
GREEN = "#009E73"
YELLOW = "#F0E442"
BLUE = "#0072B2"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"

BLACK = "#000000"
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

# Fonts on Linux, macOS and Windows that have the scripts that DejaVu lacks.
_FALLBACKS = (
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Noto Sans SC",
    "IPAGothic",
    "IPAexGothic",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Hiragino Sans",
    "Arial Unicode MS",
    "Yu Gothic",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)


def nth_color(position: int) -> str:
    """The color of the series at `position` on a photo. Colors repeat after seven."""
    return ON_PHOTO[position % len(ON_PHOTO)]


def shortened(text: str, limit: int = 60) -> str:
    """`text` on one line, cut to `limit` characters."""
    text = printable(text)
    return text if len(text) <= limit else text[: limit - 1] + "\u2026"


def size_text(box: Floats) -> str:
    """An xyxy box's width by its height, with a decimal where a side is under 10 px."""
    return "\u00d7".join(map(pixel_count, box[2:] - box[:2]))


def spelled(text: str) -> str:
    """`text` on one line, with escapes for what no font here has."""
    text = printable(text)
    if _face(text) is None:
        # An escape still tells two names apart, which a row of empty boxes would not.
        return "".join(c if ord(c) in _glyphs(_bundled()) else ascii(c)[1:-1] for c in text)
    return text


def legible(text: str, limit: int = 60) -> str:
    """`text` as it is `spelled`, cut to `limit` characters."""
    return shortened(spelled(text), limit)


def text_width(text: str, size: int, *, bold: bool = False) -> float:
    """The pixels that `text` takes in a font `size` pixels high."""
    text = spelled(text)
    return font(text, size, bold=bold).getlength(text)


def font(text: str, size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """A font `size` pixels high that has every character of the spelled `text`."""
    face = _face(text) or _bundled()
    return _sized(_bundled("-Bold") if bold and face == _bundled() else face, size)


@cache
def families() -> dict[str, str]:
    """The file of DejaVu Sans, then of each fallback that is installed, by family name."""
    from matplotlib.font_manager import fontManager

    by_weight = sorted(fontManager.ttflist, key=lambda face: face.weight in (400, "normal"))
    files = {face.name: face.fname for face in by_weight}
    return {"DejaVu Sans": _bundled()} | {name: files[name] for name in _FALLBACKS if name in files}


def _face(text: str) -> str | None:
    # Looking through fonts imports matplotlib, which takes longer than drawing an image.
    if all(c < "\u0180" or c == "\u2026" for c in text):
        return _bundled()
    wanted = set(map(ord, text))
    return next((file for file in families().values() if wanted <= _glyphs(file)), None)


@cache
def _bundled(weight: str = "") -> str:
    spec = find_spec("matplotlib")
    assert spec is not None
    return str(Path(str(spec.origin)).parent / f"mpl-data/fonts/ttf/DejaVuSans{weight}.ttf")


@cache
def _glyphs(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(file).get_charmap())


@cache
def _sized(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
