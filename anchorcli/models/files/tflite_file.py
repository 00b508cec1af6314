"""TensorFlow Lite files, read and run with LiteRT."""

import copy
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from anchorcli.models.files.graph import POSTPROCESS, Array, Metadata, Node, Tensor, op_name
from anchorcli.models.files.metadata import tflite_metadata

_BUILTIN = {code: op_name(name) for name, code in vars(schema.BuiltinOperator).items()}


class TfliteGraph:
    """A TensorFlow Lite model. Tensors are named by their index, since names need not differ."""

    maps_channels_first = False

    def __init__(self, path: str) -> None:
        self._data = Path(path).read_bytes()
        self._reference = _interpreter(self._data, fast=False)  # This also verifies the file.
        self._model = schema.ModelT.InitFromPackedBuf(self._data, 0)
        graph = self._model.subgraphs[0]
        ops = [
            op_name(code.customCode.decode())
            if code.customCode
            else _BUILTIN[max(code.builtinCode, code.deprecatedBuiltinCode)]
            for code in self._model.operatorCodes
        ]
        self.nodes: Sequence[Node] = [
            Node(ops[op.opcodeIndex], tuple(map(str, op.inputs)), tuple(map(str, op.outputs)))
            for op in graph.operators
        ]
        self.inputs: Sequence[Tensor] = [
            _tensor(detail, "shape_signature") for detail in self._reference.get_input_details()
        ]
        self.outputs: Sequence[str] = list(map(str, graph.outputs))
        self.metadata = self._metadata()

    def trace(self, image: Array, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        _allocate(self._reference, [image])
        try:
            return self._tensors(names)
        except ValueError:  # Some of the shapes are only known once the network has run.
            _run(self._reference, [image])
            return self._tensors(names)

    def _tensors(self, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        details = {str(d["index"]): d for d in self._reference.get_tensor_details()}
        return [(_tensor(details[n]), self._reference.get_tensor(int(n))) for n in names]

    def runner(self, image: Array) -> Callable[[Array], list[Array]]:
        interpreter = _interpreter(self._data, fast=True)
        _allocate(interpreter, [image])
        return lambda image: _run(interpreter, [image])

    def run_tail(self, nodes: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        model, graph = copy.copy(self._model), copy.copy(self._model.subgraphs[0])
        graph.operators = [graph.operators[position] for position in nodes]
        graph.inputs = list(map(int, feeds))
        # Packing every tensor and weight would take most of a second.
        used = {*graph.inputs, *(k for op in graph.operators for k in (*op.inputs, *op.outputs))}
        graph.tensors = [t if k in used else schema.TensorT() for k, t in enumerate(graph.tensors)]
        kept = {tensor.buffer for tensor in graph.tensors}
        model.buffers = [b if k in kept else schema.BufferT() for k, b in enumerate(model.buffers)]
        model.subgraphs, model.metadata, model.signatureDefs = [graph], None, None
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        interpreter = _interpreter(bytes(builder.Output()), fast=False)
        _allocate(interpreter, list(feeds.values()))
        return _run(interpreter, list(feeds.values()))

    def _metadata(self) -> Metadata:
        blocks = {e.name: self._model.buffers[e.buffer].data for e in self._model.metadata or ()}
        block = blocks.get(b"TFLITE_METADATA")
        found = tflite_metadata(b"" if block is None else bytes(block), self._data)
        for node, op in zip(self.nodes, self._model.subgraphs[0].operators, strict=True):
            if node.op == POSTPROCESS:
                index = int(node.inputs[2])
                (detail,) = (d for d in self._reference.get_tensor_details() if d["index"] == index)
                return found._replace(
                    anchors=_tensor(detail).real(self._reference.get_tensor(index)),
                    rules=_postprocess_rules(flexbuffers.Loads(bytes(op.customOptions))),
                )
        return found


def _postprocess_rules(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of TFLite_Detection_PostProcess as a detector's tables."""
    across_classes = not options.get("use_regular_nms")
    weights = [options[f"{name}_scale"] for name in "xywh"]
    return {
        "decoding": {"kind": "deltas", "weights": weights, "order": "yxhw"},
        "scores": {
            "activation": "sigmoid",
            "background": "first",
            "best_class": across_classes,
            "min": float(f"{max(options['nms_score_threshold'], 0):.6g}"),
        },
        "nms": {
            "iou": round(options["nms_iou_threshold"], 6),
            "max_detections": options["max_detections"],
            "across_classes": across_classes,
        },
    }


def _interpreter(data: bytes, *, fast: bool) -> Any:
    if fast:
        return Interpreter(model_content=data, num_threads=min(os.cpu_count() or 1, 4))
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_content=data, experimental_op_resolver_type=plain)


def _allocate(interpreter: Any, inputs: Sequence[Array]) -> None:
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    with _without_stderr():
        interpreter.allocate_tensors()


def _run(interpreter: Any, inputs: Sequence[Array]) -> list[Array]:
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def _tensor(detail: Mapping[str, Any], shape: str = "shape") -> Tensor:
    scale, zero = detail["quantization"]
    dimensions = tuple(max(int(side), 0) for side in detail[shape])
    dtype = np.dtype(detail["dtype"]).name
    return Tensor(detail["name"], dimensions, dtype, (scale, zero) if scale else None)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """LiteRT announces its delegate from C++, and has no setting to turn that off."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
