"""Typefaces, and users' text in a form that they can show."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from anchorcli.base.text import printable

# Where Linux, macOS and Windows keep the scripts that DejaVu lacks.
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


def legible(text: str, limit: int = 60) -> str:
    """`text` on one line, cut to `limit` characters, with escapes for what no font here has."""
    text = printable(text)
    if _face(text) is None:
        # An escape still tells two names apart, which a row of empty boxes would not.
        text = "".join(c if ord(c) in _glyphs(_bundled()) else ascii(c)[1:-1] for c in text)
    return text if len(text) <= limit else text[: limit - 1] + "\u2026"


def font(text: str, size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """A font `size` pixels high that has every character of the legible `text`."""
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
    # Looking through fonts imports matplotlib, which takes longer than drawing a picture.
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
