"""Tiny model files. The ONNX ones really detect: they measure the white box in their input."""

import io
import zipfile
from itertools import count

import numpy as np
import pytest
from PIL import Image, ImageDraw

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
pytest.importorskip("onnxruntime", reason="needs the onnx extra")

SIDE, STRIDES = 192, (8, 16, 32)
BOX = (130, 70, 250, 220)
FACE_SIZES = [[(s, s) for s in level] for level in ((16, 32), (64, 128), (256, 512))]
HALVED = [[(w / 2, h / 2) for w, h in level] for level in FACE_SIZES]
YOLO_SIZES = [
    [(10, 13), (16, 30), (33, 23)],
    [(30, 61), (62, 45), (59, 119)],
    [(116, 90), (156, 198), (373, 326)],
]


def photo(box=BOX):
    image = Image.new("RGB", (400, 300), (40, 40, 40))
    if box:
        ImageDraw.Draw(image).rectangle((*box[:2], box[2] - 1, box[3] - 1), "white")
    return image


class Net:
    """Builds an ONNX graph: `net.Add(a, b)` takes names or numbers, and returns a name."""

    def __init__(self, white, shape=(1, 3, SIDE, SIDE)):
        self.nodes, self.weights, self.shape, self.names = [], [], shape, map(str, count())
        if white is None:
            return
        mask = self.Cast(self.Greater(self.ReduceMin("image", axes=[0, 1]), white), to=1)
        spans = [self.ReduceMax(mask, axes=[0, 1, axis], keepdims=0) for axis in (2, 3)]
        sides = [self.Max(self.ReduceSum(span), 0.01) for span in spans]
        sums = [self.ReduceSum(self.Mul(span, np.arange(SIDE) + 0.5)) for span in spans]
        self.size = self.Concat(*sides, axis=0)
        self.center = self.Div(self.Concat(*sums, axis=0), self.size)

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
            self.nodes.append(onnx.helper.make_node(op, names, [next(self.names)], **attributes))
            return self.nodes[-1].output[0]

        return add

    def constant(self, value):
        array = np.array(value, np.int64 if isinstance(value, tuple) else np.float32)
        self.weights.append(onnx.numpy_helper.from_array(array, next(self.names)))
        return self.weights[-1].name

    def head(self, values, stride, channels):
        """(rows, columns, anchors, values) as the feature map of a convolution."""
        cells = SIDE // stride
        features = self.Transpose(self.Reshape(values, (1, cells, cells, -1)), perm=[0, 3, 1, 2])
        return self.Conv(features, np.eye(channels)[..., None, None])

    def rows(self, maps, width):
        flat = [self.Reshape(self.Transpose(m, perm=[0, 2, 3, 1]), (1, -1, width)) for m in maps]
        return self.Concat(*flat, axis=1)

    def logit(self, shift, growth, tolerance):
        """High where an anchor is near the box, and of about its size."""
        distance = self.Add(self.Abs(shift), self.Div(self.Abs(growth), tolerance))
        return self.Sub(8, self.Mul(self.ReduceMax(distance, axes=[3]), 7))

    def save(self, path, outputs, **metadata):
        helper = onnx.helper
        image = helper.make_tensor_value_info("image", 1, self.shape)
        results = [helper.make_tensor_value_info(name, 1, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "tiny", [image], results, self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
        helper.set_model_props(model, metadata)
        onnx.save(model, path)
        return path


def anchors(stride, sizes):
    """(rows, columns, anchors, 2) centers and sizes."""
    centers = (np.stack(np.meshgrid(*[np.arange(SIDE // stride)] * 2), -1) + 0.5) * stride
    return np.broadcast_arrays(centers[:, :, None], np.array(sizes, float))


def face_model(path, sizes=FACE_SIZES, *, white=120, edit=None, ending="raw", **options):
    """RetinaFace's head. `edit(net, deltas)` changes its formula."""
    net, maps = Net(white, **options), ([], [], [])
    for stride, level in zip(STRIDES, sizes, strict=True):
        center, size = anchors(stride, level)
        shift, growth = net.Div(net.Sub(net.center, center), size), net.Log(net.Div(net.size, size))
        deltas = net.Clip(net.Concat(net.Mul(shift, 10), net.Mul(growth, 5), axis=3), -7, 7)
        logits = net.Mul(net.logit(net.Mul(shift, 2), growth, 0.8), [0, 1])
        parts = edit(net, deltas) if edit else deltas, logits, net.Mul(logits, 0)
        parts = (*parts[:2], net.Tile(parts[2], (1, 1, 1, 5)))
        for group, part, width in zip(maps, parts, (4, 2, 10), strict=True):
            group.append(net.head(part, stride, width * len(level)))
    boxes, logits, points = (net.rows(g, w) for g, w in zip(maps, (4, 2, 10), strict=True))
    scores = net.Softmax(logits, axis=2)
    if ending == "raw":
        return net.save(path, [boxes, scores, points], names="['</b>face']")
    every = [anchors(*level) for level in zip(STRIDES, sizes, strict=True)]
    center, size = (np.concatenate([level[k].reshape(-1, 2) for level in every]) for k in (0, 1))
    xy = net.Add(net.Mul(net.Gather(boxes, (0, 1), axis=2), size / 10), center)
    half = net.Mul(net.Exp(net.Div(net.Gather(boxes, (2, 3), axis=2), 5)), size / 2)
    corners = net.Concat(net.Sub(xy, half), net.Add(xy, half), axis=2)
    if ending == "decoded":
        return net.save(path, [corners, scores])
    face = net.Gather(scores, (1,), axis=2)
    kept = net.NonMaxSuppression(corners, net.Transpose(face, perm=[0, 2, 1]), (9,), [0.5], [0.3])
    table = net.Concat(net.Mul(face, 0), face, net.Gather(corners, (1, 0, 3, 2), axis=2), axis=2)
    return net.save(
        path, [net.Gather(table, net.Reshape(net.Gather(kept, (2,), axis=1), (-1,)), axis=1)]
    )


def yolo_model(path, sizes=YOLO_SIZES, *, exported=False):
    """YOLOv5's three raw feature maps with two classes, or the rows that it `exported`."""
    net, maps = Net(0.8), []
    for stride, level in zip(STRIDES, sizes, strict=True):
        center, size = anchors(stride, level)
        shift, growth = net.Div(net.Sub(net.center, center), stride), net.Div(net.size, size)
        squashed = net.Concat(net.Add(net.Div(shift, 2), 0.5), net.Div(net.Sqrt(growth), 2), axis=3)
        squashed = net.Clip(squashed, 0.01, 0.99)
        raw = net.Log(net.Div(squashed, net.Sub(1, squashed)))
        objectness = net.logit(net.Mul(shift, 0.5), net.Log(growth), 1.2)
        objectness = net.Min(
            objectness, net.Sub(40, net.Mul(net.ReduceMax(net.Abs(shift), axes=[3]), 42))
        )
        rest = net.Add(net.Mul(net.Max(objectness, -30), [1, 0, 0]), [0, -6, 6])
        maps.append(net.head(net.Concat(raw, rest, axis=3), stride, 7 * len(level)))
    if not exported:
        return net.save(path, maps)
    tables = []
    for made, stride, level in zip(maps, STRIDES, sizes, strict=True):
        center, size = (each.reshape(-1, 2) for each in anchors(stride, level))
        rows = net.Sigmoid(net.rows([made], 7))
        xy, wh, scores = (net.Gather(rows, part, axis=2) for part in ((0, 1), (2, 3), (4, 5, 6)))
        xy = net.Add(net.Mul(xy, 2 * stride), center - stride)
        tables.append(net.Concat(xy, net.Mul(net.Mul(wh, wh), 4 * size), scores, axis=2))
    return net.save(path, [net.Concat(*tables, axis=1)], stride="32", names="['hat', 'box']")


def ultralytics_model(
    path,
    *,
    bins=0,
    extra="",
    shape=(1, 3, 64, 96),
    offset=0.5,
    in_cells=False,
    firing=32,
    **metadata,
):
    """The end of an Ultralytics export with two classes, whose `extra` is "pose" or "segment".

    Every box reaches one and a half cells from its center. Class 1 fires in the cells of
    stride `firing` whose first channel is brighter than 0.9. The keypoints lie on the box's center.
    """
    net, tables = Net(None, shape), []
    distance = np.eye(bins)[[1, 2]].sum(0) * 30 if bins else [1.5]
    more = {"": 0, "pose": 6, "segment": 32}[extra]

    def convolution(stride, bias, gain=0):
        weights = np.zeros((len(bias), 1 if shape[1] == 1 else 3, 1, 1))
        weights[-1, 0] = gain
        made = net.Conv("image", weights, np.array(bias, float), strides=[stride] * 2)
        return net.Reshape(made, (0, len(bias), -1)), made

    for stride in STRIDES:
        cells = np.stack(np.meshgrid(np.arange(96 // stride), np.arange(64 // stride)))
        centers = cells.reshape(2, -1) + offset
        sides = convolution(stride, np.tile(distance, 4))[0]
        if bins:
            shares = net.Softmax(net.Reshape(sides, (0, 4, bins, -1)), axis=2)
            sides = net.ReduceSum(net.Mul(shares, np.arange(bins)[:, None]), (2,), keepdims=0)
        near, far = (net.Gather(sides, pair, axis=1) for pair in ((0, 1), (2, 3)))
        center = net.Add(net.Div(net.Sub(far, near), 2), centers)
        parts = [net.Mul(net.Concat(center, net.Add(near, far), axis=1), 1 if in_cells else stride)]
        parts.append(net.Sigmoid(convolution(stride, [-9, -45], 50 * (stride == firing))[0]))
        if extra:
            parts.append(convolution(stride, [0] * more)[0])
        if extra == "pose":
            xy = net.Mul(net.Add(net.Gather(parts[-1], (0, 1), axis=1), centers), stride)
            seen = net.Sigmoid(net.Gather(parts.pop(), (2,), axis=1))
            parts += [xy, seen] * 2
        tables.append(net.Concat(*parts, axis=1))
    outputs = [net.Concat(*tables, axis=2)]
    if extra == "segment":
        outputs.append(convolution(4, [0] * 32)[1])
    stated = {"author": "Ultralytics", "task": extra or "detect", "names": "{0: 'cat', 1: 'dog'}"}
    stated |= {"kpt_shape": "[2, 3]"} if extra == "pose" else {}
    return net.save(path, outputs, **{k: v for k, v in (stated | metadata).items() if v})


def quantized(path, step):
    """The model, with its first output rounded to 8 bits as ONNX Runtime's quantizer does."""
    model, net = onnx.load(path), Net(None)
    net.names = (f"q{number}" for number in count())
    net.weights.append(onnx.numpy_helper.from_array(np.array(64, np.uint8), "zero"))
    stored = net.QuantizeLinear(model.graph.output[0].name, step, "zero")
    model.graph.output[0].name = net.DequantizeLinear(stored, step, "zero")
    model.graph.node.extend(net.nodes)
    model.graph.initializer.extend(net.weights)
    onnx.save(model, path)
    return path


def tflite_model(
    path, anchor_rows, deltas, logits, *, classes=1, anchor_type="float32", dense=False
):
    """A 4x4 grid with two anchors per cell and constant predictions, ending in the NMS operator."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated", reason="needs the extra")
    import flatbuffers
    from flatbuffers import flexbuffers

    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.buffers, model.operatorCodes = 3, [schema.BufferT()], []
    model.subgraphs, graph.tensors, graph.operators = [graph], [], []

    def tensor(shape, values=None, dtype="float32"):
        graph.tensors.append(made := schema.TensorT())
        made.shape, made.type = list(shape), getattr(schema.TensorType, dtype.upper())
        if values is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.asarray(values, dtype).ravel().view(np.uint8)
        return len(graph.tensors) - 1

    def operator(name, inputs, outputs, **settings):
        model.operatorCodes.append(code := schema.OperatorCodeT())
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        code.customCode = settings.pop("code", None)
        graph.operators.append(made := schema.OperatorT())
        made.opcodeIndex, made.inputs, made.outputs = len(graph.operators) - 1, inputs, outputs
        vars(made).update(settings)
        return outputs[0]

    def head(values):
        width, options = len(values[0]), schema.Conv2DOptionsT()
        options.strideH = options.strideW = 16
        weights = tensor((2 * width, 1, 1, 3), np.zeros(6 * width)), tensor([2 * width], values)
        settings = {"builtinOptions": options, "builtinOptionsType": 1}
        made = operator("CONV_2D", [pixels, *weights], [tensor((1, 4, 4, 2 * width))], **settings)
        shape = (1, 32, width)
        return operator("RESHAPE", [made, tensor([3], shape, "int32")], [tensor(shape)])

    graph.inputs = [pixels := tensor((1, 64, 64, 3))]
    if dense:
        rows = operator("FULLY_CONNECTED", [0, tensor((3, 3), np.eye(3)), -1], [tensor((4096, 3))])
        shape = tensor([4], (1, 64, 64, 3), "int32")
        pixels = operator("RESHAPE", [rows, shape], [tensor((1, 64, 64, 3))])
    inputs = [head(deltas), operator("LOGISTIC", [head(logits)], [tensor((1, 32, 2))])]
    graph.outputs = [tensor(()) for _ in range(4)]
    options = {"max_detections": 20, "max_classes_per_detection": 1, "num_classes": classes}
    options |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.5}
    options |= {"x_scale": 10.0, "y_scale": 10.0, "w_scale": 5.0, "h_scale": 5.0}
    custom = {"code": "TFLite_Detection_PostProcess", "customOptions": flexbuffers.Dumps(options)}
    stored = tensor((32, 4), anchor_rows, anchor_type)
    if anchor_type == "float16":
        stored = operator("DEQUANTIZE", [stored], [tensor((32, 4))])
    operator("CUSTOM", [*inputs, stored], graph.outputs, **custom)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    with zipfile.ZipFile(labels := io.BytesIO(), "w") as archive:
        archive.writestr("metadata.json", '{"names": {"0": "seed"}}')
    path.write_bytes(bytes(builder.Output()) + labels.getvalue())
    return path
