import os
from pathlib import Path

import pytest
from PIL import Image

CROP = ("crop", "photo.png", "--dataset", "labels.csv")


@pytest.fixture(autouse=True)
def photo(cli):
    Image.new("RGB", (200, 100), "gray").save("photo.png")
    Path("labels.csv").write_text(
        "filename,class,xmin,ymin,xmax,ymax\n"
        "other.png,cow,1,1,9,9\nphoto.png,dog,20,10,120,90\nphoto.png,cat,150,50,160,60\n"
    )


def test_json_lists_the_crops_and_draws_nothing(cli):
    data = cli(*CROP, "-n", 200, "--shape", "50x400", "--json").json
    assert (data["shape"], data["image_shape"], len(data["crops"])) == ([50, 400], [100, 200], 200)
    whole = {c["flipped"]: c for c in data["crops"] if c["mode"] == "whole"}
    assert whole[False] == {
        "mode": "whole",
        "shape": [50, 400],
        "placed": [0, 0, 400, 50],
        "min_iou": None,
        "fallback": False,
        "window": [0, 0, 200, 100],
        "flipped": False,
        "boxes": [[40, 5, 240, 45], [300, 25, 320, 30]],
        "objects": [0, 1],
        "classes": ["dog", "cat"],
    }
    assert whole[True]["boxes"][0] == pytest.approx([160, 5, 360, 45])
    assert data["fallback_share"] == sum(crop["fallback"] for crop in data["crops"]) / 200
    assert sorted(os.listdir()) == ["labels.csv", "photo.png"]


def test_a_seed_repeats_the_table_and_the_sheet(cli):
    runs = [
        (cli(*CROP, "-n", 4, "--seed", seed).rows, Path("photo.crops.png").read_bytes())
        for seed in (1, 1, 2)
    ]
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[2][0]
    assert [row["crop"] for row in runs[0][0]] == [*"0123"]


def test_box_stands_in_for_a_dataset_and_the_fallbacks_are_counted(cli):
    run = cli("crop", "photo.png", "--box", "90,40,95,45", "-n", 8, "-o", "sheet.jpg")
    failed = sum(row["mode"] == "min-iou" for row in run.rows)
    assert f"{failed} of 8 crops ({failed / 8:.1%}) fell back" in run.err
    with Image.open("sheet.jpg") as sheet:
        assert sheet.format == "JPEG"


def test_every_object_falls_back_more_often(cli):
    one, every = (cli(*CROP, "-n", 300, "--json", *flag).json for flag in ((), ["--every-object"]))
    assert every["fallback_share"] > one["fallback_share"]


def test_the_picture_may_come_from_standard_input(cli):
    run = cli("crop", "-", "--box", "0,0,50,50", "-n", 1, stdin=Path("photo.png").read_bytes())
    assert (run.code, Path("crops.png").exists()) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (CROP[:2], "Pass --dataset"),
        ((*CROP, "--box", "0,0,5,5"), "one place"),
        ((*CROP, "-n", 0), "1 to 100,000"),
        ((*CROP, "-o", "photo.png"), "replace an input"),
        ((*CROP, "-o", "sheet.txt"), ".png"),
        ((*CROP, "-o", "-", "--json"), "without --json"),
        (("crop", "labels.csv", *CROP[2:]), "not an image"),
        ((*CROP[:2], "--box", "5,5,1,1"), "not a box"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(cli, arguments, message):
    run = cli(*arguments)
    assert (run.code, run.out, sorted(os.listdir())) == (2, "", ["labels.csv", "photo.png"])
    assert message in run.err


def test_a_preset_draws_its_own_training_inputs(cli):
    Image.new("RGB", (400, 300), "red").save("red.png")
    command = ("crop", "red.png", "--box", "100,100,200,200", "-n", 30)
    crops = cli(*command, "-p", "yolov5", "--json", "-o", "sheet.png").json["crops"]
    assert {(crop["mode"], tuple(crop["shape"])) for crop in crops} == {("mosaic", (640, 640))}
    assert 0 < sum(len(crop["boxes"]) for crop in crops) < 30
    assert "several sizes" in cli(*command, "-p", "yolov3", terminal=True).out
    assert "training is not known" in cli(*command, "-p", "retinanet").err
