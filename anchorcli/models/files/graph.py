"""A network's graph in terms that ONNX and TensorFlow Lite share, and the search for its heads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anchorcli.base.arrays import Floats

Array: TypeAlias = NDArray[Any]

GRAY = 114  # As YOLOs pad their images.

# An operator's name is in lower case and has no underscores, so most suit both formats.
_CONVOLUTIONS = {"conv", "conv2d", "depthwiseconv2d", "qlinearconv", "convinteger"}
_AFTER_CONVOLUTIONS = {"add", "mul", "batchnormalization", "cast", "dequantizelinear"}
QUANTIZING = {"quantize", "quantizelinear", "dynamicquantizelinear"}
_REARRANGING = {"reshape", "transpose", "cast", "dequantize", "dequantizelinear", *QUANTIZING}
POSTPROCESS = "tflitedetectionpostprocess"
_SELECTING = ("nonmaxsuppression", "topk", POSTPROCESS)


class Tensor(NamedTuple):
    """An input or an output of a model. A dimension of 0 is one that the file leaves open."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    quant: tuple[float, int] | None = None
    """The scale and the zero point, if its values are quantized."""

    def stored(self, real: Array) -> Array:
        """Numbers as this tensor stores them."""
        if self.quant:
            real = real / np.float32(self.quant[0]) + self.quant[1]
        if np.issubdtype(self.dtype, np.integer) and real.dtype.kind == "f":
            real = np.rint(real).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.ascontiguousarray(real, self.dtype)


class Node(NamedTuple):
    """An operator, with the names of its tensors."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Metadata(NamedTuple):
    """What a file states beside its network."""

    classes: tuple[str, ...] = ()
    normalization: Mapping[str, Any] | None = None
    """A detector file's `normalization` table."""
    anchors: Floats | None = None
    """(N, 4) center y, center x, height and width, as fractions of the input."""
    rules: Mapping[str, Any] = {}
    """The detector file's tables that go with those anchors."""
    presets: tuple[str, ...] = ()
    """The detectors that its exporter writes, the likeliest first."""
    task: str = ""
    """Ultralytics' word for what the model does, such as `detect` or `pose`."""
    shape: tuple[int, ...] = ()
    """The height and width that it was exported at."""
    keypoints: tuple[int, ...] = ()
    """How many keypoints it has, and how many values each has."""
    ends_in_table: bool = False
    """Whether Ultralytics' own NMS or top-k may end the graph."""


class Graph(Protocol):
    """A model file that has been read."""

    nodes: Sequence[Node]
    inputs: Sequence[Tensor]
    outputs: Sequence[str]
    metadata: Metadata
    maps_channels_first: bool

    def __init__(self, path: str) -> None: ...

    def trace(self, image: Array, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        """The tensors called `names`, for an input like `image`. Only integers have true values."""

    def run(self, image: Array) -> list[Array]:
        """The outputs, in their stored types, for an input like the one that was traced."""

    def run_tail(self, nodes: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        """The outputs of the graph's `nodes` alone, given the tensors that they read.

        Every call has the same nodes, and tensors of the same names and shapes.
        """

    @staticmethod
    def load_as_it_is(path: str) -> None:
        """Give the unchanged file to its runtime, which raises an error if it refuses it."""


class Tail(NamedTuple):
    """The part of a graph between its last convolutions and its outputs."""

    nodes: list[int]
    heads: list[str]
    """The feature maps that the last convolutions make, in the order of the outputs."""
    shapes: list[str]
    """The shapes of other tensors that the tail reads."""
    ops: set[str]

    @property
    def selects(self) -> bool:
        """Whether the graph picks its final detections itself."""
        return any(op.startswith(_SELECTING) for op in self.ops)


def find_tail(graph: Graph, outputs: Sequence[str]) -> Tail:
    """Walk back from `outputs` until every path has reached a convolution."""
    positions = {name: k for k, node in enumerate(graph.nodes) for name in node.outputs}

    def source(name: str, skipping: set[str]) -> Node | None:
        """The operator that makes `name`, looking through those in `skipping`."""
        for _ in graph.nodes:  # A damaged graph may have a cycle.
            node = graph.nodes[positions[name]] if name in positions else None
            if node is None or node.op not in skipping or not node.inputs:
                return node
            name = node.inputs[0]
        return None

    def is_head(name: str) -> bool:
        node = source(name, {*_AFTER_CONVOLUTIONS, "depthtospace"})
        if node is None or node.op not in _CONVOLUTIONS or not node.inputs:
            return False
        # YOLOv8 averages its bins with a convolution over a softmax, which is part of decoding.
        before = source(node.inputs[0], _REARRANGING)
        return before is None or not before.op.endswith("softmax")

    tail, seen, waiting = Tail([], [], [], set()), set(), list(reversed(outputs))
    while waiting:
        name = waiting.pop()
        if name in seen or name not in positions:
            continue
        seen.add(name)
        node = graph.nodes[positions[name]]
        if is_head(name):
            tail.heads.append(name)
        elif node.op == "shape":
            tail.shapes.append(name)
        else:
            tail.nodes.append(positions[name])
            tail.ops.add(node.op)
            waiting += reversed(node.inputs)
    return tail._replace(nodes=sorted(set(tail.nodes)))


def op_name(name: str) -> str:
    """An operator's name in the form that `Node` has."""
    return name.lower().replace("_", "")
