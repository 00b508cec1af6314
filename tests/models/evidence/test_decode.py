"""Tiny models that find a white box, so that the right answer is the box that was drawn."""

import pickle

import numpy as np
import pytest

import anchorcli
from anchorcli.models.evidence import recover
from tests.models.files import tiny

LARGER_YOLO = [[(w * 1.5, h * 1.5) for w, h in level] for level in tiny.YOLO_SIZES]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def iou(found):
    return anchorcli.box_iou(found.boxes, tiny.BOX)[0]


def sizes(detector):
    return np.array([level.wh for level in detector.lattice().levels])


def test_a_preset_is_confirmed_on_the_photo_and_decodes_it(path):
    found = anchorcli.decode_model(tiny.face_model(path), tiny.photo())
    assert (found.candidate.preset, found.candidate.evidence) == ("retinaface", "confirmed")
    assert (len(found), found.notes, found.class_names[found.classes[0]]) == (1, (), "</b>face")
    assert iou(found) > 0.95
    assert iou(pickle.loads(pickle.dumps(found))) == iou(found)


def test_only_a_cut_object_tells_yolov5s_anchors_from_yolov7s(path):
    result = anchorcli.identify_model(tiny.yolo_model(path), tiny.photo())
    evidence = {candidate.preset: candidate.evidence for candidate in result.candidates}
    assert (evidence["yolov5"], evidence["yolov7"]) == ("confirmed", "refuted")
    assert result.detector.input.shape == (192, 192)


def test_dimensions_alone_give_no_detector(path):
    result = anchorcli.identify_model(tiny.face_model(path))
    assert [(c.preset, c.evidence) for c in result.candidates] == [("retinaface", "dimensions")]
    assert result.roles == ("raw box values", "class scores", "keypoints")
    with pytest.raises(anchorcli.InputError, match="do not prove"):
        _ = result.detector


def test_a_common_change_to_a_preset_is_found(path):
    tiny.face_model(path, edit=lambda net, deltas: net.Gather(deltas, (1, 0, 3, 2), axis=3))
    found = anchorcli.decode_model(path, tiny.photo())
    assert (found.candidate.changes, iou(found) > 0.95) == ("decoding.order yxhw", True)
    with pytest.raises(anchorcli.InputError, match=r"confirms it with decoding\.order yxhw"):
        anchorcli.decode_model(path, tiny.photo(), anchorcli.load("retinaface"))


FORMULAS = {
    "sizes are not logarithms": lambda net, d: net.Concat(
        net.Gather(d, (0, 1), axis=3), net.Exp(net.Gather(d, (2, 3), axis=3)), axis=3
    ),
    "centers move the other way": lambda net, d: net.Mul(d, [-1, -1, 1, 1]),
    "another weight for centers": lambda net, d: net.Mul(d, [0.6, 0.6, 1, 1]),
    "wider and lower anchors": lambda net, d: net.Add(
        net.Mul(d, [0.7, 1.4, 1, 1]), [0, 0, -1.8, 1.7]
    ),
    "shifted across": lambda net, d: net.Add(d, [1.5, 0, 0, 0]),
    "shifted down": lambda net, d: net.Add(d, [0, 2.5, 0, 0]),
    "a factor in the sizes": lambda net, d: net.Add(d, [0, 0, 1.5, 1.5]),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_an_unknown_formula_is_refused(path, formula):
    with pytest.raises(anchorcli.InputError, match=r"refutes|inconclusive"):
        anchorcli.decode_model(tiny.face_model(path, edit=FORMULAS[formula]), tiny.photo())


@pytest.mark.parametrize(
    ("build", "true", "start"),
    [
        (tiny.face_model, tiny.HALVED, None),
        (tiny.yolo_model, LARGER_YOLO, anchorcli.load("yolov5")),
    ],
)
def test_other_sizes_are_refused_and_then_measured(path, build, true, start):
    model = anchorcli.read_model(build(path, true))
    with pytest.raises(anchorcli.InputError, match=r"(?s)refutes.*recover_model"):
        anchorcli.decode_model(model, tiny.photo(), start)
    result = anchorcli.recover_model(model, tiny.photo(), start)
    errors = np.abs(sizes(result.detector) / true - 1).max(-1)
    measured = np.array([[(k, b) not in result.unmeasured for b in range(3)] for k in (3, 4, 5)])
    assert result.estimated
    assert errors[measured[:, : errors.shape[1]]].max() < 0.06
    assert len(result.unmeasured) <= 3
    assert iou(anchorcli.decode_model(model, tiny.photo(), result.detector)) > 0.9


def test_sizes_are_measured_on_views_of_many_sizes_and_shapes(path, monkeypatch):
    batches, sight = {}, recover.sight

    def watched(reading, run, views, *rest):
        batches[len(views)] = np.abs([view[:2] for view in views])
        return sight(reading, run, views, *rest)

    monkeypatch.setattr(recover, "sight", watched)
    anchorcli.recover_model(
        tiny.face_model(path, tiny.HALVED), tiny.photo(), anchorcli.load("retinaface")
    )
    assert list(batches) == [32, 128]
    across, down = batches[128].T
    assert np.ptp(np.log(across / down)) == pytest.approx(2 * 0.4, abs=0.12)


def test_a_refuted_detector_of_the_users_gets_another_photo_before_recover(path):
    with pytest.raises(anchorcli.InputError, match=r"(?s)refutes.*try another.*recover_model"):
        anchorcli.decode_model(
            tiny.face_model(path, tiny.HALVED), tiny.photo(), anchorcli.load("retinaface")
        )


def test_a_photo_with_nothing_in_it_is_inconclusive(path):
    with pytest.raises(anchorcli.InputError, match=r"(?s)inconclusive.*clear object"):
        anchorcli.decode_model(tiny.face_model(path), tiny.photo(None))
    named = anchorcli.decode_model(path, tiny.photo(None), anchorcli.load("retinaface"))
    assert (len(named), "inconclusive" in named.notes[0]) == (0, True)


def test_a_normalization_that_works_is_found_and_called_a_guess(path):
    found = anchorcli.decode_model(tiny.face_model(path, white=200), tiny.photo())
    assert (found.normalization.mean, found.normalization.std, iou(found) > 0.95) == (0, 1, True)
    assert "may not be the one" in found.notes[0]
    assert not anchorcli.decode_model(path, tiny.photo(), mean=0, std=1).notes
    with pytest.raises(anchorcli.InputError, match="one per channel"):
        anchorcli.decode_model(path, tiny.photo(), mean=[1, 2])


def test_a_graph_that_decodes_gives_its_own_anchors(path):
    tiny.face_model(path, tiny.HALVED, ending="decoded")
    np.testing.assert_allclose(sizes(anchorcli.load(path)), tiny.HALVED, atol=0.01)
    found = anchorcli.decode_model(path, tiny.photo(), mean=[104, 117, 123], channels="bgr")
    assert (found.candidate.evidence, found.classes[0], iou(found) > 0.95) == ("embedded", 1, True)


def test_detections_after_nms_are_passed_through_in_the_format_that_the_photo_shows(path):
    found = anchorcli.decode_model(tiny.face_model(path, tiny.HALVED, ending="nms"), tiny.photo())
    assert (len(found), found.box_form, found.decoder) == (1, "yxyx", None)
    assert iou(found) > 0.95


def test_the_tflite_operator_gives_its_anchors_rules_and_boxes(tmp_path):
    centers = (np.arange(4) + 0.5) / 4
    rows = [(y, x, h, w) for y in centers for x in centers for h, w in ((0.1, 0.2), (0.5, 0.4))]
    path = tiny.tflite_model(tmp_path / "a.tflite", rows, [[0] * 4] * 2, [[-9, 2], [-9, -9]])
    detector = anchorcli.load(path)
    np.testing.assert_allclose(sizes(detector), [[(12.8, 6.4), (25.6, 32)]], atol=0.01)
    assert (detector.decoding.weights, detector.nms.iou) == ((10, 10, 5, 5), 0.5)
    found = anchorcli.decode_model(path, tiny.photo(), mean=0, std=255)
    assert (len(found), found.class_names) == (16, ("seed",))
    np.testing.assert_allclose(min(found.boxes.tolist()), [10, 22.5, 90, 52.5], atol=0.01)


def test_a_file_without_sizes_serves_only_counts(path, cli):
    assert cli("count", "-c", tiny.yolo_model(path), "--total").out == "2268\n"
    assert "does not hold its anchors" in cli("export", "-c", path).err


def test_from_the_file_to_boxes_a_detector_and_c(path, cli):
    tiny.face_model(path, tiny.HALVED)
    tiny.photo().save("a.png")
    assert cli("identify", path, "--image", "a.png").code == 1
    assert cli("identify", path, "--image", "a.png", "-o", "no.toml").code == 2
    assert cli("recover", path, "--image", "a.png", "-o", "a.toml", "--json").json["estimated"]
    (row,) = cli("decode", path, "--image", "a.png", "-c", "a.toml", "-o", "a.c").rows
    assert row["name"] == "</b>face"
    box = [float(row[key]) for key in ("x1", "y1", "x2", "y2")]
    np.testing.assert_allclose(box, tiny.BOX, atol=4)
    assert "BGR, (value - [104, 117, 123]) / 1" in (path.parent / "a.c").read_text()
    assert not (path.parent / "no.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decode a.onnx", "needs an image"),
        ("decode a.onnx b.npy", "goes alone"),
        ("identify 2034 --mean 1", "only to a model file"),
        ("recover a.npy --image a.png", "only to a model file"),
        ("identify missing.tflite", "cannot read it"),
    ],
)
def test_mistakes_in_usage(cli, arguments, message):
    run = cli(*arguments.split())
    assert (run.code, message.lower() in run.err.lower()) == (2, True)


def test_recover_does_not_send_its_user_back_to_recover(path):
    model = tiny.face_model(path, [[(16, 16)] * 5] * 3)
    with pytest.raises(anchorcli.InputError, match=r"(?s)recover_model.*detector file"):
        anchorcli.decode_model(model, tiny.photo(None))
    with pytest.raises(anchorcli.InputError, match=r"(?s)no anchor sizes.*detector file"):
        anchorcli.recover_model(model, tiny.photo(None))
