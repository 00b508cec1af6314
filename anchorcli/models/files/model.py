"""A model file: its input, its outputs and its grids, and running it on pixels."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, model_format, unreadable
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.resize import Normalization
from anchorcli.models.files.graph import Array, Graph, Tail, Tensor, find_tail
from anchorcli.models.formats import require_runnable

MAX_FILE_BYTES = 2**31
"""Neither format can address more."""
MAX_INPUT_PIXELS = 4096**2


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
    shape: Shape
    """The height and width of its input."""
    outputs: tuple[Tensor, ...]
    levels: tuple[HeadLevel, ...]
    """In the order in which the outputs use them."""
    graph: Graph = field(repr=False)
    tail: Tail = field(repr=False)
    _tail_inputs: tuple[tuple[Tensor, Array], ...] = field(repr=False)
    _tail_outputs: dict[float, list[Array]] = field(default_factory=dict, repr=False)

    def summary(self) -> str:
        """The format, the input and the number of outputs."""
        return f"{self.format} at {self.shape}, with {counted(len(self.outputs), 'output')}"

    def __reduce__(self) -> tuple[object, ...]:
        return read_model, (self.path, self.shape)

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
        channels = [level.channels for level in self.levels]
        cells = [level.rows * level.columns for level in self.levels]
        shapes = [output.shape for output in self.outputs]
        if (anchors := self.graph.metadata.anchors) is not None:
            shapes = [anchors.shape]
        # A feature map's axes are its rows, columns and channels, and count no anchors.
        counts = {side for shape in shapes if len(shape) < 4 for side in shape}
        counts |= {prod(shape[:-1]) for shape in shapes if len(shape) == 5 or shape[2:3] == (1,)}
        common = gcd(*channels)
        for width in (w for w in range(5, common + 1) if common % w == 0):
            per_cell = tuple(depth // width for depth in channels)
            rows = [n * k for n, k in zip(cells, per_cell, strict=True)]
            if sum(rows) in counts or counts.issuperset(rows):
                return per_cell
        return None

    @cached_property
    def decodes(self) -> bool:
        """Whether the graph applies anchors, so that equal values give each cell another box."""
        return not self.tail.selects and any(len(np.unique(o)) > 8 for o in self.run_tail(0))

    @property
    def normalization(self) -> Normalization | None:
        """The normalization that the file states, if any."""
        if self.input.dtype == "uint8":
            # Such a model takes the pixels as they are, and its quantization normalizes them.
            scale, zero = self.input.quant or (1, 0)
            return Normalization(mean=zero, std=round(1 / scale, 3))
        with suppress(msgspec.ValidationError):
            return msgspec.convert(self.graph.metadata.normalization, Normalization)
        return None

    def run(self, pixels: Array, normalization: Normalization) -> list[Array]:
        """The outputs, in their stored types, for (H, W, 3) uint8 RGB `pixels`."""
        # There are only 256 values per channel, so a table of them does all the arithmetic.
        values = np.arange(256, dtype=np.float32)[:, None] * np.ones(3, np.float32)
        table = self.input.stored((values - normalization.mean) / normalization.std).T
        image = np.empty(self.input.shape, self.input.dtype)
        planes = image[0] if _channels_first(self.input) else image[0].transpose(2, 0, 1)
        for k, channel in enumerate(normalization.channels):
            planes[k] = table[k].take(pixels[..., "rgb".index(channel)])
        with _explained(self.path):
            return self._runner(image)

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
            return self._tail_outputs.setdefault(value, self.graph.run_tail(self.tail.nodes, feeds))

    @cached_property
    def _runner(self) -> Callable[[Array], list[Array]]:
        return self.graph.runner(np.zeros(self.input.shape, self.input.dtype))


@checked
def read_model(path: PathLike, shape: ShapeLike | None = None) -> Model:
    """Read an ONNX or TensorFlow Lite detector. `shape` is needed if its input has no fixed size.

    No library or code that the file names is loaded.
    """
    path = os.fspath(path)
    require_runnable(path)
    kind = model_format(path)
    with _explained(path):
        graph = _read_graph(path, kind)
        tensor, size = _image_input(graph.inputs, None if shape is None else as_shape(shape))
        tail = find_tail(graph, graph.outputs)
        names = [*graph.outputs, *tail.heads, *tail.shapes]
        traced = graph.trace(np.zeros(tensor.shape, tensor.dtype), names)
        outputs, inner = traced[: len(graph.outputs)], traced[len(graph.outputs) :]
        maps = [head.shape for head, _ in inner[: len(tail.heads)]]
        levels = _levels(maps, channels_first=graph.maps_channels_first)
        _check_detector([output for output, _ in outputs], levels, tail)
    described = tuple(output for output, _ in outputs)
    return Model(path, kind or "", tensor, size, described, levels, graph, tail, tuple(inner))


def _read_graph(path: str, kind: str | None) -> Graph:
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise InputError("it is larger than the limit of 2 GiB.", "Export a smaller model.")
    try:
        if kind == "onnx":
            from anchorcli.models.files.onnx_file import OnnxGraph

            return OnnxGraph(path)
        if kind == "tflite":
            from anchorcli.models.files.tflite_file import TfliteGraph

            return TfliteGraph(path)
    except ImportError as error:
        raise InputError(
            f"reading it needs the package {error.name}, which is not installed.",
            f'In anchorcli\'s clone, run `pip install ".[{kind}]"`.',
        ) from error
    raise InputError("it is not a model file.", "Give a file that ends in .onnx or .tflite.")


def _channels_first(tensor: Tensor) -> bool:
    return tensor.shape[3] != 3


def _image_input(inputs: Sequence[Tensor], shape: Shape | None) -> tuple[Tensor, Shape]:
    """The model's input with every dimension filled in, and its height and width."""
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or 3 not in inputs[0].shape[1::2]:
        listed = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in inputs)
        raise InputError(
            f"it does not take one color image. Its inputs are: {listed or 'none'}.",
            "Run it yourself and save its outputs, which `decode` reads as NPY or NPZ.",
        )
    (tensor,) = inputs
    if tensor.shape[0] > 1:
        raise InputError(f"it takes {tensor.shape[0]} images at once.", "Export it for one image.")
    own = tensor.shape[2:] if _channels_first(tensor) else tensor.shape[1:3]
    if shape is None and not all(own):
        raise InputError(
            "its input has no fixed size.", f"Choose one, such as {option('shape', '640x640')}."
        )
    shape = shape or Shape(*own)
    if any(side not in (0, wanted) for side, wanted in zip(own, shape, strict=True)):
        raise InputError(
            f"its input is fixed at {own[0]}x{own[1]}, so it cannot take {shape}.",
            f"Leave out {option('shape')}.",
        )
    if shape.height * shape.width > MAX_INPUT_PIXELS:
        raise InputError(
            f"an input of {shape} is over the limit of {MAX_INPUT_PIXELS:,} pixels.",
            "Use a smaller input.",
        )
    full = (1, 3, *shape) if _channels_first(tensor) else (1, *shape, 3)
    return tensor._replace(shape=full), shape


def _levels(maps: Sequence[tuple[int, ...]], *, channels_first: bool) -> tuple[HeadLevel, ...]:
    channels: dict[tuple[int, ...], int] = {}
    for shape in (shape for shape in maps if len(shape) == 4):
        grid, depth = (shape[2:], shape[1]) if channels_first else (shape[1:3], shape[3])
        channels[grid] = channels.get(grid, 0) + depth
    return tuple(HeadLevel(rows, columns, depth) for (rows, columns), depth in channels.items())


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
        else:
            cause, remedy = "is cut short, damaged or cannot be run", "Copy or export it again."
        raise InputError(
            f"the model {cause}. The runtime says: {said}", remedy, path=path
        ) from error
