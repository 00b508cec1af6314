"""Plain functions on boxes, which are (..., 4) xyxy pixels unless a format is named."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, as_array
from anchorcli.base.errors import InputError
from anchorcli.base.limits import EPSILON, MAX_COORDINATE
from anchorcli.base.shapes import BOX_FORMATS, Y_FIRST, BoxFormat

_SWAP_AXES = [1, 0, 3, 2]


def as_boxes(values: ArrayLike) -> Floats:
    """A caller's boxes as a new (M, 4) float64 array. Each must be finite and have an area."""
    boxes = as_array(values, "boxes", np.float64, copy=True)
    if boxes.shape == (4,) or not boxes.size:
        boxes = boxes.reshape(-1, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"the boxes have dimensions {boxes.shape}.", "Give (M, 4): x1,y1,x2,y2.")
    boxes = to_xyxy(boxes, stated_format(values))
    good = (np.abs(boxes) <= MAX_COORDINATE).all(1) & (boxes[:, 2:] > boxes[:, :2] + EPSILON).all(1)
    if not good.all():
        first = int(good.argmin())
        raise InputError(
            f"box {first}, {','.join(f'{v:g}' for v in boxes[first])}, is not a box.",
            "Give finite corners x1,y1,x2,y2 with x2 above x1 and y2 above y1.",
        )
    return boxes


def stated_format(values: object, default: BoxFormat = "xyxy") -> BoxFormat:
    """The format of boxes that carry one, as torchvision's `BoundingBoxes` do."""
    stated = getattr(getattr(values, "format", None), "name", default).lower()
    if stated not in BOX_FORMATS:
        raise InputError(f"the boxes are {stated.upper()}.", "Give upright boxes: x1,y1,x2,y2.")
    return cast(BoxFormat, stated)


def bounded(values: Floats) -> Floats:
    """Unchecked float64 coordinates, cut to where sums and products cannot overflow.

    Those that are cut stay far too large for any box, and NaN stays NaN.
    """
    return values.clip(-1e30, 1e30)


def from_xyxy(boxes: Floats, box_format: BoxFormat) -> Floats:
    """`boxes` in another format."""
    low, high = boxes[..., :2], boxes[..., 2:]
    if box_format == "xywh":
        boxes = np.concatenate([low, high - low], -1)
    elif box_format in ("cxcywh", "cycxhw"):
        boxes = np.concatenate([(low + high) / 2, high - low], -1)
    return boxes[..., _SWAP_AXES] if box_format in Y_FIRST else boxes


def to_xyxy(boxes: Floats, box_format: BoxFormat) -> Floats:
    """`boxes`, which are in `box_format`, as corners."""
    if box_format in Y_FIRST:
        boxes = boxes[..., _SWAP_AXES]
    point, size = boxes[..., :2], boxes[..., 2:]
    if box_format == "xywh":
        return np.concatenate([point, point + size], -1)
    if box_format in ("cxcywh", "cycxhw"):
        return np.concatenate([point - size / 2, point + size / 2], -1)
    return boxes


def box_area(boxes: Floats) -> Floats:
    """The area of each box."""
    area: Floats = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return area


def box_iou(a: ArrayLike, b: ArrayLike) -> Floats:
    """The (N, M) IoU of each of the (N, 4) boxes `a` with each of the (M, 4) boxes `b`.

    A single box of four numbers adds no axis, so (N, 4) against (4,) gives (N,).
    """
    first, second = _float_boxes(a, "a"), _float_boxes(b, "b")
    return aligned_iou(first[..., None, :] if second.ndim == 2 else first, second)


def _float_boxes(values: ArrayLike, name: str) -> Floats:
    boxes = as_array(values, f"`{name}`")
    if boxes.shape == (0,) or boxes.shape[1:] == (1, 4):
        boxes = boxes.reshape(-1, 4)
    if boxes.shape[-1:] != (4,) or boxes.ndim > 2:
        raise InputError(f"`{name}` has dimensions {boxes.shape}.", "Give (N, 4): x1,y1,x2,y2.")
    # Areas overflow in small integer types and in float16.
    boxes = boxes if boxes.dtype == np.float32 else boxes.astype(np.float64, copy=False)
    return to_xyxy(boxes, stated_format(values))


def aligned_iou(a: Floats, b: Floats) -> Floats:
    """The IoU of each box with the one in the same place, broadcast. It is 0 without an area."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    union = box_area(a) + box_area(b) - shared
    iou: Floats = shared / np.where(union > 0, union, 1)
    return iou


def clip_boxes(boxes: Floats, height: Numbers, width: Numbers) -> Floats:
    """`boxes` cut to an image. The sides are numbers, or arrays with one entry per box."""
    clipped: Floats = np.clip(boxes, 0, alternate(width, height, boxes))
    return clipped


def alternate(x: Numbers, y: Numbers, like: Floats) -> Floats:
    """`x, y, x, y, ...` along a last axis as long as that of `like`."""
    return np.stack(np.broadcast_arrays(x, y) * (like.shape[-1] // 2), -1, dtype=np.float64)
