import numpy as np
import pytest

# One level of stride 16 with one 16 px square: four anchors in a row.
ROW = ["--strides", 16, "--sizes", 16, "--scales", 1, "--ratios", 1, "--shape", "16x64"]
BOXES = ["--box", "18,0,34,16", "--box", "48,0,55,16"]


def test_json_has_each_box_the_totals_and_the_targets(cli):
    result = cli("match", *ROW, *BOXES, "--json").json
    assert (result["positives"], result["negatives"], result["ignored"]) == (1, 2, 1)
    assert [list(box.values())[1:] for box in result["boxes"]] == [
        [14 / 18, 1, 1, "covered", None],
        [7 / 16, 3, 0, "unmatched", "aspect"],
    ]
    assert result["targets"] == [{"anchor": 1, "box": 0, "target": [0.125, 0, 0, 0]}]


def test_labels_are_written_for_boxes_from_options_then_a_file(cli, tmp_path):
    (tmp_path / "more.csv").write_text("x1,y1,x2,y2\n0,0,16,16\n")
    run = cli("match", *ROW, *BOXES, "--box-file", "more.csv", "-o", "labels.npy")
    assert np.load("labels.npy").tolist() == [2, 0, -1, -2]
    assert [(row["status"], row["target_1"]) for row in run.rows] == [
        ("covered", "0.125"),
        ("unmatched", ""),
        ("covered", "0"),
    ]


def test_yolov5_labels_are_pairs(cli):
    cli("match", "-p", "yolov5", "--box", "10,10,13,14", "-o", "labels.npy")
    # Only the 10x13 anchor is within 4x; the center is in cell 1, 1, toward the left.
    assert np.load("labels.npy").tolist() == [[80, 0], [81, 0]]


def test_a_terminal_gets_the_balance_and_the_targets(cli):
    out = cli("match", *ROW, *BOXES, terminal=True).out
    assert "1 positive against 2 negatives (1 to 2), and 1 ignored." in out
    assert out.splitlines()[-1].split() == ["0", "1", "0.125", "0", "0", "0"]


def test_a_terminal_is_not_flooded_with_boxes(cli):
    np.save("boxes.npy", [[0, 0, 16, 16]] * 100)
    assert "And 60 more boxes" in cli("match", *ROW, "--box-file", "boxes.npy", terminal=True).out


def test_a_box_that_turns_every_anchor_positive_is_said_to(cli):
    run = cli("match", "-p", "mmdet-retinanet", "--shape", 64, "--box", "900,0,910,10", "--json")
    assert run.json["positives"] == run.json["anchors"]
    assert "turn positive" in run.err
    assert "centered outside the 64x64 input" in run.err


def test_an_unknown_matching_reports_cell_centers(cli):
    run = cli("match", "-p", "yolov8", "--set", "matching=", "--box", "0,0,32,32", "--json")
    (box,) = run.json["boxes"]
    assert (box["status"], box["centers"], box["by_level"]) == (None, 21, [16, 4, 1])
    assert "not known" in run.err


def test_candidate_cells_come_with_a_status(cli):
    command = "match", "-p", "yolo11", "--box", "0,0,32,32", "--box", "29,29,35,35"
    run = cli(*command, "--json")
    assert [(box["status"], box["reason"], box["centers"]) for box in run.json["boxes"]] == [
        ("covered", None, 21),
        ("forced", "too-small", 4),
    ]
    assert "counts candidates" in run.err
    assert "Ultralytics 8.4.128 or later" in cli(*command, terminal=True).out
    assert "by its predictions" in cli(*command, "-o", "labels.npy").err


def test_a_detector_without_decoding_has_no_targets(cli):
    result = cli("match", *ROW, *BOXES, "--set", "decoding=", "--json").json
    assert (result["positives"], result["targets"]) == (1, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no box"),
        (["--box", "1,2,3"], "X1,Y1,X2,Y2"),
        (["--box", "5,5,1,9"], "x2 above x1"),
        ([*BOXES, "-o", "labels.csv"], ".npy"),
        ([*BOXES, "-o", "-", "--json"], "without --json"),
        ([*BOXES, "-p", "yolox", "-o", "labels.npy"], "no labels"),
        (["--box-file", "boxes.npy", "-o", "boxes.npy"], "replace an input"),
    ],
)
def test_mistakes_name_the_remedy_and_write_nothing(cli, tmp_path, arguments, message):
    np.save("boxes.npy", [[0, 0, 16, 16]])
    run = cli("match", *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert [file.name for file in tmp_path.iterdir()] == ["boxes.npy"]
