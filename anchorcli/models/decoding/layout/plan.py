"""From a caller's sample of a model's outputs to a plan for reading their boxes."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import as_array
from anchorcli.base.errors import InputError, did_you_mean, option, worded
from anchorcli.base.shapes import ShapeLike, as_image_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchors import check_count
from anchorcli.detector.coders.coder import Part
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import BoxForm, Layout
from anchorcli.io.tensors import Tensor, dequantize
from anchorcli.models.decoding.columns import Quant, dimensions_text
from anchorcli.models.decoding.frame import BoxPlan
from anchorcli.models.decoding.layout.box_forms import settle_form
from anchorcli.models.decoding.layout.head import Head, read_head
from anchorcli.models.decoding.layout.input_shape import check_shape, settle_shape

Tensors: TypeAlias = ArrayLike | Sequence[ArrayLike]
"""One array, or a list or tuple of arrays."""
Quants: TypeAlias = Sequence[Any]
"""A (scale, zero point) or None for each tensor, or just one pair if only one is quantized."""
Order: TypeAlias = str | Sequence[str]
"""The order of a head's parts, such as `"scores,box"` or `("box", "classes", "keypoints")`."""

_OTHER_NAMES = {"score": "classes", "scores": "classes", "class": "classes", "boxes": "box"}
_AS_THEY_ARE = frozenset(map(np.dtype, "fdbB"))


def flattened(*groups: Tensors) -> list[Any]:
    """A caller's tensors and lists of tensors as one list."""
    lists = (group if isinstance(group, (list, tuple)) else (group,) for group in groups)
    return [tensor for tensors in lists for tensor in tensors]


def as_tensors(*groups: Tensors) -> list[Tensor]:
    """A caller's tensors as contiguous arrays. Those that a runtime returns are not copied."""
    tensors = []
    for tensor in flattened(*groups):
        if type(tensor) is not np.ndarray or tensor.dtype not in _AS_THEY_ARE:
            tensor = as_array(tensor, "a tensor")
            # NumPy is slow on float16 and on the other byte order.
            native = tensor.dtype.newbyteorder("=")
            tensor = tensor.astype(np.float32 if native == np.float16 else native, copy=False)
        tensors.append(np.ascontiguousarray(tensor))
    return tensors


class OutputSample:
    """One image's outputs, with the input's shape if the caller or the detector gives it."""

    def __init__(
        self,
        detector: Detector,
        outputs: Sequence[Tensors],
        scores: Tensors,
        quant: Quants | None,
        shape: ShapeLike | None,
        image_shape: ShapeLike | None,
    ) -> None:
        self.detector, self._named = detector, len(flattened(scores))
        self.tensors = as_tensors(*outputs, scores)
        if not all(tensor.size for tensor in self.tensors):
            raise InputError("a tensor is empty.", "Pass the model's raw outputs.")
        self.quants = per_tensor(quant, self.tensors)
        self.shape_is_stated = bool(detector.stated_shape(shape) or detector.input.fixed)
        self._shape_is_known = self.shape_is_stated or image_shape is not None
        if image_shape is not None:
            shape = detector.place(*as_image_shape(image_shape), shape).shape
        self.lattice = detector.lattice(shape)

    def check_is_written(self) -> None:
        """Refuse a buffer that no model has filled: nothing but zeros, or zero points."""
        for tensor, quant in zip(self.tensors, self.quants, strict=True):
            if tensor.item(0) not in (0, quant[1] if quant else 0) or tensor.min() < tensor.max():
                return
        raise InputError(
            "the outputs hold nothing but zeros, which do not show how to read them.",
            "Pass what the model gives for any image, even a blank one. Or state "
            f"{option('boxes', 'raw')} and the {option('activation')} that the scores need.",
        )

    def settle_boxes(
        self, layout: Layout | None, form: BoxForm | None, columns: Order | None, notes: list[str]
    ) -> tuple[Head, BoxPlan]:
        """The parts, and how to read the boxes. Whatever is inferred is added to `notes`."""
        order = _as_order(columns)

        def read(lattice: Lattice, notes: list[str], layout: Layout | None = layout) -> Head:
            check_count(lattice.total)
            return read_head(lattice, self.tensors, self.quants, self._named, layout, order, notes)

        if self._shape_is_known:
            head = read(self.lattice, notes)
            if layout is None and not self.detector.input.fixed:
                check_shape(head, read, stated=self.shape_is_stated)
        else:
            head = settle_shape(self.detector, read, notes)
        plan = settle_form(head, form, notes)
        return head, plan._replace(rows=head.rows)


def per_tensor(quant: Quants | None, tensors: Sequence[Tensor]) -> list[Quant | None]:
    """Each tensor's scale and zero point, or None. A single pair is for the only integer tensor."""
    quants = [] if quant is None else list(quant)
    quants = [quants] if quants and isinstance(quants[0], Real) else quants
    integers = [tensor.dtype.kind != "f" for tensor in tensors]
    each = worded(cli="it once for each tensor", python="one pair or None for each tensor")
    if len(quants) == 1 and len(tensors) > 1:
        if sum(integers) != 1:
            count = counted(sum(integers) or len(tensors), "tensor")
            cause = f"there is one {option('quant')} for {count}, but each has its own scale."
            raise InputError(cause, f"Give {each}, even if they are the same.")
        quants = [quants[0] if integer else None for integer in integers]
    if len(quants) not in (0, len(tensors)):
        count = counted(len(tensors), "tensor")
        cause = f"{option('quant')} was given {len(quants)} times for {count}."
        raise InputError(cause, f"Give {each}, with those of {option('scores')} last.")
    return list(map(_as_quant, quants or [None] * len(tensors), tensors))


def _as_quant(given: Any, tensor: Tensor) -> Quant | None:
    pair = as_array((0, 0) if given is None else given, "`quant`", float).ravel()
    if len(pair) != 2:
        raise InputError(
            f"{option('quant')} has {counted(len(pair), 'number')}.",
            "Give a scale and a zero point.",
        )
    if pair.any():  # TensorFlow Lite describes a float tensor as (0, 0).
        dequantize(0, *pair)  # It refuses a pair that cannot be one.
        return float(pair[0]), float(pair[1])
    if tensor.dtype.kind != "f":
        how = worded(cli="--quant SCALE,ZERO", python="`quant`, its (scale, zero point)")
        raise InputError(
            f"the tensor {dimensions_text(tensor)} holds {tensor.dtype}, so it is quantized.",
            f"Pass {how}, from the model's description of that output.",
        )
    return None


def _as_order(columns: Order | None) -> tuple[Part, ...]:
    if columns is None:
        return ()
    parts: dict[str, Part] = {part: part for part in get_args(Part)}
    names = columns.replace(",", " ").lower().split() if isinstance(columns, str) else columns
    for name in names:
        if _OTHER_NAMES.get(name, name) not in parts:
            raise InputError(
                f"a head has no part called {name!r}.",
                f"{did_you_mean(name, parts)}The parts are box, keypoints, objectness and classes.",
            )
    return tuple(parts[_OTHER_NAMES.get(name, name)] for name in names)
