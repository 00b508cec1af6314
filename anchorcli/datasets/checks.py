"""Refusing boxes that contradict the units, columns or image sizes that they were read with.

Each test goes by the share of the boxes, so that one odd row neither triggers it nor turns it off.
The shares are judgments of how much sloppy labeling there is, set well above what is usual.
"""

from collections.abc import Callable, Sized
from dataclasses import replace
from typing import Literal

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_COORDINATE
from anchorcli.base.shapes import Shape
from anchorcli.datasets.annotations import FEW, Annotations

MAX_FRACTION = 2
"""A box may pass its image's edge, but a coordinate this large is not a fraction of the image."""
MOST_WRONG = 1 / 4
"""The share of boxes that may be inverted, or beyond their images, with nothing to explain it."""

_MOST_EXPLAINED = 1 / 50
"""The share that may be beyond their images where a swap, or an assumed size, would explain it."""
_MOST_SPECKS = 1 / 100
"""The share that may be odd in a way that a stray click makes them: tiny, or just past the edge."""
_FAR_FEWER = 10
"""Another reading explains the odd boxes if it leaves this many times fewer of them."""
_NEARLY_ALL = 0.9
_PAST, _FAR_PAST = 1.01, 1.1
"""Times the image's side. Rounding stays under the first, and a loose hand under the second."""
_SAMPLE = 20_000
"""This many boxes give the smallest of these shares to about a tenth of itself."""

RowError = Callable[[int, str, str], InputError]
"""Makes an error that says where a row is written, from the row, a cause and a remedy."""


def with_units(found: Annotations, error: RowError | None = None) -> Annotations:
    """`found`, marked as normalized if its boxes are fractions. A mix of units is refused."""
    x1, y1, x2, y2 = found.boxes.T
    pixels = np.fmax(np.fmax(x1, y1), np.fmax(x2, y2)) >= MAX_FRACTION
    fractions = ~pixels
    # A row of whole numbers, such as 0,0,0,0 for an empty image, could be in either unit.
    fractions[fractions] = (np.nan_to_num(found.boxes[fractions], neginf=0) % 1).any(1)
    if fractions.sum() <= _MOST_SPECKS * pixels.sum():
        return found
    if not pixels.any():
        note = "read the boxes as fractions of the image, since no coordinate reaches 2."
        return replace(found, normalized=True).noting(note)
    odd, unit, common = pixels, "pixels", "fractions"
    if fractions.sum() < pixels.sum():
        odd, unit, common = fractions, "fractions", "pixels"
    row = int(odd.argmax())
    cause = f"a box of {found.names[found.image[row]]} is in {unit}, but most are in {common}."
    remedy = f"Give all boxes in one unit. {odd.sum():,} of {len(odd):,} are in {unit}."
    raise error(row, cause, remedy) if error else _error(found, row, cause, remedy)


def misread_as_xywh(found: Annotations) -> Literal["corners", "centers"] | None:
    """What boxes that were read as left, top, width, height hold instead, if they show it."""
    step = len(found.boxes) // _SAMPLE + 1
    boxes, limits = found.boxes[::step], found.shapes[found.image[::step], ::-1].astype(float)
    if found.normalized:
        limits[:] = 1
    known = (limits.min(1) > 0) & (np.abs(boxes) < MAX_COORDINATE).all(1)
    point, size, limits = boxes[known, :2], boxes[known, 2:] - boxes[known, :2], limits[known]
    far_over = (point + size > _FAR_PAST * limits).any(1)
    fit_as_corners = ((size >= point) & (size <= _PAST * limits)).all(1)
    if are_many(far_over.sum(), 1 - _NEARLY_ALL, point) and fit_as_corners.mean() >= _NEARLY_ALL:
        return "corners"
    # A box that stands still through a video counts once.
    over = len(np.unique(point[(point + size > _PAST * limits).any(1)], axis=0))
    over_as_centers = (np.maximum(point, limits - point) + size / 2 > _PAST * limits).any(1)
    if are_many(over, _MOST_SPECKS, point) and over > _FAR_FEWER * over_as_centers.sum():
        return "centers"
    return None


def are_many(count: int, share: float, rows: Sized) -> bool:
    """Whether `count` is more than a `share` of the `rows`, and more than a few."""
    return bool(count > max(FEW, share * len(rows)))


def is_inverted(boxes: Floats) -> Bools:
    """Whether each of (M, 4) boxes has its second corner before its first."""
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def check_order(found: Annotations, remedy: str, error: RowError | None = None) -> None:
    """Refuse boxes of which so many are inverted that their numbers must be in another order."""
    inverted = is_inverted(found.boxes)
    if are_many(inverted.sum(), MOST_WRONG, inverted):
        row, share = int(inverted.argmax()), f"{inverted.sum():,} of {len(inverted):,}"
        cause = f"{share} boxes are inverted: their numbers seem to be in another order."
        raise error(row, cause, remedy) if error else _error(found, row, cause, remedy)


def check_stated_sizes(found: Annotations) -> None:
    """Refuse image sizes that many boxes lie beyond, or that some fit only if they are swapped."""
    rows = np.arange(0, len(found.boxes), len(found.boxes) // _SAMPLE + 1)
    sizes = found.shapes[found.image[rows], ::-1]
    known = (sizes.min(1) > 0) & (not found.normalized)
    rows, sizes = rows[known], sizes[known]
    beyond, swapped = _beyond(found.boxes[rows], sizes)
    if are_many(beyond.sum(), _MOST_EXPLAINED if swapped else MOST_WRONG, rows):
        row = int(rows[beyond.argmax()])
        name, shape = found.names[found.image[row]], Shape(*found.shapes[found.image[row]])
        cause = f"{beyond.mean():.0%} of the boxes lie beyond their images, as in {name} ({shape})."
        remedy = "Give the sizes, or the image files, that the boxes were drawn on."
        if swapped:
            remedy = "They would fit if height and width were swapped. Correct the sizes."
        raise _error(found, row, cause, remedy)


def check_assumed_shape(boxes: Floats, shape: Shape) -> None:
    """Refuse the user's `shape` for the images of (M, 4) pixel `boxes` if they do not fit it."""
    beyond, swapped = _beyond(boxes, np.array(shape[::-1]))
    # A typed size is less trusted than a stated one, so few boxes count where they are telling.
    is_telling = swapped or beyond.all() or beyond.sum() > FEW / 2
    if is_telling and beyond.sum() > _MOST_EXPLAINED * len(boxes):
        width, height = np.nanmax(boxes[:, 2:], 0, initial=0)
        remedy = f"They reach {height:,.0f} px down and {width:,.0f} px across. Give the true size."
        if swapped:
            remedy = f"The height comes first: {option('image_shape', str(Shape(*shape[::-1])))}."
        raise InputError(
            f"{beyond.sum():,} of {len(boxes):,} boxes lie beyond an image that is "
            f"{shape.height:,} px high and {shape.width:,} px wide.",
            remedy,
        )


def _beyond(boxes: Floats, sizes: Ints) -> tuple[Bools, bool]:
    """The boxes centered past a width and height, and whether swapping the two would mend that."""
    with np.errstate(invalid="ignore"):
        x, y = (boxes[:, :2] / 2 + boxes[:, 2:] / 2).T
    width, height = sizes.T
    beyond, if_swapped = (x > width) | (y > height), (x > height) | (y > width)
    return beyond, bool(_FAR_FEWER * if_swapped.sum() < beyond.sum())


def _error(found: Annotations, row: int, cause: str, remedy: str) -> InputError:
    source = found.sources[found.image[row]] if found.sources else None
    return InputError(cause, remedy, path=source)
