"""Reading pictures upright, as people see them, and writing them whole."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from anchorcli.base.errors import InputError
from anchorcli.base.files import (
    PathLike,
    check_output,
    is_stream,
    read_bytes,
    unreadable,
    whole_file,
)
from anchorcli.base.image_names import picture_ending
from anchorcli.base.shapes import Shape

# Pillow knows more, among them EPS, which it would hand to Ghostscript to run.
_READ = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")

# Subsampled color would smear thin lines.
_JPEG = ("JPEG", {"quality": 85, "subsampling": 0, "optimize": True})
_WRITE = {
    "png": ("PNG", {"compress_level": 2}),
    "jpg": _JPEG,
    "jpeg": _JPEG,
    "webp": ("WEBP", {"quality": 90, "method": 2}),
}

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def image_shape(path: PathLike) -> Shape:
    """The height and width of a picture once it is upright, from its header alone."""
    with _opened(path) as image:
        width, height = image.size
        return Shape(width, height) if _orientation(image) >= 5 else Shape(height, width)


def read_image(path: PathLike, *, scale: float = 1) -> Image.Image:
    """A picture as 8-bit RGB, upright by its EXIF tag.

    With `scale` under 1 a JPEG may come back smaller, though not by more than that, and sooner.
    """
    with _opened(path) as image:
        turn = _UPRIGHT.get(_orientation(image))
        image.draft(None, (ceil(image.width * scale), ceil(image.height * scale)))
        image.load()
        picture = _as_rgb(image)
    return picture if turn is None else picture.transpose(turn)


def open_picture(picture: PathLike | Image.Image) -> tuple[Shape, Callable[[float], Image.Image]]:
    """A picture's upright shape, and a function that gives its pixels at a `scale` known later."""
    if isinstance(picture, Image.Image):
        whole = _as_rgb(ImageOps.exif_transpose(picture))
    elif not is_stream(picture) and Path(picture).is_file():
        return image_shape(picture), lambda scale: read_image(picture, scale=scale)
    else:
        whole = read_image(picture)  # A pipe can be read only once.
    return Shape(whole.height, whole.width), lambda scale: whole


def _as_rgb(image: Image.Image) -> Image.Image:
    """`image` as 8-bit RGB. Transparency shows white, and deeper grays span black to white."""
    if image.mode.startswith(("I", "F")):
        # Cameras fill 10, 12 or 14 of the 16 bits, so no fixed divisor suits them all.
        values = np.array(image, np.float32)
        values[~np.isfinite(values)] = 0
        low, high = float(values.min()), float(values.max())
        gray = np.interp(values, (low, high), (0.5, 255.5)).astype(np.uint8)
        return Image.fromarray(gray).convert("RGB")
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(layer, mask=layer)
        return white
    return image if image.mode == "RGB" else image.convert("RGB")


def check_image_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse what `check_output` does, and a name that gives no format that we write."""
    check_output(path, inputs)
    picture_ending(path, _WRITE)


def write_image(image: Image.Image, path: PathLike) -> None:
    """Write a PNG, JPEG or WebP by the name's ending, whole or not at all. `-` gets a PNG."""
    name, settings = _WRITE[picture_ending(path, _WRITE)]
    with whole_file(path) as file:
        image.save(file, name, **settings)


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    source = io.BytesIO(read_bytes(path)) if is_stream(path) else path
    try:
        # Pillow warns of damaged metadata, and of sizes that are within its limit.
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=_READ) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(
            f"it has more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels.",
            "Shrink it, or cut it into tiles.",
            path=path,
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders report damage as almost any kind of error.
        if isinstance(error, OSError) and error.strerror:
            raise unreadable(path, error) from error
        raise InputError(
            "it is not a picture that can be read, or it is cut short or damaged.",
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
    except Exception:  # Viewers show a picture with damaged metadata as it is stored.
        return 1
    return int(tag) if tag in _UPRIGHT else 1
