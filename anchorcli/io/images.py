"""Reading images upright, as people see them, and writing them whole."""

import base64
import io
import os
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import ceil, sqrt
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import as_array
from anchorcli.base.errors import InputError
from anchorcli.base.files import (
    PathLike,
    image_ending,
    is_stream,
    read_bytes,
    unreadable,
    whole_file,
)
from anchorcli.base.shapes import Shape

ImageLike: TypeAlias = PathLike | Image.Image | NDArray[Any]
"""An image file, a Pillow image, or an array of pixels."""

# Pillow knows more formats, among them EPS, which it would hand to Ghostscript to run.
_READ = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")

MAX_PIXELS = 250_000_000
"""The largest image whose pixels are read. Phones take photos of 200 megapixels."""

_ENOUGH_PIXELS = 16_000_000  # To draw from, even enlarged.
_KEPT_BYTES = 32 << 20  # Any photo's file, but not a raw scan, which would double the memory used.
_STRIP_PIXELS = 1 << 19

_SOFTWARE = "anchorcli"

# Subsampled color would smear thin lines.
_JPEG = ("JPEG", {"quality": 85, "subsampling": 0, "optimize": True})
_WRITE = {
    # On a photo, coding only runs is faster than a search for repeats, and makes a smaller file.
    "png": ("PNG", {"compress_type": zlib.Z_RLE}),
    "jpg": _JPEG,
    "jpeg": _JPEG,
    "webp": ("WEBP", {"quality": 90, "method": 2}),
}
IMAGE_ENDINGS = tuple(_WRITE)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


def image_shape(path: PathLike) -> Shape:
    """The height and width of an image once it is upright, from its header alone."""
    with _opened(path) as image:
        width, height = image.size
        return Shape(width, height) if _orientation(image) in _SIDEWAYS else Shape(height, width)


@checked
def read_image(path: PathLike, *, scale: float = 1) -> Image.Image:
    """An image as 8-bit RGB, upright by its EXIF tag.

    With a `scale` under 1 it may be reduced, down to that scale, which saves time and memory.
    """
    return _decoded(path, b"", scale)


def _decoded(path: PathLike, data: bytes, scale: float) -> Image.Image:
    with _opened(path, data) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(
                f"it has more than the limit of {MAX_PIXELS:,} pixels.",
                "Shrink it, or cut it into tiles.",
                path=path,
            )
        turn = _UPRIGHT.get(_orientation(image))
        width, height = (max(ceil(side * scale), 1) for side in image.size)
        image.draft(None, (width, height))
        image.load()
        rgb = _as_rgb(image, max(min(image.width // width, image.height // height), 1))
    return rgb if turn is None else rgb.transpose(turn)


def as_image(image: ImageLike) -> Image.Image:
    """A file, a Pillow image or an array as an upright 8-bit RGB image.

    An array is (H, W), (H, W, C) or (C, H, W), with 1, 3 or 4 channels in RGBA order.
    """
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if not isinstance(image, Image.Image):
        image = _from_array(as_array(image, "an image"))
    return _as_rgb(ImageOps.exif_transpose(image) if _orientation(image) > 1 else image)


class LazyImage:
    """An image whose upright `shape` is known at once, and which is decoded when needed."""

    def __init__(self, image: ImageLike) -> None:
        self._path, self._pixels = None, None
        if isinstance(image, str | os.PathLike) and not is_stream(image) and Path(image).is_file():
            self._path, self.shape = image, image_shape(image)
            # The file may be gone by the time that its pixels are needed.
            self._data = read_bytes(image) if os.path.getsize(image) <= _KEPT_BYTES else b""
        else:  # A pipe can be read only once.
            self._pixels = as_image(image)
            self.shape = Shape(self._pixels.height, self._pixels.width)

    def pixels(self, scale: float) -> Image.Image:
        """The RGB image, reduced no further than to `scale`, or to 16 megapixels if it has more."""
        scale = min(scale, 1, sqrt(_ENOUGH_PIXELS / (self.shape.height * self.shape.width)))
        if self._pixels is None or self._pixels.width < scale * self.shape.width:
            assert self._path is not None
            self._pixels = _decoded(self._path, self._data, scale)
        return self._pixels


def _from_array(pixels: NDArray[Any]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, 2)
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"an array of shape {pixels.shape} is not an image.",
            "Pass an array of (height, width) or (height, width, channels).",
        )
    if pixels.shape[2:] in ((), (1,)):
        gray = pixels.reshape(pixels.shape[:2])
        return Image.fromarray(gray if gray.dtype == np.uint8 else gray.astype(np.float32))
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = pixels * 255
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise InputError(
            "an image's colors must run from 0 to 255, or as floats from 0 to 1.",
            "Pass the image as it was before it was normalized.",
        )
    return Image.fromarray(pixels.round().astype(np.uint8))


def _as_rgb(image: Image.Image, factor: int = 1) -> Image.Image:
    """`image` as 8-bit RGB, `factor` times smaller.

    Transparency shows white, and deeper grays span black to white.
    """
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    # Converting a strip at a time spares several full-size copies of a large scan.
    rows = factor * ceil(_STRIP_PIXELS / (factor * image.width))
    strips = [
        (0, y, image.width, min(y + rows, image.height)) for y in range(0, image.height, rows)
    ]
    # Cameras fill 10, 12 or 14 of the 16 bits, so no fixed divisor suits them all.
    span = _span(map(image.crop, strips)) if image.mode.startswith(("I", "F")) else None
    rgb = Image.new("RGB", (ceil(image.width / factor), ceil(image.height / factor)), "white")
    for box in strips:
        strip, corner = image.crop(box), (0, box[1] // factor)
        if span:
            rgb.paste(_stretched(strip, factor, *span), corner)
        elif image.has_transparency_data:
            layer = strip.convert("RGBA").reduce(factor)
            rgb.paste(layer, corner, layer)
        else:
            rgb.paste(strip.convert("RGB").reduce(factor), corner)
    return rgb


def _span(strips: Iterable[Image.Image]) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    ends = []
    for values in map(np.asarray, strips):
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        if finite.size:
            ends += [float(finite.min()), float(finite.max())]
    return min(ends, default=0), max(ends, default=0)


def _stretched(strip: Image.Image, factor: int, low: float, high: float) -> Image.Image:
    """Deep grays, `factor` times smaller, as 8 bits from `low` to `high`. NaN is black."""
    values = np.asarray(Image.fromarray(np.asarray(strip, np.float32)).reduce(factor), np.float64)
    gray = (values - low) * (255 / (high - low or 1)) + 0.5
    return Image.fromarray(np.fmin(np.fmax(gray, 0), 255).astype(np.uint8))


@checked
def write_image(image: Image.Image, path: PathLike) -> None:
    """Write a PNG, JPEG or WebP by the name's ending, whole or not at all. `-` gets a PNG."""
    name, settings = _WRITE[image_ending(path, _WRITE)]
    with whole_file(path) as file:
        image.save(file, name, exif=own_mark(), **settings)


def data_url(image: Image.Image, *, lossless: bool = False) -> str:
    """An RGB image's pixels, and none of its metadata, as a JPEG or PNG to embed in a document."""
    bare, encoded = image.copy(), io.BytesIO()
    bare.info = {}
    kind = "png" if lossless else "jpeg"
    bare.save(encoded, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def own_mark() -> bytes:
    """The EXIF data of every image that we write. It names us as the software, and no more."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _SOFTWARE
    return exif.tobytes()


def is_own_image(path: PathLike) -> bool:
    """Whether a file is an image that we wrote."""
    try:
        with _opened(path) as image:
            return Image.Image.getexif(image).get(ExifTags.Base.Software) == _SOFTWARE
    except InputError:
        return False


@contextmanager
def _any_size() -> Iterator[None]:
    """Lift Pillow's limit on pixels, which is below ours and applies even to reading a header."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _opened(path: PathLike, data: bytes = b"") -> Iterator[Image.Image]:
    source = io.BytesIO(data or read_bytes(path)) if data or is_stream(path) else path
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # Pillow warns of damaged metadata.
            _any_size(),
            Image.open(source, formats=_READ) as image,
        ):
            yield image
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Decoders report damage as almost any kind of error.
        if isinstance(error, OSError) and error.strerror:
            raise unreadable(path, error) from error
        raise InputError(
            "it is not an image that can be read, or it is cut short or damaged.",
            "Give a whole JPEG, PNG, WebP, TIFF, BMP, GIF, PNM, JPEG 2000 or AVIF file.",
            path=path,
        ) from error


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied, from 1 to 8."""
    if image.format == "TIFF":  # Pillow turns these itself.
        return 1
    try:
        # A PNG's own `getexif` decodes all the pixels, to look behind them.
        tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show an image with damaged metadata as it is stored.
        return 1
    return int(tag) if tag in _UPRIGHT else 1
