"""What several readers share: tracing strides through layers, offsets and input sizes."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from typing import Any

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted, short_number
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line

# A config's range may start at 0, but a zoom or a crop's area may not. This leaves next to nothing.
LEAST_FACTOR = 0.01
# The default shape is that of an image this many times as wide as tall. Few photos are wider.
_WIDEST_IMAGE = 2


def listed(numbers: Sequence[float]) -> str:
    """`8, 16, 32`."""
    return ", ".join(map(short_number, numbers))


def require_strides(
    reading: Reading, stated: Sequence[float], network: Sequence[float], line: Line
) -> None:
    """Refuse anchors that step by other strides than the network's feature maps have."""
    remedy = "Give the network's strides here, or change the network to match."
    if len(stated) != len(network):
        message = (
            f"the anchors have {counted(len(stated), 'level')}, but the network has "
            f"{len(network)}, with strides {listed(network)}."
        )
        reading.need_strides(line.mistake("counts", message, remedy))
    elif list(stated) != list(network):
        reach = next(a / b for a, b in zip(stated, network, strict=True) if a != b)
        effect = f"cover {reach**2:.0%} of the image" if reach < 1 else "run past the image"
        message = (
            f"the anchors step by {listed(stated)}, but the network's strides are "
            f"{listed(network)}, so they {effect}."
        )
        reading.need_strides(line.mistake("partial-grid", message, remedy))


def sources(numbers: Sequence[int], before: Sequence[Fraction], line: Line) -> list[Fraction]:
    """The strides of the layers that one reads, counted from the first or, if negative, back."""
    if not numbers or not all(-len(before) <= number < len(before) for number in numbers):
        message = "this reads a layer that does not come before it."
        raise line.mistake("invalid", message, "Correct the number.")
    return [before[number] for number in numbers]


def joined(strides: Sequence[Fraction], line: Line) -> Fraction:
    """The one stride of the layers that are joined at `line`."""
    if len(set(strides)) > 1:
        message = f"this joins layers of strides {listed([float(s) for s in strides])}."
        raise line.mistake("invalid", message, "Join layers of one size.")
    return strides[0]


def pairs(numbers: list[float], line: Line) -> list[list[float]]:
    """Widths and heights, from a list in which they alternate."""
    if len(numbers) % 2:
        raise line.mistake(
            "counts",
            f"the anchors have {counted(len(numbers), 'number')} here, which do not pair up.",
            "Give a width and a height for each.",
        )
    return [numbers[k : k + 2] for k in range(0, len(numbers), 2)]


def offsets(centers: Sequence[tuple[float, float]]) -> object:
    """The shortest `grid.offset` for each level's first center, as x and y in steps."""
    rounded = [(round(x, 9), round(y, 9)) for x, y in centers]
    return one_or_each([x if x == y else {"x": x, "y": y} for x, y in rounded])


def one_or_each(values: list[Any]) -> Any:
    """The levels' values as a detector file has them: once, if they are all the same."""
    return values[0] if all(value == values[0] for value in values) else values


def grid_at(height: int, width: int, stride: int) -> tuple[int, int]:
    """The rows and columns that a stride makes of an input, rounded up."""
    return ceil(height / stride), ceil(width / stride)


def keeps_edges(kernel: int, stride: int, padding: int) -> bool:
    """Whether a window, padded this much on both sides together, divides a side by `stride`."""
    return kernel - stride <= padding < kernel


def typical_shape(short: int, long: int, multiple: int) -> dict[str, int]:
    """The input size for a wide image that is resized to `short` by at most `long`, then padded."""
    sides = {"height": min(short, long), "width": min(long, _WIDEST_IMAGE * short)}
    return {name: round_up_to(side, multiple) for name, side in sides.items()}


def zoom_range(low: float, high: float) -> dict[str, float] | None:
    """A `training.zoom` that is uniform from `low` to `high`, or None if it changes nothing."""
    low, high = (max(round(end, 9), LEAST_FACTOR) for end in sorted((low, high)))
    return None if low == high == 1 else {"min": low, "max": high}


def short_side(short: int, long: int, multiple: int, rounding: str = "half-up") -> dict[str, Any]:
    """The `resize` table for `short` by at most `long`, padded to a multiple."""
    rule = {"kind": "short-side", "short": short, "rounding": rounding}
    if long <= MAX_SIDE:
        rule["max_long"] = long
    if multiple > 1:
        rule["pad_to"] = multiple
    return rule
