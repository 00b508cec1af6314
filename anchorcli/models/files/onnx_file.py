"""ONNX files, read with `onnx` and run with ONNX Runtime."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx

from anchorcli.base.errors import InputError
from anchorcli.models.files.graph import Array, Metadata, Node, Tensor, op_name
from anchorcli.models.files.metadata import class_names

# ONNX Runtime reports on its use to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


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
        self.nodes: Sequence[Node] = [
            Node(op_name(node.op_type), tuple(node.input), tuple(node.output))
            for node in graph.node
        ]
        self.inputs: Sequence[Tensor] = [_tensor(i) for i in graph.input if i.name not in weights]
        self.outputs: Sequence[str] = [value.name for value in graph.output]
        stated = {entry.key: entry.value for entry in self._model.metadata_props}
        # Ultralytics and YOLOv5 write `names`, and PaddleOCR's tools write `character`.
        self.metadata = Metadata(class_names(stated.get("names") or stated.get("character", "")))

    def trace(self, image: Array, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        feeds = {self.inputs[0].name: image}
        values = self._session(self._model.graph.node, feeds, names, once=True).run(names, feeds)
        return [(Tensor(n, v.shape, v.dtype.name), v) for n, v in zip(names, values, strict=True)]

    def runner(self, image: Array) -> Callable[[Array], list[Array]]:
        name = self.inputs[0].name
        session = self._session(self._model.graph.node, {name: image}, self.outputs, once=False)
        return lambda image: list(session.run(None, {name: image}))

    def run_tail(self, nodes: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        kept = [self._model.graph.node[position] for position in nodes]
        # An output that is itself a head must not go through ONNX Runtime, which may free it.
        values, made = dict(feeds), [name for name in self.outputs if name not in feeds]
        if made:
            session = self._session(kept, feeds, made, once=True)
            values.update(zip(made, session.run(made, feeds), strict=True))
        return [values[name] for name in self.outputs]

    def _session(
        self,
        nodes: Iterable[onnx.NodeProto],
        feeds: Mapping[str, Array],
        outputs: Sequence[str],
        *,
        once: bool,
    ) -> Any:
        """A session for a graph of `nodes`. The file's own output shapes are often wrong."""
        helper, old = onnx.helper, self._model
        graph = helper.make_graph(
            list(nodes),
            "model",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
                )
                for name, value in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)],
            old.graph.initializer,
        )
        # Before version 4, weights had to be listed among the inputs too.
        model = helper.make_model(
            graph,
            ir_version=max(old.ir_version, 4),
            opset_imports=old.opset_import,
            functions=old.functions,
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if once:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    shape = tuple(max(dimension.dim_value, 0) for dimension in kind.shape.dim)
    return Tensor(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name)
