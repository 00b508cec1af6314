"""A model file: its input, its outputs and its grids, and running it on pixels."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, model_format, unreadable
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.dimensions import MASKS, anchors_per_cell, is_prototypes
from anchorcli.detector.resize import Normalization
from anchorcli.models.files.graph import QUANTIZING, Array, Graph, Tail, Tensor, find_tail
from anchorcli.models.formats import require_runnable

MAX_FILE_BYTES = 2**31
"""Neither format can address more."""
MAX_INPUT_PIXELS = 4096**2
"""Over all the images of a batch. It keeps a file from asking for all the memory there is."""
_USUAL_SIDE = 640
"""For an input of any size. YOLOs, SCRFD, RetinaFace and YuNet are all tested at this one."""
_LUMA = (0.299, 0.587, 0.114)  # How OpenCV and Pillow make gray of red, green and blue.
_FEW_VALUES = 8
"""Equal values give at most this many different outputs, unless the graph adds anchors."""

QUANTIZED = 3 / 256
"""Three steps of an 8-bit number that spans the input. An int8 YOLOv5n was off by 2.2."""
_HALF, _SINGLE = 2**-10, 2**-13
"""A step of a float16, and room for the rounding in a chain of float32 operators."""

_OTHER_TASKS = {
    "obb": "predicts oriented boxes",
    "detr": "is a DETR, which has queries in place of anchors",
    "classify": "is a classifier",
    "semantic": "labels every pixel",
    "depth": "estimates depth",
}
_TELLING_OPERATORS = {"cos": "obb", "gridsample": "detr", "layernormalization": "detr"}
"""Operators that only such a model has after its last convolutions."""


class HeadLevel(NamedTuple):
    """A grid of the last convolutions, with the values that they make for each cell."""

    rows: int
    columns: int
    channels: int


@dataclass(frozen=True, eq=False)
class Model(Result):
    """An ONNX or TensorFlow Lite detector that has been read."""

    path: str
    format: str
    input: Tensor
    """A batch of several images is run with one. `outputs` describes that image's part."""
    shape: Shape
    """The height and width of its input."""
    outputs: tuple[Tensor, ...]
    levels: tuple[HeadLevel, ...]
    """In the order in which the outputs use them."""
    assumed: tuple[str, ...]
    """What neither the file nor the caller said, such as the input's size."""
    graph: Graph = field(repr=False)
    tail: Tail = field(repr=False)
    _tail_inputs: tuple[tuple[Tensor, Array], ...] = field(repr=False)
    _tail_outputs: dict[float, list[Array]] = field(default_factory=dict, repr=False)

    def summary(self) -> str:
        """The format, the input and the number of outputs."""
        return f"{self.format} at {self.shape}, with {counted(len(self.outputs), 'output')}"

    def __reduce__(self) -> tuple[object, ...]:
        return read_model, (self.path, None if self.assumed else self.shape)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names that the file holds, if any."""
        return self.graph.metadata.classes

    @property
    def name(self) -> str:
        """The file's name, without its folder."""
        return os.path.basename(self.path)

    @property
    def strides(self) -> tuple[int, ...]:
        """Each level's stride: the smallest power of two that gives its grid, if there is one."""
        strides = []
        for level in self.levels:
            exact = np.divide(self.shape, level[:2]).max()
            power = 2 ** int(np.ceil(np.log2(max(exact, 1))))
            fits = (np.ceil(np.divide(self.shape, power)) == level[:2]).all()
            strides.append(power if fits else max(round(exact), 1))
        return tuple(strides)

    @cached_property
    def per_cell(self) -> tuple[int, ...] | None:
        """Each level's anchors per cell, if the outputs have an axis that counts anchors."""
        anchors = self.graph.metadata.anchors
        outputs = [each.shape for each in (self.outputs if anchors is None else [anchors])]
        if not self.levels or (self.tail.selects and anchors is None):
            return None
        grids = tuple((level.rows, level.columns) for level in self.levels)
        return anchors_per_cell(outputs, grids, [level.channels for level in self.levels])

    @cached_property
    def decodes(self) -> bool:
        """Whether the graph applies anchors, so that equal values give each cell another box."""
        if self.tail.selects:
            return False
        ordered = (np.sort(output, axis=None) for output in self.run_tail(0))
        return any(np.count_nonzero(o[1:] != o[:-1]) >= _FEW_VALUES for o in ordered)

    @property
    def holds_anchors(self) -> bool:
        """Whether the file stores its anchors, or applies them in its graph."""
        return self.graph.metadata.anchors is not None or self.tail.selects or self.decodes

    @property
    def precision(self) -> float:
        """How far a coordinate that the graph decodes may be off, as a share of the input."""
        tensors = [*self.outputs, *(tensor for tensor, _ in self._tail_inputs)]
        if self.tail.ops & QUANTIZING or any(tensor.quant for tensor in tensors):
            return QUANTIZED
        is_half = "dequantize" in self.tail.ops or any(t.dtype == "float16" for t in tensors)
        return _HALF if is_half else _SINGLE

    @property
    def channels_first(self) -> bool:
        """Whether the input's axes are NCHW, and not NHWC."""
        return _channels_first(self.input)

    @property
    def normalization(self) -> Normalization | None:
        """The normalization that the file states, or that its exporter implies, if any."""
        metadata = self.graph.metadata
        if self.input.dtype == "uint8" and not (metadata.presets and self.input.quant):
            # Such a model takes the pixels as they are, and its quantization normalizes them.
            scale, zero = self.input.quant or (1, 0)
            return Normalization(mean=zero, std=round(1 / scale, 3))
        with suppress(msgspec.ValidationError):
            return msgspec.convert(metadata.normalization, Normalization)
        return None

    def run(self, pixels: Array, normalization: Normalization) -> list[Array]:
        """The outputs, in their stored types, for (H, W, 3) uint8 RGB `pixels`."""
        # There are only 256 values per channel, so a table of them does all the arithmetic.
        values = np.arange(256, dtype=np.float32)[:, None] * np.ones(3, np.float32)
        table = self.input.stored((values - normalization.mean) / normalization.std).T
        batch = np.zeros(self.input.shape, self.input.dtype)
        planes = batch[0] if self.channels_first else batch[0].transpose(2, 0, 1)
        if len(planes) == 1:
            planes[0] = table[0].take(np.rint(pixels @ _LUMA).astype(np.uint8))
        else:
            for k, channel in enumerate(normalization.channels):
                planes[k] = table[k].take(pixels[..., "rgb".index(channel)])
        with _explained(self.path):
            return [_first_image(output, len(batch)) for output in self.graph.run(batch)]

    def run_tail(self, value: float) -> list[Array]:
        """The outputs that the graph would give if its last convolutions made `value` everywhere.

        At 0, a graph that decodes its own boxes gives its anchors.
        """
        if value in self._tail_outputs:
            return self._tail_outputs[value]
        names = self.tail.heads + self.tail.shapes
        feeds = {
            name: tensor.stored(np.full(tensor.shape, value)) if name in self.tail.heads else traced
            for name, (tensor, traced) in zip(names, self._tail_inputs, strict=True)
        }
        with _explained(self.path):
            outputs = self.graph.run_tail(self.tail.nodes, feeds)
        self._tail_outputs[value] = [_first_image(o, self.input.shape[0]) for o in outputs]
        return self._tail_outputs[value]


@checked
def read_model(path: PathLike, shape: ShapeLike | None = None) -> Model:
    """Read an ONNX or TensorFlow Lite detector. `shape` is for an input without a fixed size.

    No library or code that the file names is loaded.
    """
    path = os.fspath(path)
    require_runnable(path)
    with _explained(path):
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise InputError("it is larger than the limit of 2 GiB.", "Export a smaller model.")
        graph = _graph_type(path)(path)
        tail = find_tail(graph, graph.outputs)
        _check_task(graph.metadata.task, tail)
        tensor, size = _image_input(graph, None if shape is None else as_shape(shape))
        is_stated = shape or graph.metadata.shape or all(graph.inputs[0].shape[_sides(tensor)])
        names = [*graph.outputs, *tail.heads, *tail.shapes]
        traced = graph.trace(np.zeros(tensor.shape, tensor.dtype), names)
        outputs = tuple(
            output._replace(shape=_first_image(values, tensor.shape[0]).shape)
            for output, values in traced[: len(graph.outputs)]
        )
        inner = tuple(traced[len(graph.outputs) :])
        maps = [head.shape for head, _ in inner[: len(tail.heads)]]
        levels = _levels(maps, channels_first=graph.maps_channels_first)
        _check_detector(outputs, levels, tail)
    return Model(
        path=path,
        format=model_format(path) or "",
        input=tensor,
        shape=size,
        outputs=outputs,
        levels=levels,
        assumed=() if is_stated else (f"a {size} input",),
        graph=graph,
        tail=tail,
        _tail_inputs=inner,
    )


def _graph_type(path: str) -> type[Graph]:
    kind = model_format(path)
    try:
        if kind == "onnx":
            from anchorcli.models.files.onnx_file import OnnxGraph

            return OnnxGraph
        if kind == "tflite":
            from anchorcli.models.files.tflite_file import TfliteGraph

            return TfliteGraph
    except ImportError as error:
        raise InputError(
            f"reading it needs the package {error.name}, which is not installed.",
            f'In anchorcli\'s clone, run `pip install ".[{kind}]"`.',
        ) from error
    raise InputError("it is not a model file.", "Give a file that ends in .onnx or .tflite.")


def _channels_first(tensor: Tensor) -> bool:
    return tensor.shape[3] not in (1, 3)


def _sides(tensor: Tensor) -> slice:
    return slice(2, 4) if _channels_first(tensor) else slice(1, 3)


def _first_image(output: Array, batch: int) -> Array:
    return output[:1] if output.shape[:1] == (batch,) else output


def _image_input(graph: Graph, shape: Shape | None) -> tuple[Tensor, Shape]:
    """The model's input with every dimension filled in, and its height and width."""
    if [len(t.shape) for t in graph.inputs] != [4] or not {1, 3} & {*graph.inputs[0].shape[1::2]}:
        listed = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in graph.inputs)
        raise InputError(
            f"it does not take one color or gray image. Its inputs are: {listed or 'none'}.",
            "Run it yourself and save its outputs, which `decode` reads as NPY or NPZ.",
        )
    (tensor,) = graph.inputs
    sides = _sides(tensor)
    own, usual = tensor.shape[sides], graph.metadata.shape or (_USUAL_SIDE, _USUAL_SIDE)
    shape = shape or Shape(own[0] or usual[0], own[1] or usual[1])
    if any(side not in (0, wanted) for side, wanted in zip(own, shape, strict=True)):
        raise InputError(
            f"its input is fixed at {own[0]}x{own[1]}, so it cannot take {shape}.",
            f"Leave out {option('shape')}.",
        )
    full = [max(side, 1) for side in tensor.shape]
    full[sides] = shape
    if full[0] * shape.height * shape.width > MAX_INPUT_PIXELS:
        raise InputError(
            f"{counted(full[0], 'image')} of {shape} would be over the limit of "
            f"{MAX_INPUT_PIXELS:,} pixels.",
            "Use a smaller input.",
        )
    return tensor._replace(shape=tuple(full)), shape


def _levels(maps: Sequence[tuple[int, ...]], *, channels_first: bool) -> tuple[HeadLevel, ...]:
    channels: dict[tuple[int, ...], int] = {}
    for shape in (shape for shape in maps if len(shape) == 4):
        grid, depth = (shape[2:], shape[1]) if channels_first else (shape[1:3], shape[3])
        channels[grid] = channels.get(grid, 0) + depth
    finest, *others = sorted(channels, reverse=True) or [()]
    # A true level of that width lies beside others like it, as in a RetinaFace.
    if (
        others
        and is_prototypes(channels[finest], finest, others[0])
        and channels[others[0]] > MASKS
    ):
        del channels[finest]
    return tuple(HeadLevel(rows, columns, depth) for (rows, columns), depth in channels.items())


def _check_task(stated: str, tail: Tail) -> None:
    """Refuse a model that is made for something other than upright boxes on a grid."""
    for task in (stated, *(_TELLING_OPERATORS.get(op) for op in sorted(tail.ops))):
        if task in _OTHER_TASKS:
            raise InputError(
                f"this model {_OTHER_TASKS[task]}. Only upright boxes on a grid are decoded.",
                "Run it with its own framework, as in Ultralytics' `yolo predict model=FILE`.",
            )


def _check_detector(outputs: Sequence[Tensor], levels: Sequence[HeadLevel], tail: Tail) -> None:
    """Refuse a model that has neither final detections nor four values or more per cell."""
    cells = sum(level.rows * level.columns for level in levels)
    values = sum(np.prod(output.shape) for output in outputs)
    has_rows = any(sum(side > 1 for side in output.shape) > 1 for output in outputs)
    if tail.selects or (cells > 1 and values >= 4 * cells and (has_rows or len(outputs) > 1)):
        return
    listed = ", ".join("x".join(map(str, output.shape)) for output in outputs)
    raise InputError(
        f"its outputs ({listed}) are not boxes on a grid, so it may be a classifier.",
        "Give an object detector that predicts its boxes with convolutions.",
    )


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Name the file in an error, and put a runtime's error into one of ours."""
    try:
        yield
    except InputError as error:
        error.path = path
        raise
    except OSError as error:
        raise unreadable(path, error) from error
    except MemoryError:
        raise
    except Exception as error:  # The runtimes report a bad model as almost any kind of error.
        said = " ".join(str(error).split())[:300]
        if any(words in said.lower() for words in ("registered", "custom op", "tensorflow op")):
            cause, remedy = "uses an unknown operator", "Export it with standard operators only."
        elif _is_refused(path):
            cause, remedy = "is cut short or damaged", "Copy or export it again."
        else:
            cause = "loads, but could not be run here"
            remedy = (
                f"If its input has no fixed size, try another {option('shape')}. Otherwise run it "
                "yourself and save its outputs, which `decode` reads as NPY or NPZ."
            )
        raise InputError(
            f"the model {cause}. The runtime says: {said}", remedy, path=path
        ) from error


def _is_refused(path: str) -> bool:
    try:
        _graph_type(path).load_as_it_is(path)
    except Exception:
        return True
    return False
