"""ONNX files, read with `onnx` and run with ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from anchorcli.base.errors import InputError
from anchorcli.models.files.graph import Array, Node, Tensor, op_name
from anchorcli.models.files.metadata import exporter_metadata

# ONNX Runtime reports on its use to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_ARITHMETIC = ("sub", "mul", "div")
_SCALE_INPUT = {"quantizelinear": 1, "qlinearconv": 6}


class OnnxGraph:
    """An ONNX model. Operators that are not part of ONNX Runtime are never looked for."""

    maps_channels_first = True

    def __init__(self, path: str) -> None:
        try:
            self._model = onnx.load(path, format="protobuf")
        except onnx.checker.ValidationError as error:
            raise InputError(
                f"its external data is missing, or lies outside the model's folder: {error}",
                "Keep the data in a plain file beside the model, under the name that it expects.",
                path=path,
            ) from error
        graph = self._model.graph
        if not (graph.output and self._model.opset_import):
            raise ValueError("it has no graph")
        weights = {tensor.name for tensor in graph.initializer}
        weights |= {tensor.values.name for tensor in graph.sparse_initializer}
        self.nodes: Sequence[Node] = [
            Node(op_name(node.op_type), tuple(node.input), tuple(node.output))
            for node in graph.node
        ]
        self.inputs: Sequence[Tensor] = [_tensor(i) for i in graph.input if i.name not in weights]
        self.outputs: Sequence[str] = [value.name for value in graph.output]
        self.metadata = exporter_metadata({e.key: e.value for e in self._model.metadata_props})
        images = {tensor.name for tensor in self.inputs}
        if any(node.op in _ARITHMETIC and images.intersection(node.inputs) for node in self.nodes):
            # A normalization was put into the graph after its export.
            self.metadata = self.metadata._replace(normalization=None)

    def trace(self, image: Array, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        feeds = {self.inputs[0].name: image}
        self._network = self._session(range(len(self.nodes)), feeds, names)
        inferred = {output.name: output for output in self._network.get_outputs()}
        if all(map(_is_fully_inferred, inferred.values())):
            values = [np.zeros(inferred[name].shape, np.float32) for name in names]
        else:
            values = self._network.run(names, feeds)
        pairs = zip(names, values, strict=True)
        return [(Tensor(n, v.shape, v.dtype.name, self._quant(n)), v) for n, v in pairs]

    def _quant(self, name: str) -> tuple[float, int] | None:
        """A tensor's scale and zero point, which are inputs of the operator that makes it."""
        node = next((n for n in self.nodes if name in n.outputs and n.op in _SCALE_INPUT), None)
        weights = {tensor.name: tensor for tensor in self._model.graph.initializer} if node else {}
        pair = node.inputs[_SCALE_INPUT[node.op] :][:2] if node else ()
        if len(pair) < 2 or not weights.keys() >= set(pair):
            return None
        scale, zero = (onnx.numpy_helper.to_array(weights[each]).item() for each in pair)
        return scale, zero

    def run(self, image: Array) -> list[Array]:
        return list(self._network.run(self.outputs, {self.inputs[0].name: image}))

    def run_tail(self, nodes: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        # An output that is itself a head must not go through ONNX Runtime, which may free it.
        values, made = dict(feeds), [name for name in self.outputs if name not in feeds]
        if made:
            values.update(
                zip(made, self._session(nodes, feeds, made).run(made, feeds), strict=True)
            )
        return [values[name] for name in self.outputs]

    @staticmethod
    def load_as_it_is(path: str) -> None:
        _start(path)

    def _session(
        self, positions: Sequence[int], feeds: Mapping[str, Array], outputs: Sequence[str]
    ) -> Any:
        """A session for some of the nodes. The file's own output shapes are often wrong."""
        helper, old = onnx.helper, self._model
        nodes = [old.graph.node[position] for position in positions]
        read = {name for node in nodes for name in _names_read(node)}
        graph = helper.make_graph(
            nodes,
            "model",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
                )
                for name, value in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)],
            [weights for weights in old.graph.initializer if weights.name in read],
            sparse_initializer=[w for w in old.graph.sparse_initializer if w.values.name in read],
        )
        # Before version 4, weights had to be listed among the inputs too.
        model = helper.make_model(
            graph,
            ir_version=max(old.ir_version, 4),
            opset_imports=old.opset_import,
            functions=old.functions,
        )
        return _start(model.SerializeToString())


def _start(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and those of the branches and loops that it holds."""
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _names_read(inner)


def _is_fully_inferred(output: Any) -> bool:
    """Whether ONNX Runtime can describe an output without running the network."""
    is_fixed = bool(output.shape) and all(isinstance(side, int) for side in output.shape)
    return is_fixed and output.type == "tensor(float)"


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    shape = tuple(max(dimension.dim_value, 0) for dimension in kind.shape.dim)
    if len(shape) == 4 and shape[1] == 0 and shape[3] not in (1, 3):
        shape = (shape[0], 3, *shape[2:])  # Even the channels are open. ONNX puts them first.
    return Tensor(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name)
