from pathlib import Path

import numpy as np
import pytest
from PIL import Image

FACE = ["boxes.npy", "--scores", "scores.npy", "-p", "mediapipe-face-short"]


@pytest.fixture(autouse=True)
def face(cli):
    """Anchor 272, at (68, 68), holds a 40 x 20 box 2 px to its right, scoring 0.88."""
    boxes, scores = np.zeros((1, 896, 16), "f"), np.full((1, 896, 1), -6, "f")
    boxes[0, 272, :6], scores[0, 272] = (2, 0, 40, 20, -8, 4), 2
    np.save("boxes.npy", boxes)
    np.save("scores.npy", scores)
    Image.new("RGB", (256, 192), "gray").save("photo.png")


def test_json_through_the_letterbox(cli):
    run = cli("decode", *FACE, "--image", "photo.png", "--json")
    (found,) = run.json["detections"]
    assert (run.code, run.json["image_shape"]) == (0, [192, 256])
    assert (found["anchor"], found["class"]) == (272, 0)
    assert found["box"] == pytest.approx([100, 84, 180, 124])
    assert found["score"] == pytest.approx(0.880797)
    assert np.round(found["keypoints"], 6).tolist() == [[120, 112], *[[136, 104]] * 5]


def test_a_pipe_has_the_same_columns_with_and_without_detections(cli):
    (row,) = cli("decode", *FACE).rows
    assert [row[key] for key in ("x1", "y1", "x2", "y2")] == ["50", "58", "90", "78"]
    assert row["keypoints"].startswith("60.000,72.000 68.000,68.000")
    empty = cli("decode", *FACE, "--min-score", "0.9")
    assert (empty.code, empty.out.split()) == (0, list(row))
    assert "the best is 0.881" in empty.err


def test_a_terminal_shows_the_best_and_counts_the_rest(cli):
    out = cli("decode", *FACE, "--min-score", "0", "--no-nms", terminal=True).out
    assert "896 detections in 128x128" in out
    assert "And 846 more" in out


def test_quantized_bin_files_each_with_its_own_type_and_scale(cli):
    (np.load("boxes.npy") * 2 + 100).astype("uint8").tofile("boxes.bin")
    (np.load("scores.npy") * 10 - 3).astype("int8").tofile("scores.bin")
    files = ["boxes.bin", "scores.bin", "-p", "mediapipe-face-short", "--json"]
    types = ["--dtype", "uint8", "--dtype", "int8"]
    (found,) = cli("decode", *files, *types, "--quant", "1/2,100", "--quant", "0.1,-3").json[
        "detections"
    ]
    assert [*found["box"], found["score"]] == pytest.approx([50, 58, 90, 78, 0.880797])
    assert "--quant SCALE,ZERO" in cli("decode", *files, *types).err
    one = cli("decode", *files, *types, "--quant", "0.5,100")
    assert (one.code, "one --quant for 2 tensors" in one.err) == (2, True)


def test_one_quant_leaves_float_tensors_alone(cli):
    np.save("scores.npy", (np.load("scores.npy") * 10).astype("int8"))
    assert cli("decode", *FACE, "--quant", "0.1,0").rows[0]["x2"] == "90"


def test_a_tensor_on_standard_input(cli):
    run = cli("decode", "-", *FACE[1:], stdin=Path("boxes.npy").read_bytes())
    assert run.rows[0]["anchor"] == "272"


def test_all_needs_no_scores_and_stays_in_tensor_pixels(cli):
    run = cli("decode", FACE[0], *FACE[3:], "--image", "photo.png", "--all", "-o", "all.npy")
    boxes = np.load("all.npy")
    assert (run.out, boxes.shape, boxes.dtype) == ("all.npy\n", (896, 4), np.float32)
    assert boxes[[0, 272]].tolist() == [[4, 4, 4, 4], [50, 58, 90, 78]]


@pytest.mark.parametrize("picture", [["--image", "photo.png"], []])
def test_drawing_also_prints(cli, picture):
    assert len(cli("decode", *FACE, *picture, "-o", "out.png").rows) == 1
    assert Image.open("out.png").width > 256


@pytest.mark.parametrize(
    ("preset", "dimensions", "words"),
    [
        ("tf-ssd-mobilenet", [(1, 2034, 4), (1, 2034, 91)], "2,034 at 320x320"),
        ("tf-ssd-mobilenet", [(8136,), (6102,)], "2,034 at 320x320"),
        ("yolov5", [(1, 21, n, n) for n in (40, 20, 10)], "at 320x320"),
        ("mediapipe-face-short", [(1, 2304, 16), (1, 2304, 1)], "mediapipe-face-full"),
        ("ssd300", [(2,) * 7], "rows x columns x anchors"),
    ],
)
def test_a_wrong_count_is_explained(cli, preset, dimensions, words):
    for k, shape in enumerate(dimensions):
        np.save(f"{k}.npy", np.zeros(shape, "f"))
    run = cli("decode", *(f"{k}.npy" for k in range(len(dimensions))), "-p", preset)
    assert (run.code, run.out) == (2, "")
    assert words in run.err


def test_a_yolo_table_comes_with_where_to_find_the_trained_one(cli):
    np.save("yolo.npy", np.full((25200, 7), -4, "f"))
    assert "model.model[-1].anchors" in cli("decode", "yolo.npy", "-p", "yolov5").err
    own = cli("decode", "yolo.npy", "-p", "yolov5", "--anchors", "1,2 3,4 5,6;" * 3)
    assert (own.code, "trained" in own.err) == (0, False)


def test_pickles_are_refused(cli):
    np.save("boxes.npy", np.array([{}], object))
    run = cli("decode", *FACE)
    assert (run.code, "pickled" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (FACE[:3], "Pass -p"),
        ([*FACE, "--all"], "--all -o boxes.npy"),
        ([*FACE, "-o", "new.npy"], "--all -o boxes.npy"),
        ([*FACE, "--all", "-o", "boxes.npy"], "replace an input"),
        ([*FACE, "--image", "photo.png", "-o", "photo.png"], "replace an input"),
        ([*FACE, "--all", "-o", "new.npy", "--min-score", "0"], "does not apply"),
        ([*FACE, "--no-nms", "--nms-iou", "0.5"], "contradicts"),
        ([*FACE, "-o", "-"], "standard output"),
        ([*FACE, "-o", "new.txt"], ".png"),
        ([*FACE, "--image", "photo.png", "--image-shape", "256x192"], "it is 192x256"),
        ([*FACE, "--min-score", "50"], "from 0 to 1"),
        ([*FACE, *["--quant", "1,0"] * 3], "3 times for 2 tensors"),
    ],
)
def test_bad_usage_writes_nothing(cli, arguments, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = cli("decode", *arguments)
    assert (run.code, run.out) == (2, "")
    assert words in run.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
