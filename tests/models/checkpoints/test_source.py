"""The detector that a checkpoint gives."""

import json
from pathlib import Path

import numpy as np
import pytest

import anchorcli
from anchorcli import InputError
from tests.models.checkpoints import saving
from tests.models.checkpoints.saving import (
    ANCHORS,
    STRIDES,
    anchored_head,
    instance,
    model,
    module,
    points_head,
    tensor,
)

CELLS = np.divide(ANCHORS, np.reshape(STRIDES, (3, 1, 1)))
OTHER = np.add(ANCHORS, 8).tolist()
MMDETECTION = (Path(__file__).parents[3] / "docs/samples/mmdet_base.py").read_text("utf-8")


def sizes(source):
    return np.array(source.detector().recipe.wh).tolist()


def test_public_checkpoints_give_their_listed_values(shared):
    folder = shared / "data/checkpoints"
    for name, listed in json.loads((folder / "checkpoints.json").read_text("utf-8")).items():
        if "strides" not in listed:
            with pytest.raises(InputError, match="holds only weights"):
                anchorcli.load(folder / name)
            continue
        source = anchorcli.read_config(folder / name)
        detector = source.detector()
        assert list(detector.grid.strides) == listed["strides"]
        assert detector.input.shape == (listed.get("imgsz", 640),) * 2
        assert any("640x640" in note for note in source.assumed) == ("imgsz" not in listed)
        assert len(source.classes) == listed["nc"]
        assert source.details["release"] == listed.get("version")
        if "anchors_px" in listed:
            assert sizes(source) == listed["anchors_px"]
        else:
            assert detector.decoding.box_width == 4 * listed["reg_max"]
            assert detector.decoding.keypoints == listed.get("kpt_shape", [0])[0]


def test_the_anchors_are_the_heads_and_not_those_of_its_yaml(read):
    source = read({"model": model(anchored_head(), yaml={"anchors": [[1, 2, 3, 4]] * 3})})
    assert sizes(source) == ANCHORS
    assert source.classes == ("cat", "dog")
    assert source.detector().training.autoanchor is False
    assert any("a 640x640 input" in note for note in source.assumed)


def test_the_moving_average_comes_first_and_a_model_may_be_bare(read):
    first, second = model(anchored_head()), model(anchored_head(anchors=OTHER))
    assert sizes(read({"model": second, "ema": first})) == ANCHORS
    assert sizes(read({"model": None, "ema": first})) == ANCHORS
    assert sizes(read({"model": second, "ema": None})) == OTHER
    assert sizes(read(first)) == ANCHORS


def test_an_old_head_decodes_with_its_copy_in_pixels(read):
    buffers = {
        "anchors": tensor(CELLS),
        "anchor_grid": tensor(np.reshape(OTHER, (3, 1, 2, 1, 1, 2))),
    }
    assert sizes(read(model(anchored_head(buffers=buffers)))) == OTHER
    assert sizes(read(model(anchored_head(anchor_grid=[tensor([0])] * 3)))) == ANCHORS


@pytest.mark.parametrize(
    "anchors",
    [
        tensor(CELLS, "f8", transposed=True),
        tensor(CELLS, "f4", skip=5),
        tensor(CELLS.astype("f4").view("u4") >> 16, "u2"),
        saving.Call(saving.named("_rebuild_parameter"), tensor(CELLS), False, {}),
    ],
    ids=["transposed", "a view", "bfloat16", "a parameter"],
)
def test_a_tensor_may_be_stored_in_any_way(read, anchors):
    saved = model(anchored_head(buffers={"anchors": anchors}))
    assert sizes(read(saved)) == sizes(read(saving.legacy(saved))) == ANCHORS


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_any_protocol_and_any_folder(read, protocol):
    parts = saving.pickled({"model": model(anchored_head()), "seen": {1, 2}}, protocol)
    assert sizes(read(saving.zipped(*parts, folder="last (1)", method=8))) == ANCHORS


def test_a_head_is_found_by_its_attributes_and_one_of_several_by_its_name(saved):
    inner = module("Wrapper", {"inner": anchored_head("Mine", OTHER)})
    path = saved(model(inner, anchored_head()))
    assert sizes(anchorcli.read_config(path)) == ANCHORS
    assert "model.1.inner" in anchorcli.read_config(path).assumed[0]
    assert sizes(anchorcli.read_config(f"{path}#model.1.inner")) == OTHER


def test_a_head_with_more_outputs_has_no_known_decoding(read):
    assert read(model(anchored_head(outputs=17))).detector().decoding is None
    assert read(model(points_head(bins=0, no=7))).detector().decoding is None


@pytest.mark.parametrize("masks", [32, 16])
def test_a_segmentation_head_decodes_if_it_has_the_usual_masks(read, masks):
    for head in (anchored_head("Segment", outputs=7 + masks, nm=masks), points_head(nm=masks)):
        assert (read(model(head)).detector().decoding is not None) == (masks == 32)


@pytest.mark.parametrize(
    ("layers", "preset"),
    [
        ([anchored_head()], "yolov5"),
        ([anchored_head("IDetect")], "yolov7"),
        ([points_head()], "yolov8"),
        ([points_head(bins=1, end2end=True)], "yolov8"),
        ([module("C3k2"), points_head()], "yolo11"),
        ([points_head(bins=1, children={"one2one_cv2": module("ModuleList")})], "yolo26"),
        ([points_head("v10Detect", children={"one2one_cv2": module("ModuleList")})], "yolov8"),
    ],
)
def test_the_family(read, layers, preset):
    source = read(model(*layers))
    assert (source.details["preset"], source.detector().grid.strides) == (preset, (8, 16, 32))


def test_yolov5s_training_settings(read):
    hyp = {"scale": np.float64(0.25), "anchor_t": 3.0, "anchors": 3}
    for options in ({"imgsz": 320, "hyp": hyp}, instance("Namespace", img_size=[320, 320])):
        source = read({"model": model(anchored_head(), hyp=hyp), "opt": options})
        detector = source.detector()
        assert (detector.input.shape, detector.matching.max_ratio) == ((320, 320), 3)
        assert (detector.training.zoom.min, sizes(source), source.assumed) == (0.75, ANCHORS, ())


def test_a_yolov5_fork_that_trains_on_rectangles(read):
    source = read({"model": model(anchored_head()), "opt": {"imgsz": [192, 320]}})
    assert source.detector().input.shape == (192, 320)


def test_the_models_own_args_are_not_trusted(read):
    assert read(model(points_head(), args={"imgsz": 96})).detector().input.shape == (640, 640)


@pytest.mark.parametrize(("release", "grows"), [("8.3.253", None), ("8.4.128", "second-stride")])
def test_ultralytics_release_and_settings(read, release, grows):
    settings = {"imgsz": [256, 416]}
    saved = {"model": model(points_head()), "train_args": settings, "version": release}
    detector = read(saved).detector()
    assert detector.input.shape == (416, 416)
    assert detector.matching.min_side == grows


def test_yolov9_does_not_enlarge_small_boxes(read):
    saved = {"model": model(points_head("DualDDetect")), "opt": {"imgsz": 320}}
    assert read(saved).detector().matching.min_side is None


@pytest.mark.parametrize(
    ("release", "closing", "crop"),
    [("8.3.3", 10, "Mosaic"), ("8.3.3", 0, "Window"), ("8.3.4", 10, "Window")],
)
def test_a_mosaic_that_was_only_closed_for_the_last_epochs(read, release, closing, crop):
    settings = {"mosaic": 0.0, "close_mosaic": closing}
    saved = {"model": model(points_head()), "train_args": settings, "version": release}
    assert type(read(saved).detector().training.crop).__name__ == crop


def test_a_new_level_is_pasted_onto_the_checkpoints_own_layers(read):
    halving = [[-1, 1, "Conv", [16, 3, 2]]] * 5
    yaml = {"backbone": halving, "head": [[[2, 3, 4], 1, "Detect", ["nc", "anchors"]]]}
    source = read(model(anchored_head(), yaml=yaml))
    finer = source.detector({"strides": [4, *STRIDES], "anchors": [[[4, 4], [5, 5]], *ANCHORS]})
    assert "  - [[-1, 1], 1, Concat, [1]]" in anchorcli.config_lines(finer, source).lines


@pytest.mark.parametrize(
    "meta",
    [
        {"cfg": MMDETECTION, "dataset_meta": {"classes": ("cat", "dog")}},
        {"config": MMDETECTION, "CLASSES": ["cat", "dog"]},
        {"config": f"/home/ann/retinanet.py\n{MMDETECTION}", "CLASSES": ["cat", "dog"]},
    ],
)
def test_mmdetection_saves_its_config(read, meta):
    source = read({"meta": meta, "state_dict": {"weight": tensor([1])}})
    assert source.detector() == anchorcli.load("mmdet-retinanet", {"description": None})
    assert source.classes == ("cat", "dog")


def test_mmengines_log_is_not_read(read):
    saved = {"meta": {"cfg": MMDETECTION}, "message_hub": {"log": "x" * 5_000_000}}
    assert read(saved).detector().lattice().total == 201_600


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"conv.weight": tensor([1])}, "holds only weights.*\n.*config"),
        ({"model": {"model.24.anchors": tensor(CELLS)}}, "holds only weights"),
        ({"model": model(module("Classify"))}, "no YOLO head"),
        ({"model": model(module("RTDETRDecoder", nl=3, nc=2))}, "no YOLO head"),
        (model(anchored_head(stride=tensor([8, 16]))), "3 groups of anchors"),
        (model(points_head(stride=tensor([0, 0, 0]))), "stride cannot be"),
    ],
)
def test_a_file_without_a_detector_is_refused(read, value, message):
    with pytest.raises(InputError, match=message):
        read(value)


def test_no_path_or_account_in_the_file_is_shown(saved, cli):
    home = "/home/secret/runs/hyp.yaml"
    options = {"hyp": home, "data": "C:\\Users\\secret\\a.yaml", "entity": "secret", "imgsz": 320}
    files = [
        {"model": model(anchored_head(), yaml_file=home, yaml={"head": home}), "opt": options},
        {"model": model(points_head()), "train_args": options | {"scale": home}, "version": home},
        {"meta": {"cfg": f"model = dict(weights=find('{home}'))"}},
        {"meta": {"cfg": f"{MMDETECTION}\ntest_pipeline = '{home}'"}},
    ]
    for file in files:
        path = saved(file)
        for command in (["identify", path], ["check", path], ["config", "-c", path, "--lines"]):
            for form in ([], ["--json"]):
                run = cli(*command, *form)
                assert "secret" not in run.out + run.err


def test_identify_names_the_family_and_writes_the_detector(saved, cli):
    path = saved({"model": model(anchored_head()), "opt": {"imgsz": 64}})
    run = cli("identify", path, "--json", "-o", "mine.toml")
    first = run.json["candidates"][0]
    assert (first["preset"], first["evidence"], first["anchors"]) == ("yolov5", "embedded", 168)
    assert (run.code, run.json["classes"]) == (0, ["cat", "dog"])
    assert sizes(anchorcli.read_config("mine.toml")) == ANCHORS
    assert "stride  16:  60,30  24,80" in cli("identify", path, terminal=True).out
    assert cli("identify", path, "-p", "yolov8").code == 2


@pytest.mark.parametrize(
    ("file", "how"),
    [
        ({"model": model(points_head()), "version": "8.4.0"}, "yolo export model=best.pt"),
        (model(anchored_head()), "export.py --weights best.pt --include onnx"),
        (model(anchored_head("IDetect")), "export.py --weights best.pt --grid"),
        ({"meta": {"cfg": MMDETECTION}}, "MMDeploy"),
    ],
)
def test_decode_says_how_to_export(saved, cli, file, how):
    run = cli("decode", saved(file))
    assert (run.code, how in run.err, "-c best.pt" in run.err) == (2, True, True)


def test_saved_outputs_are_decoded_with_the_trained_anchors(saved, cli, monkeypatch):
    levels = [np.full((1, 2, side, side, 7), -9, np.float32) for side in (8, 4, 2)]
    levels[1][0, 1, 2, 1] = 0, 0, 0, 0, 9, -9, 9
    np.savez("raw.npz", *levels)
    path = saved({"model": model(anchored_head()), "opt": {"imgsz": 64}})
    (found,) = cli("decode", "raw.npz", "-c", path, "--json").json["detections"]
    # The cell's center is 24, 40 and its anchor 24 x 80, which the input's edges cut.
    assert found["box"] == pytest.approx([12, 0, 36, 64])
    assert found["name"] == "dog"
    cli("decode", "raw.npz", "-c", path, "-o", "best.c")
    assert '"dog"' in Path("best.c").read_text("utf-8")
    layers = []
    monkeypatch.setattr(
        "anchorcli.drawing.overlays.detections.draw_layers", lambda _, drawn: layers.extend(drawn)
    )
    cli("decode", "raw.npz", "-c", path, "-o", "best.png")
    assert [layer.labels for layer in layers] == [["dog: 1.00"]]


@pytest.mark.parametrize(
    ("name", "word"),
    [("best.xml", "OpenVINO"), ("model.ncnn.param", "NCNN"), ("yolov4.weights", ".cfg file")],
)
def test_other_formats_are_told_what_to_pass(cli, name, word):
    Path(name).write_bytes(b"\0")
    for command in (["identify", name], ["decode", name], ["grid", "-c", name]):
        run = cli(*command)
        assert (run.code, word in run.err, "Pass " in run.err) == (2, True, True)


def test_a_trained_models_anchors_stay_when_its_settings_count_anchors(shared, tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "opt.yaml").write_text("imgsz: 640\nhyp:\n  anchors: 3\n  scale: 0.9\n")
    path = shared / "data/models/yolov5n_decoded.onnx"
    trained = anchorcli.load(path, hyp=tmp_path / "opt.yaml")
    assert np.allclose(trained.recipe.wh, anchorcli.load("yolov5").recipe.wh, atol=0.1)
