"""TensorFlow Lite files, read and run with LiteRT."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from anchorcli.io.tensors import real_values
from anchorcli.models.files.graph import POSTPROCESS, Array, Metadata, Node, Tensor, op_name
from anchorcli.models.files.metadata import tflite_metadata

_BUILTIN = {code: op_name(name) for name, code in vars(schema.BuiltinOperator).items()}
_THREADS = 4  # These are small networks, made for phones.


class TfliteGraph:
    """A TensorFlow Lite model. Tensors are named by their index, since names need not differ."""

    maps_channels_first = False

    def __init__(self, path: str) -> None:
        self._data = Path(path).read_bytes()
        self._reference = _interpreter(self._data, fast=False)  # This also verifies the file.
        self._network: Any = None
        self._tail: Any = None
        # Unpacking the whole file takes longer than running it, so only parts are ever unpacked.
        self._model = schema.Model.GetRootAs(self._data, 0)
        self._graph = graph = self._model.Subgraphs(0)
        codes = map(self._model.OperatorCodes, range(self._model.OperatorCodesLength()))
        self._codes = [schema.OperatorCodeT.InitFromObj(code) for code in codes]
        ops = [
            op_name(code.customCode.decode())
            if code.customCode
            else _BUILTIN[max(code.builtinCode, code.deprecatedBuiltinCode)]
            for code in self._codes
        ]
        self.nodes: Sequence[Node] = [
            Node(ops[op.OpcodeIndex()], _names(op.InputsAsNumpy()), _names(op.OutputsAsNumpy()))
            for op in map(graph.Operators, range(graph.OperatorsLength()))
        ]
        self.inputs: Sequence[Tensor] = [
            _tensor(detail, "shape_signature") for detail in self._reference.get_input_details()
        ]
        self.outputs: Sequence[str] = _names(graph.OutputsAsNumpy())
        self.metadata = self._metadata()

    def trace(self, image: Array, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        _allocated(self._reference, [image])
        try:
            return self._tensors(names)
        except ValueError:  # Some of the shapes are only known once the network has run.
            _run(self._reference, [image])
            return self._tensors(names)

    def _tensors(self, names: Sequence[str]) -> list[tuple[Tensor, Array]]:
        details = {str(d["index"]): d for d in self._reference.get_tensor_details()}
        return [(_tensor(details[n]), self._reference.get_tensor(int(n))) for n in names]

    def run(self, image: Array) -> list[Array]:
        if self._network is None:
            # Some exports unroll an attention layer into dense ones. On such a YOLO11, the fast
            # kernels of LiteRT 2.4 read memory that was never written, so each run differed.
            is_dense = any(node.op == "fullyconnected" for node in self.nodes)
            self._network = _allocated(_interpreter(self._data, fast=not is_dense), [image])
        return _run(self._network, [image])

    def run_tail(self, nodes: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        inputs = list(feeds.values())
        if self._tail is None:
            self._tail = _allocated(
                _interpreter(self._part(nodes, list(feeds)), fast=False), inputs
            )
        return _run(self._tail, inputs)

    def _part(self, nodes: Sequence[int], inputs: Sequence[str]) -> bytes:
        """A file that has only the `nodes` and their tensors."""
        model, graph = schema.ModelT(), schema.SubGraphT()
        model.version, model.operatorCodes, model.subgraphs = 3, self._codes, [graph]
        model.buffers, graph.tensors = [schema.BufferT()], []

        @cache
        def moved(index: int) -> int:
            if index < 0:  # An optional input that was left out.
                return index
            graph.tensors.append(tensor := schema.TensorT.InitFromObj(self._graph.Tensors(index)))
            model.buffers.append(buffer := schema.BufferT())
            buffer.data, tensor.buffer = self._buffer(tensor.buffer), len(model.buffers) - 1
            return len(graph.tensors) - 1

        def all_moved(names: Iterable[Any]) -> list[int]:
            return [moved(int(name)) for name in names]

        graph.inputs, graph.outputs = all_moved(inputs), all_moved(self.outputs)
        graph.operators = [schema.OperatorT.InitFromObj(self._graph.Operators(k)) for k in nodes]
        for op in graph.operators:
            op.inputs, op.outputs = all_moved(op.inputs), all_moved(op.outputs)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    @staticmethod
    def load_as_it_is(path: str) -> None:
        with _without_stderr():
            Interpreter(model_content=Path(path).read_bytes()).allocate_tensors()

    def _buffer(self, index: int) -> Any:
        """A buffer's bytes, or None. Newer converters store them after the graph, by offset."""
        buffer = schema.BufferT.InitFromObj(self._model.Buffers(index))
        if buffer.offset > 1:
            return np.frombuffer(self._data, np.uint8, buffer.size, buffer.offset)
        return buffer.data

    def _metadata(self) -> Metadata:
        entries = map(self._model.Metadata, range(self._model.MetadataLength()))
        blocks = {entry.Name(): self._buffer(entry.Buffer()) for entry in entries}
        block = blocks.get(b"TFLITE_METADATA")
        found = tflite_metadata(b"" if block is None else bytes(block), self._data)
        for position, node in enumerate(self.nodes):
            if node.op == POSTPROCESS:
                _, scores, anchors = node.inputs
                # A float16 model's constants pass through an operator that widens them.
                anchors = next((n.inputs[0] for n in self.nodes if anchors in n.outputs), anchors)
                ((tensor, stored),) = self._tensors([anchors])
                options = flexbuffers.Loads(
                    bytes(self._graph.Operators(position).CustomOptionsAsNumpy())
                )
                columns = self._graph.Tensors(int(scores)).ShapeAsNumpy()[-1]
                return found._replace(
                    anchors=real_values(stored, tensor.quant, np.float32),
                    rules=_postprocess_rules(options, columns),
                )
        return found


def _postprocess_rules(options: Mapping[str, Any], score_columns: int) -> dict[str, Any]:
    """The options of TFLite_Detection_PostProcess as a detector's tables."""
    across_classes = not options.get("use_regular_nms")
    weights = [options[f"{name}_scale"] for name in "xywh"]
    return {
        # The operator's models come from TensorFlow's Object Detection API, which feeds -1 to 1.
        "normalization": {"mean": 127.5, "std": 127.5},
        "decoding": {"kind": "deltas", "weights": weights, "order": "yxhw"},
        "scores": {
            "activation": "sigmoid",
            "background": "first" if score_columns > options["num_classes"] else "none",
            "best_class": across_classes,
            "min": float(f"{max(options['nms_score_threshold'], 0):.6g}"),
        },
        "nms": {
            "iou": round(options["nms_iou_threshold"], 6),
            "max_detections": options["max_detections"],
            "across_classes": across_classes,
        },
    }


def _names(indices: Any) -> tuple[str, ...]:
    """FlatBuffers gives 0 for a vector that is left out."""
    return () if isinstance(indices, int) else tuple(map(str, indices.tolist()))


def _interpreter(data: bytes, *, fast: bool) -> Any:
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    with _without_stderr():
        if fast:
            return Interpreter(model_content=data, num_threads=min(os.cpu_count() or 1, _THREADS))
        return Interpreter(model_content=data, experimental_op_resolver_type=plain)


def _allocated(interpreter: Any, inputs: Sequence[Array]) -> Any:
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    with _without_stderr():
        interpreter.allocate_tensors()
    return interpreter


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
    """LiteRT announces its delegate and warns from C++, and has no setting to turn that off."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
