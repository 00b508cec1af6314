import csv
import os
from math import log
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

LOSS = ("loss", "deltas.npy", "logits.npy", "--box-file", "boxes.csv", "-p", "ssd300")
# At this threshold, the box's only positive is the anchor that it equals: 8728, on level 8.
EXACT = ("--set", "matching.positive=1", "--set", "matching.negative=1")


@pytest.fixture(autouse=True)
def batch(cli):
    Path("boxes.csv").write_text("image,class,x1,y1,x2,y2\n1,2,18,18,282,282\n")
    deltas, logits = np.zeros((2, 8732, 4), np.float16), np.zeros((2, 8732, 3), np.float16)
    deltas[1, 8728, 0], logits[1, [5, 6000, 8000], 0] = 2, -100
    np.save("deltas.npy", deltas)
    np.save("logits.npy", logits)
    Image.new("RGB", (64, 48)).save("photo.png")


def test_json_has_the_losses_and_their_levels(cli):
    data = cli(*LOSS, *EXACT, "--alpha", "1/2", "--json").json
    confidence = log(3) + 3 * (100 + log(2))
    assert (data["positives"], data["hard_negatives"], data["negatives"]) == (1, 3, 17463)
    assert (data["location"], data["confidence"]) == pytest.approx((1.5, confidence))
    assert data["total"] == pytest.approx(confidence + 0.75)
    assert data["without_mining"] == pytest.approx(data["total"] + 17460 * log(3))
    assert [level["hard_negatives"] for level in data["levels"]] == [1, 1, 1, 0, 0, 0]


def test_a_pipe_gets_the_levels_and_their_sum(cli):
    rows = cli(*LOSS, *EXACT, "--negative-ratio", 2).rows
    assert [row["level"] for row in rows] == [*"345678", "all"]
    assert (rows[-1]["hard_negatives"], rows[-1]["location"]) == ("2", "1.5")


def test_a_terminal_gets_the_formula_and_the_balance(cli):
    out = cli(*LOSS, *EXACT, terminal=True).out
    assert "confidence 303.178 + 1 x location 1.500 = 304.678" in out
    assert "17,463.0 negatives per positive, and mining keeps 3." in out


def test_without_tensors_the_network_is_untrained(cli):
    run = cli("loss", *LOSS[3:], "--classes", 20, "--json")
    assert run.json["confidence"] == pytest.approx(4 * log(21))
    assert "all-zero outputs, for 20 classes" in run.err


def test_a_file_without_boxes_gives_zero(cli):
    Path("boxes.csv").write_text("image,class,x1,y1,x2,y2\n")
    run = cli(*LOSS, "--image", "photo.png", "--per-anchor", "rows.csv", terminal=True)
    assert (run.code, cli(*LOSS, "--json").json["total"]) == (0, 0)
    assert "no positives" in run.err


def test_per_anchor_lists_what_counts(cli):
    rows = list(csv.DictReader(cli(*LOSS, *EXACT, "--per-anchor", "-").out.splitlines()))
    assert [(row["anchor"], row["level"], row["kind"], row["location"]) for row in rows] == [
        ("8728", "8", "positive", "1.5"),
        ("5", "3", "hard-negative", ""),
        ("6000", "4", "hard-negative", ""),
        ("8000", "5", "hard-negative", ""),
    ]
    assert float(rows[1]["confidence"]) == pytest.approx(100 + log(2))


def test_image_draws_into_the_current_folder(cli):
    assert (
        cli(*LOSS, "--image", "photo.png", "--index", 1, "--json").json["path"] == "photo.loss.png"
    )
    with Image.open("photo.loss.png") as figure:
        assert figure.width > figure.height > 400


def test_another_row_count_is_explained(cli):
    np.save("deltas.npy", np.zeros((2, 15194, 4)))
    run = cli(*LOSS[:-1], "ssd")
    assert "(2, 15194, 4) float64, where (images, 8732, 4)" in run.err
    assert "400x400" in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (LOSS[:-2], "no detector was named"),
        ((*LOSS[:-1], "yolov5"), "needs softmax"),
        (LOSS[:2] + LOSS[3:], "only one tensor"),
        (("loss", "boxes.csv", *LOSS[2:]), "boxes.csv: it is not a whole NPY"),
        ((*LOSS, "--alpha", "nan"), "--alpha"),
        ((*LOSS, "-o", "out.png"), "Add --image"),
        ((*LOSS, "--image", "photo.png", "-o", "photo.png"), "replace an input"),
        ((*LOSS, "--image", "photo.png", "--index", 2, "--per-anchor", "a.csv"), "no image 2"),
        ((*LOSS, "--per-anchor", "boxes.csv"), "replace an input"),
        ((*LOSS, "--per-anchor", "-", "--json"), "same place"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(cli, arguments, message):
    before = sorted(os.listdir())
    run = cli(*arguments)
    assert (run.code, run.out, sorted(os.listdir())) == (2, "", before)
    assert message in run.err


def test_box_stands_for_a_row_of_class_1(cli):
    Path("one.csv").write_text("image,class,x1,y1,x2,y2\n0,1,40,40,120,100\n")
    command = ("loss", "-p", "ssd300", "--json")
    assert (
        cli(*command, "--box", "40,40,120,100").json == cli(*command, "--box-file", "one.csv").json
    )
    assert "--box-file" in cli(*command).err
