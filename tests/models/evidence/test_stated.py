"""Files that say what they are. Each tiny model finds the dog in a white 32 px cell."""

from types import SimpleNamespace

import numpy as np
import pytest

import anchorcli
from anchorcli.models.evidence.final_boxes import possible_tables
from tests.models.files import tiny
from tests.models.files.tiny import onnx

IMAGE = np.zeros((64, 96, 3), np.uint8)
IMAGE[:32, 32:64] = 255
BOX = [0, 0, 96, 64]  # Three cells around the center at (48, 16), cut off by the image.
ROWS = [
    (y / 8, x / 8, side, side) for y in (1, 3, 5, 7) for x in (1, 3, 5, 7) for side in (0.25, 0.5)
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def runs(monkeypatch):
    calls, run = [], anchorcli.Model.run
    monkeypatch.setattr(anchorcli.Model, "run", lambda *given: calls.append(1) or run(*given))
    return calls


def assert_the_dog(found):
    np.testing.assert_allclose(found.boxes, [BOX], atol=0.01)
    assert found.class_names[found.classes[0]] == "dog"
    assert found.scores[0] == pytest.approx(1 / (1 + np.exp(-5)))


@pytest.mark.parametrize(
    ("bins", "description", "preset"),
    [
        (16, "", "yolov8"),
        (16, "Ultralytics YOLO11n model trained on /home/me/yolov8/data.yaml", "yolo11"),
        (0, "Ultralytics best model", "yolo26"),
    ],
)
def test_a_file_that_states_everything_is_run_once(path, runs, bins, description, preset):
    found = anchorcli.decode_model(
        tiny.ultralytics_model(path, bins=bins, description=description), IMAGE
    )
    assert (found.candidate.preset, found.candidate.evidence) == (preset, "embedded")
    assert (len(runs), found.notes) == (1, ())
    assert_the_dog(found)


@pytest.mark.parametrize(("std", "is_noise"), [(255, False), (200, True)])
def test_a_flood_of_perfect_scores_is_called_noise(path, std, is_noise):
    dots = np.zeros_like(IMAGE)
    dots[::24, ::24] = 255
    found = anchorcli.decode_model(tiny.ultralytics_model(path, firing=8), dots, mean=0, std=std)
    assert len(found) == 12
    assert ("probably noise" in " ".join(found.notes)) == is_noise


def test_a_yolov5_is_run_once_and_its_trained_anchors_stay_in_training(path, runs):
    sizes = np.array(tiny.YOLO_SIZES) * 1.02
    found = anchorcli.decode_model(tiny.yolo_model(path, sizes, exported=True), tiny.photo())
    assert (found.candidate.preset, found.candidate.evidence, len(runs)) == (
        "yolov5",
        "embedded",
        1,
    )
    assert anchorcli.box_iou(found.boxes, tiny.BOX)[0] > 0.95
    (hyp := path.with_name("hyp.yaml")).write_text("anchors: 3\nanchor_t: 3.0\n")
    levels = anchorcli.load(path, hyp=hyp).lattice().levels
    np.testing.assert_allclose([level.wh for level in levels], sizes, atol=0.01)


def test_a_yolov5_without_metadata_gets_its_usual_normalization_on_an_empty_photo(path):
    model = onnx.load(tiny.yolo_model(path, exported=True))
    del model.metadata_props[:]
    onnx.save(model, path)
    found = anchorcli.decode_model(path, tiny.photo(None))
    assert (len(found), found.normalization.std) == (0, 255)
    assert "usual one is assumed" in found.notes[0]


def test_it_needs_no_object(path):
    found = anchorcli.decode_model(tiny.ultralytics_model(path), IMAGE * 0)
    assert (len(found), found.notes) == (0, ())


def test_keypoints_are_read_and_complete_the_users_preset(path):
    tiny.ultralytics_model(path, extra="pose")
    for detector in (None, anchorcli.load("yolo26")):
        found = anchorcli.decode_model(path, IMAGE, detector)
        assert_the_dog(found)
        assert found.keypoints.tolist() == [[[48, 16]] * 2]


def test_the_graph_alone_shows_keypoints_and_masks(path):
    for extra, count in (("pose", 2), ("segment", 0)):
        tiny.ultralytics_model(path, extra=extra, author="", task="", kpt_shape="")
        found = anchorcli.decode_model(path, IMAGE, std=255)
        assert_the_dog(found)
        assert found.keypoints.shape[1] == count


def test_the_prototypes_of_masks_are_left_out_with_a_note(path):
    found = anchorcli.decode_model(tiny.ultralytics_model(path, extra="segment"), IMAGE)
    assert_the_dog(found)
    assert "left out 1 output" in found.notes[0]


@pytest.mark.parametrize(
    ("preset", "settings", "words"),
    [
        ("yolov5", {}, "other grids"),
        ("yolov8", {}, "another formula"),
        ("yolo26", {"offset": 0}, "other anchors"),
        ("yolo26", {"decoding.keypoints": 5}, "2 keypoints"),
    ],
)
def test_a_detector_that_the_file_contradicts_is_refused(path, preset, settings, words):
    tiny.ultralytics_model(path, extra="pose")
    with pytest.raises(anchorcli.InputError, match=f"contradicts.*{words}"):
        anchorcli.decode_model(path, IMAGE, anchorcli.load(preset, settings))


def test_metadata_is_not_believed_where_the_graph_differs(path):
    tiny.ultralytics_model(path, offset=0, end2end="True")
    found = anchorcli.identify_model(path)
    assert found.detector.grid.offset == 0
    assert found.roles == ("decoded boxes as cxcywh, class scores",)


@pytest.mark.parametrize(
    "shape", [(4, 3, 64, 96), (1, 1, 64, 96), ("n", 3, "h", "w"), tuple("nchw")]
)
def test_a_batch_a_gray_input_and_open_axes_all_run(path, shape):
    tiny.ultralytics_model(path, shape=shape, imgsz="[64, 96]")
    assert_the_dog(anchorcli.decode_model(path, IMAGE))


def test_gray_is_made_as_opencv_makes_it(path):
    tiny.ultralytics_model(path, shape=(1, 1, 64, 96))
    # Yellow is 226 in gray, and the plain mean of its channels would be 170.
    found = anchorcli.decode_model(path, IMAGE * np.uint8([1, 1, 0]))
    assert found.scores[0] == pytest.approx(1 / (1 + np.exp(45 - 50 * 226 / 255)), abs=1e-4)


def test_sparse_weights_run(path):
    model = onnx.load(tiny.ultralytics_model(path))
    dense = next(tensor for tensor in model.graph.initializer if tensor.dims == [4])
    indices = onnx.numpy_helper.from_array(np.arange(4))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(dense, indices, [4]))
    model.graph.initializer.remove(dense)
    onnx.save(model, path)
    assert_the_dog(anchorcli.decode_model(path, IMAGE))


def test_a_file_that_its_runtime_loads_is_not_called_damaged(path):
    tiny.ultralytics_model(path, shape=(1, 3, "h", "w"))
    with pytest.raises(anchorcli.InputError, match=r"(?s)loads, but.*shape"):
        anchorcli.read_model(path, 128)


def test_a_normalization_in_the_graph_replaces_the_exporters(path):
    model = onnx.load(tiny.ultralytics_model(path))
    model.graph.input[0].name = "pixels"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(255), "white"))
    model.graph.node.insert(0, onnx.helper.make_node("Div", ["pixels", "white"], ["image"]))
    onnx.save(model, path)
    assert anchorcli.read_model(path).normalization is None


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"task": "obb"}, "oriented boxes"),
        ({"task": "classify"}, "classifier"),
        ({"description": "Ultralytics rtdetr-l model"}, "DETR"),
    ],
)
def test_other_tasks_are_refused_by_name(path, stated, words):
    with pytest.raises(anchorcli.InputError, match=words):
        anchorcli.read_model(tiny.ultralytics_model(path, **stated))


def test_c_needs_no_photo_if_the_normalization_is_known(path, cli):
    tiny.ultralytics_model(path, description="YOLO26n model trained on /home/someone/a.yaml")
    facts = cli("decode", path, "-o", "a.c", "--json").json
    assert (facts["detector"], facts["evidence"]) == ("yolo26", "embedded")
    assert facts["normalization"]["std"] == 255
    source = (path.parent / "a.c").read_text()
    assert all(words in source for words in ("model.onnx", "NCHW", '"dog"'))
    assert "someone" not in source
    assert path.parent.name not in source
    tiny.ultralytics_model(path, author="")
    assert "--std" in cli("decode", path, "-o", "b.c").err
    assert cli("decode", path, "-o", "b.c", "--std", "255").code == 0


@pytest.mark.parametrize(("width", "expected"), [(7, (1, 5, 6)), (8, (0, 4, 5))])
def test_only_a_narrow_table_of_detections_may_start_with_an_images_index(width, expected):
    rows = [[10.5, 20.5, 30.5, 40.5, 0.9, 2], [11.5, 21.5, 31.5, 41.5, 0.8, 1]]
    table = np.c_[[0, 0], rows] if width == 7 else np.c_[rows, np.full((2, 2), 0.5)]
    model = SimpleNamespace(outputs=[anchorcli.Tensor("a", table.shape, "float64")])
    assert {(t.box, t.score, t.label) for t in possible_tables(model, [table])} == {expected}


def test_the_operators_models_are_fed_from_minus_1_to_1_unless_a_photo_shows_otherwise(tmp_path):
    path = tiny.tflite_model(tmp_path / "a.tflite", ROWS, [[0] * 4] * 2, [[0, -9]] * 2)
    found = anchorcli.decode_model(path, IMAGE)
    assert (len(found), found.normalization.mean, found.normalization.std) == (0, 127.5, 127.5)
    assert "usual one is assumed" in found.notes[0]


def test_float16_anchors_are_read(tmp_path):
    path = tiny.tflite_model(
        tmp_path / "a.tflite", ROWS, [[0] * 4] * 2, [[0, 0]] * 2, anchor_type="float16"
    )
    assert anchorcli.load(path).lattice().levels[0].wh == ((16, 16), (32, 32))


@pytest.mark.parametrize(("classes", "background"), [(1, "first"), (2, "none")])
def test_the_operator_says_whether_there_is_a_background(tmp_path, classes, background):
    path = tiny.tflite_model(
        tmp_path / "a.tflite", ROWS, [[0] * 4] * 2, [[0, 0]] * 2, classes=classes
    )
    assert anchorcli.load(path).scores.background == background


@pytest.mark.parametrize("extra", ["", "segment"])
@pytest.mark.parametrize(("step", "scores"), [(1.5, [1.5]), (2.5, [])])
def test_scores_on_the_boxes_8_bit_scale_are_not_taken_for_logits(path, extra, step, scores):
    model = tiny.quantized(tiny.ultralytics_model(path, bins=16, extra=extra), step)
    found = anchorcli.decode_model(model, IMAGE)
    assert found.scores.tolist() == scores
    assert "rounds a score of 0.5 down to 0" in found.notes[0]


def test_lost_scores_are_the_cause_where_a_photo_would_be_needed(path):
    model = tiny.ultralytics_model(path, bins=16, author="", task="", names="")
    with pytest.raises(anchorcli.InputError, match="Quantize it again"):
        anchorcli.decode_model(tiny.quantized(model, 2.5), IMAGE)


def test_so_are_sizes_that_quantization_has_lost(path):
    sizes = np.array(tiny.YOLO_SIZES) * np.reshape([1, 1, 0.001], (3, 1, 1))
    model = tiny.quantized(tiny.yolo_model(path, sizes, exported=True), 4)
    assert "sizes of a whole level" in " ".join(anchorcli.identify_model(model).notes)
    whole = tiny.quantized(tiny.yolo_model(path, exported=True), 4)
    assert "sizes" not in " ".join(anchorcli.identify_model(whole).notes)


def test_an_int8_yolov5_is_not_also_taken_for_yolov3(path):
    model = onnx.load(tiny.quantized(tiny.yolo_model(path, exported=True), 4))
    del model.metadata_props[:]
    onnx.save(model, path)
    assert [each.preset for each in anchorcli.identify_model(path).candidates] == ["yolov5"]


def test_a_graph_with_a_formula_of_its_own_is_listed_once(path):
    model = onnx.load(tiny.yolo_model(path, exported=True))
    del model.metadata_props[:]
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sigmoid", "HardSigmoid")
    onnx.save(model, path)
    (candidate,) = anchorcli.identify_model(path).candidates
    assert (candidate.preset, candidate.detector) == ("model.onnx", None)


def test_an_int8_graph_whose_boxes_are_off_their_anchors_is_decoded_as_it_is(path):
    model = onnx.load(tiny.yolo_model(path, exported=True))
    for node in (node for node in model.graph.node if node.op_type == "Sigmoid"):
        node.op_type = "HardSigmoid"
        node.attribute.append(onnx.helper.make_attribute("alpha", 0.5))
    onnx.save(model, path)
    assert "too coarse" not in " ".join(anchorcli.identify_model(path).notes)
    # One level is quantized before it is decoded, which leaves the scores their own scale.
    first = next(node for node in model.graph.node if node.op_type == "HardSigmoid")
    made, first.output[0] = first.output[0], "exact"
    rounding = [("QuantizeLinear", "exact", "stored"), ("DequantizeLinear", "stored", made)]
    for op, given, result in rounding:
        model.graph.node.append(onnx.helper.make_node(op, [given, "step"], [result]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1 / 254), "step"))
    onnx.save(model, path)
    found = anchorcli.decode_model(path, tiny.photo(None))
    assert (len(found), found.candidate.evidence) == (0, "embedded")
    assert "too coarse" in found.notes[0]


def test_a_graph_that_reshapes_its_maps_without_transposing_them_is_told_so(path):
    net = tiny.Net(None)
    weights, biases = np.full((9, 3, 1, 1), 0.1), np.random.default_rng(0).normal(-4, 2, 9)
    maps = [net.Conv("image", weights, biases, strides=[s, s]) for s in tiny.STRIDES]
    rows = net.Concat(*(net.Reshape(each, (1, -1, 9)) for each in maps), axis=1)
    with pytest.raises(anchorcli.InputError, match="transpose each feature map"):
        anchorcli.decode_model(net.save(path, [rows]), tiny.photo())


@pytest.mark.parametrize("preset", [None, "yolov8"])
def test_a_graph_that_is_cut_before_its_strides_is_refused(path, preset):
    tiny.ultralytics_model(path, bins=16, in_cells=True)
    with pytest.raises(anchorcli.InputError, match=r"(?s)in cells.*Cut the graph after"):
        anchorcli.decode_model(path, IMAGE, preset and anchorcli.load(preset))
