import os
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


def test_keypoints_that_start_with_a_negative_number_stay_numbers_in_a_pipe(cli):
    boxes = np.load("boxes.npy")
    boxes[0, 272, 4] = -70
    np.save("boxes.npy", boxes)
    assert cli("decode", *FACE).rows[0]["keypoints"].startswith("-2.000,72.000 ")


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
    swapped = cli(
        "decode", "--scores", *files[1::-1], *files[2:], *types, *["--quant", "0.5,100"] * 2
    )
    assert "boxes.bin as uint8 with --quant 0.5,100; scores.bin as int8" in swapped.err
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
    assert "pass its checkpoint to -c" in cli("decode", "yolo.npy", "-p", "yolov5").err
    own = cli(
        "decode",
        "yolo.npy",
        "-p",
        "yolov5",
        "--anchors",
        "9,9 12,16 20,14; 30,40 50,40 60,70; 99,90 150,190 300,300",
    )
    assert (own.code, "trained" in own.err) == (0, False)


def test_every_family_is_told_that_a_retrained_model_may_differ(cli):
    assert "a retrained model" in cli("decode", *FACE).err
    cli("config", *FACE[3:], "-o", "own.toml")
    assert "a retrained model" not in cli("decode", *FACE[:3], "-c", "own.toml").err


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_of_the_outputs(cli, save):
    save("outputs.npz", classificators=np.load("scores.npy"), regressors=np.load("boxes.npy"))
    assert cli("decode", "outputs.npz", *FACE[3:]).out == cli("decode", *FACE).out


def test_the_columns_order_can_be_stated(cli):
    np.save("joined.npy", np.concatenate([np.load("scores.npy"), np.load("boxes.npy")], 2))
    run = cli("decode", "joined.npy", *FACE[3:], "--columns", "scores,box")
    assert run.out == cli("decode", *FACE).out


def test_all_keeps_the_outputs_order_of_rows(cli):
    np.save("yolo.npy", np.zeros((252, 6), "f"))
    options = ["-p", "yolov5", "--shape", 64, "--layout", "channels-last"]
    cli("decode", "yolo.npy", *options, "--all", "-o", "all.npy")
    # The first cell's anchors of 10x13, 16x30 and 33x23, then the second cell.
    assert np.load("all.npy")[:4, 2].tolist() == [9, 12, 20.5, 17]


def test_the_image_shows_the_confident_detections_unless_a_threshold_is_given(cli):
    low = ["--set", "scores.min=0.001", "--image", "photo.png"]
    assert len(cli("decode", *FACE, *low, "-o", "default.png").rows) > 100
    cli("decode", *FACE, *low, "--min-score", "0.5", "-o", "one.png")
    cli("decode", *FACE, *low, "--min-score", "0.001", "-o", "all.png")
    default, one, every = (Image.open(f"{n}.png").tobytes() for n in ("default", "one", "all"))
    assert default == one != every


@pytest.mark.parametrize(("name", "prefix"), [([], "my_face"), (["--name", "face"], "face")])
def test_a_c_file(cli, name, prefix):
    assert len(cli("decode", *FACE, "-o", "my-face.c", *name).rows) == 1
    assert f"int {prefix}_decode(" in Path("my-face.c").read_text()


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
        ([*FACE, "--name", "face"], "for a C file"),
        ([*FACE, "-o", "new.c", "--name", "a*/b"], "cannot start a name"),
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


@pytest.mark.skipif(os.name == "nt", reason="Windows has no path for an open pipe")
def test_training_settings_may_come_from_a_pipe(cli):
    np.save("raw.npy", np.random.default_rng(0).normal(-3, 1, (1, 3 * (64 + 16 + 4), 85)))
    reader, writer = os.pipe()
    os.write(writer, b"imgsz: 64")
    os.close(writer)
    run = cli("decode", "raw.npy", "-p", "yolov5", "--hyp", f"/dev/fd/{reader}", "--json")
    os.close(reader)
    assert (run.code, run.json["shape"]) == (0, [64, 64])
