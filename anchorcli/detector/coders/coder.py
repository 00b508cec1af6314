"""What every kind of box coder provides.

`grid` loads these classes and must not wait for NumPy, so their methods import it themselves.
"""

from abc import abstractmethod
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias

from msgspec import Meta

from anchorcli.detector.schema import Count, Positive, TomlTable

if TYPE_CHECKING:
    from anchorcli.base.arrays import Floats as Floats
    from anchorcli.base.arrays import Ints
else:
    Floats = Ints = object

Weights: TypeAlias = tuple[Positive, Positive, Positive, Positive]
Part: TypeAlias = Literal["box", "keypoints", "objectness", "classes"]

LARGEST_EXPONENT = 80.0  # Far larger than any box needs, and too small to overflow a float.


class Places(NamedTuple):
    """Where M anchors sit. `level` is (M,) positions; the others are (M, 2) pixels, x then y."""

    level: Ints
    center: Floats
    size: Floats
    step: Floats
    stride: Floats


class Coder(TomlTable, frozen=True, kw_only=True, tag_field="kind"):
    """The keys and methods that all kinds share. Boxes are (M, 4) xyxy in input pixels."""

    keypoints: Count = 0
    keypoint_values: Literal[2, 3] = 2
    keypoint_gain: Positive | None = None
    keypoint_shift: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0
    columns: tuple[Part, ...] = ()
    clip: bool = False
    clip_to: Literal["picture", "last-pixel", "tensor"] = "picture"
    channels_first: bool = False

    @property
    @abstractmethod
    def target_names(self) -> tuple[str, ...]:
        """A name for each of the four columns that `encode` returns."""

    @property
    @abstractmethod
    def largest_raw(self) -> tuple[float, ...]:
        """For each of the four box columns, a bound that a typical raw value stays under."""

    @abstractmethod
    def encode(self, boxes: Floats, at: Places, offset: Floats) -> Floats:
        """The (M, 4) training targets for `boxes`. `offset`, (M, 2), is each anchor's grid's."""

    @abstractmethod
    def decode(self, values: Floats, at: Places) -> Floats:
        """The boxes that the (M, `box_width`) raw values of these anchors stand for."""

    @abstractmethod
    def decode_in_c(self) -> str:
        """`decode` for one anchor, as C statements that set `x1`, `y1`, `x2` and `y2`.

        They read the raw values `v[]`, the anchor's `cx`, `cy`, `w` and `h`, and its `level`.
        The rest of the file is `models/decoding/decoder.c.jinja`.
        """

    def keypoint_unit(self, at: Places) -> Floats:
        """The (M, 2) pixels by which a raw value of 1 moves a keypoint from the anchor's center."""
        return at.stride

    def keypoint_in_c(self) -> tuple[str, str]:
        """A keypoint's x and y as C expressions of its raw values, `p[0]` and `p[1]`."""
        return "cx + p[0] * level->stride", "cy + p[1] * level->stride"

    @property
    def box_width(self) -> int:
        """The number of raw values per box."""
        return 4

    @property
    def needs_sizes(self) -> bool:
        """Whether boxes depend on the anchors' sizes, and not only on their centers."""
        return True

    @property
    def drops_inverted(self) -> bool:
        """Whether a box with a negative width or height counts as no detection."""
        return False

    def decode_keypoints(self, offsets: Floats, at: Places) -> Floats:
        """The (M, K, 2) points, x then y, for the (M, K, 2) raw values of these anchors."""
        points: Floats = at.center[:, None] + offsets * self.keypoint_unit(at)[:, None]
        return points


@lru_cache(64)
def constant(numbers: tuple[float, ...]) -> Floats:
    """`numbers` as an array that is made only once. Do not change it."""
    import numpy as np

    return np.array(numbers, float)


def exp(exponent: Floats) -> Floats:
    """The exponential function, without overflow."""
    import numpy as np

    return np.exp(np.minimum(exponent, LARGEST_EXPONENT))


def sigmoid(logits: Floats) -> Floats:
    """The logistic function, without overflow."""
    return 1.0 / (1.0 + exp(-logits))


def corners(center: Floats, size: Floats) -> Floats:
    """(M, 4) xyxy boxes from their (M, 2) centers and sizes."""
    import numpy as np

    half = size * 0.5
    return np.concatenate((center - half, center + half), 1)


def corners_in_c(x: str, y: str, width: str, height: str) -> str:
    """C statements that set a box's corners from expressions for its center and size."""
    return (
        f"const float x = {x};\nconst float y = {y};\n"
        f"const float width = {width};\nconst float height = {height};\n"
        "x1 = x - width / 2;\ny1 = y - height / 2;\nx2 = x + width / 2;\ny2 = y + height / 2;"
    )
