"""The `input`, `resize` and `normalization` tables: how an image becomes the network's input."""

from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias

from msgspec import Meta

from anchorcli.base.arithmetic import Numbers, choose, larger, round_up_to, rounded, smaller
from anchorcli.base.shapes import Shape
from anchorcli.base.text import short_number
from anchorcli.detector.schema import Positive, Side, TomlTable

if TYPE_CHECKING:
    from anchorcli.base.arrays import Floats

Channels = Literal["rgb", "bgr"]


class Input(TomlTable, frozen=True):
    """The default input size, and which others the network takes."""

    height: Side
    width: Side
    multiple_of: Side = 1
    fixed: bool = False
    pinned: bool = False
    """Every image is resized to the default shape, although the network takes others too."""

    @property
    def shape(self) -> Shape:
        """The default shape."""
        return Shape(self.height, self.width)


_Mean: TypeAlias = Annotated[float, Meta(ge=-1e6, le=1e6)]
_THREE = Meta(min_length=3, max_length=3)


class Normalization(TomlTable, frozen=True):
    """A value from 0 to 255 becomes (value - mean) / std. Lists are in the order of `channels`."""

    mean: _Mean | Annotated[tuple[_Mean, ...], _THREE]
    std: Positive | Annotated[tuple[Positive, ...], _THREE]
    channels: Channels = "rgb"
    pad: Annotated[int, Meta(ge=0, le=255)] = 0
    """The gray of the padding, before it is normalized."""

    def __str__(self) -> str:
        mean, std = (
            f"[{', '.join(short_number(n, 3) for n in numbers)}]"
            if isinstance(numbers, tuple)
            else short_number(numbers, 3)
            for numbers in (self.mean, self.std)
        )
        return f"{self.channels.upper()}, (value - {mean}) / {std}"


class NoResize(TomlTable, frozen=True, tag_field="kind", tag="none"):
    """The image is the input."""


class Stretch(TomlTable, frozen=True, tag_field="kind", tag="stretch"):
    """The image is stretched to the input."""


class _KeepRatio(TomlTable, frozen=True, kw_only=True, tag_field="kind"):
    rounding: Literal["floor", "half-up", "half-even", "none"]
    pad_to: Side | None = None
    always_pad: bool = False


class Letterbox(_KeepRatio, frozen=True, tag="letterbox"):
    """The image is fitted inside the input, and the rest is padding."""

    align: Literal["center", "top-left"]
    enlarge_to: Side | None = None
    """An image is enlarged only until its short side has this length."""
    prefer_padding: bool = False
    """An image is not scaled if padding its sides, as the network requires, gives the input."""


class ShortSide(_KeepRatio, frozen=True, tag="short-side"):
    """The short side becomes `short`, unless the long one would pass `max_long`."""

    short: Side
    max_long: Side | None = None


Resize: TypeAlias = NoResize | Stretch | Letterbox | ShortSide


class Placement(NamedTuple):
    """An image in the input. Each field is a number, or an array with one for each image.

    A point goes from the image to the input as (x * scale_x + left, y * scale_y + top).
    """

    image_height: Numbers
    image_width: Numbers
    resized_height: Numbers
    resized_width: Numbers
    tensor_height: Numbers
    tensor_width: Numbers
    top: Numbers = 0
    left: Numbers = 0

    @property
    def scale_x(self) -> Numbers:
        """Input pixels per image pixel, across."""
        return self.resized_width / self.image_width

    @property
    def scale_y(self) -> Numbers:
        """Input pixels per image pixel, down."""
        return self.resized_height / self.image_height

    @property
    def shape(self) -> Shape:
        """The input's shape, for a single image."""
        return Shape(int(self.tensor_height), int(self.tensor_width))

    def to_input(self, points: "Floats") -> "Floats":
        """Boxes or points, whose last axis alternates x and y, from image to input pixels."""
        scale, shift = self._scale_and_shift(points)
        return points * scale + shift

    def to_image(self, points: "Floats") -> "Floats":
        """Boxes or points, whose last axis alternates x and y, from input to image pixels."""
        scale, shift = self._scale_and_shift(points)
        return (points - shift) / scale

    def _scale_and_shift(self, points: "Floats") -> "tuple[Floats, Floats]":
        from anchorcli.base.boxes import alternate  # `grid` must not wait for NumPy.

        return alternate(self.scale_x, self.scale_y, points), alternate(self.left, self.top, points)


def place(
    resize: Resize, default: Input, height: Numbers, width: Numbers, shape: Shape | None = None
) -> Placement:
    """Where images of `height` by `width` land: in their own input, or in one of `shape`."""
    if shape is None and default.fixed:
        shape = default.shape
    if isinstance(resize, Letterbox):
        return _letterboxed(resize, default, height, width, shape)
    if isinstance(resize, ShortSide):
        return _by_short_side(resize, default, height, width, shape)
    if isinstance(resize, NoResize) and shape is None:
        padded = (round_up_to(side, default.multiple_of) for side in (height, width))
        return Placement(height, width, height, width, *padded)
    shape = shape or default.shape
    return Placement(height, width, *shape, *shape)


Sides: TypeAlias = tuple[Numbers, Numbers]


def _letterboxed(
    resize: Letterbox, default: Input, height: Numbers, width: Numbers, shape: Shape | None
) -> Placement:
    scale = _fitting(shape or default.shape, height, width)
    if resize.enlarge_to:
        scale = smaller(scale, larger(resize.enlarge_to / smaller(height, width), 1))
    if resize.prefer_padding:
        scale = choose(
            _is(shape or default.shape, _padded(resize, default, (height, width))), 1, scale
        )
    sides = _scaled(resize, height, width, scale)
    padded = shape or (_padded(resize, default, sides) if resize.pad_to else default.shape)
    if resize.align == "top-left":
        return Placement(height, width, *sides, *padded)
    top, left = (
        rounded((whole - side) / 2, "none" if resize.rounding == "none" else "floor")
        for whole, side in zip(padded, sides, strict=True)
    )
    return Placement(height, width, *sides, *padded)._replace(top=top, left=left)


def _by_short_side(
    resize: ShortSide, default: Input, height: Numbers, width: Numbers, shape: Shape | None
) -> Placement:
    scale = resize.short / smaller(height, width)
    if resize.max_long:
        scale = smaller(scale, resize.max_long / larger(height, width))
    padded = _padded(resize, default, _scaled(resize, height, width, scale))
    if shape is not None:
        # Naming the very shape that the detector would make must not change the resize.
        scale, padded = choose(_is(shape, padded), scale, _fitting(shape, height, width)), shape
    return Placement(height, width, *_scaled(resize, height, width, scale), *padded)


def _is(shape: Shape, sides: Sides) -> Numbers:
    return (sides[0] == shape.height) & (sides[1] == shape.width)


def _fitting(shape: Shape, height: Numbers, width: Numbers) -> Numbers:
    return smaller(shape.height / height, shape.width / width)


def _scaled(resize: _KeepRatio, height: Numbers, width: Numbers, scale: Numbers) -> Sides:
    height, width = (larger(rounded(side * scale, resize.rounding), 1) for side in (height, width))
    return height, width


def _padded(resize: _KeepRatio, default: Input, sides: Sides) -> Sides:
    height, width = (
        round_up_to(round_up_to(side + resize.always_pad, resize.pad_to or 1), default.multiple_of)
        for side in sides
    )
    return height, width
