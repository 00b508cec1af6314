import io
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from anchorcli.drawing import style

QUICK = ("--level", 4, "--side", 400)


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "in").mkdir()
    Image.new("RGB", (160, 120), "gray").save(tmp_path / "in/写真.jpg")
    Image.new("RGB", (33, 32)).save(tmp_path / "in/tiny.png")
    Image.new("RGB", (3, 3)).save(tmp_path / "in/speck.png")
    (tmp_path / "in/cut.jpg").write_bytes((tmp_path / "in/写真.jpg").read_bytes()[:-99])
    (tmp_path / "in/labels.csv").write_text(
        "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "写真.jpg,160,120,猫,20,20,84,84\n"
        "other.jpg,160,120,$x$,100,50,104,54\n",
        "utf-8",
    )


def has(path, color):
    return (np.array(Image.open(path)) == ImageColor.getrgb(color)).all(-1).any()


def test_the_default_output_is_named_after_the_picture(cli):
    assert cli("render", "in/写真.jpg", *QUICK) == (0, "写真.anchors.png\n", "")
    assert Image.open("写真.anchors.png").format == "PNG"


def test_several_pictures_get_their_default_names_in_the_folder(cli):
    os.mkdir("out")
    run = cli("render", "in/写真.jpg", "in/tiny.png", *QUICK, "-o", "out")
    assert run.out.split() == ["out/写真.anchors.png", "out/tiny.anchors.png"]
    assert sorted(os.listdir("out")) == ["tiny.anchors.png", "写真.anchors.png"]
    figures = cli("render", "in/写真.jpg", "in/tiny.png", *QUICK, "--json").json["figures"]
    assert [(each["path"], each["image_shape"]) for each in figures] == [
        ("写真.anchors.png", [120, 160]),
        ("tiny.anchors.png", [32, 33]),
    ]


def test_the_note_on_rounding_is_left_to_the_commands_that_count(cli):
    assert "stride-2" in cli("count", "--shape", "100x100").err
    assert cli("render", "--shape", "100x100", *QUICK).err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    "command",
    [
        *(f"render -l 4 --side 400 -o a.{end}" for end in ("png", "jpg", "webp", "svg", "html")),
        *(f"coverage in/labels.csv -p ssd --plot a.{end}" for end in ("pdf", "svg", "jpg")),
    ],
)
def test_a_full_disk_is_reported_in_words(cli, command):
    name = command.split()[-1]
    os.symlink("/dev/full", name)
    run = cli(*command.split())
    assert run.code == 2
    assert f"{name}: cannot write it: No space left" in run.err


def test_without_a_picture_a_blank_is_drawn(cli):
    assert cli("render", "--shape", "96x128", *QUICK, "--json").json == {
        "path": "anchors.png",
        "show": "cells",
        "shape": [96, 128],
        "image_shape": [96, 128],
        "levels": [4],
        "cells": [[4, 3, 4]],
    }


def test_the_tensor_is_what_the_resize_makes(cli):
    result = cli("render", "in/写真.jpg", "-p", "torchvision-retinanet", *QUICK, "--json").json
    assert (result["image_shape"], result["shape"]) == ([120, 160], [800, 1088])


def test_a_small_picture_skips_its_empty_levels(cli):
    run = cli("render", "in/tiny.png", "--side", 800, "--json")
    assert run.json["levels"] == [3, 4, 5, 6]
    assert "no cell on level 7" in run.err


def test_a_dataset_gives_only_this_pictures_objects(cli):
    assert (
        cli("render", "in/写真.jpg", "--dataset", "in/labels.csv", "-p", "ssd", "-o", "a.png").code
        == 0
    )
    assert has("a.png", style.STATUS["covered"])
    assert not has("a.png", style.STATUS["unmatched"])


def test_points_have_centers_in_place_of_matches(cli):
    run = cli("render", "in/写真.jpg", "-p", "yolov8", "--box", "9,9,50,50", *QUICK, "-o", "a.png")
    assert "counts candidates" in run.err
    assert has("a.png", style.STATUS["covered"])


def test_a_picture_goes_through_pipes(tmp_path):
    command = [sys.executable, "-m", "anchorcli", "render", "-", "-o", "-", *map(str, QUICK)]
    done = subprocess.run(
        command, input=(tmp_path / "in/tiny.png").read_bytes(), capture_output=True
    )
    assert Image.open(io.BytesIO(done.stdout)).format == "PNG"
    assert done.stdout.endswith(b"IEND\xaeB`\x82")


@pytest.mark.parametrize(
    ("arguments", "cause", "remedy"),
    [
        ("missing.jpg", "No such file", "Check the path"),
        ("in", "cannot read it", "Check the path"),
        ("in/labels.csv", "not an image", "JPEG, PNG"),
        ("in/cut.jpg", "cut short", "whole"),
        ("in/speck.png", "without a cell", "--shape 640x832"),
        ("in/tiny.png -l 7", "no cell on level 7", "lower level"),
        ("in/tiny.png -l 9", "no level 9", "3, 4, 5, 6, 7"),
        ("in/tiny.png --shape 32", "without a cell", "64x64"),
        ("in/tiny.png -o in/tiny.png", "replace an input", "another name"),
        ("-o a.pdf", "format", ".png, .jpg, .webp, .svg or .html"),
        ("--show base -o a.html", "a page shows", "--show cells"),
        ("--samples 6", "cannot be 6", "from 1 to 5"),
        ("--samples 0", "cannot be 0", "from 1 to 5"),
        ("--samples 2 --at 1,1", "picks the cells", "one or the other"),
        ("--samples 2 --show centers", "does not apply", "--show cells"),
        ("in/tiny.png in/写真.jpg -o a.png", "need a folder", "Create it"),
        ("in/tiny.png tiny.jpg", "both be drawn to tiny.anchors.png", "one at a time"),
        ("in/tiny.png in/写真.jpg --at 99,1", "tiny.png: the point", "X from 0 to 33"),
        ("-o nowhere/a.png", "no folder", "Create it"),
        ("-o - --json", "standard output", "without --json"),
        ("in/tiny.png --at 34,1", "outside the image", "X from 0 to 33"),
        ("--cell 5,0 -l 7", "no cell 5,0", "row from 0 to 4"),
        ("--cell 0.5,0", "no cell 0.5,0", "row from 0 to 79"),
        ("--show base --at 1,1", "does not apply", "--show cells"),
        ("--show base -p yolov8", "points", "--show centers"),
        ("--show matches", "needs objects", "--dataset"),
        ("--show all --box 1,1,9,9", "no objects", "--show matches"),
        ("--box 9,9,1,1", "not a box", "x2 above x1"),
        ("-p ssd --dataset in/labels.csv", "file name", "--box"),
        ("--split val", "only to a dataset", "--dataset"),
        ("--side 99999", "out of range", "400 to 10000"),
        ("--side 400", "too small for 5 panels", "--level"),
    ],
)
def test_a_mistake_names_its_remedy_and_writes_nothing(cli, arguments, cause, remedy):
    run = cli("render", *arguments.split())
    first, second = run.err.splitlines()[-2:]
    assert (run.code, run.out, os.listdir()) == (2, "", ["in"])
    assert cause in first
    assert remedy in second


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("render --box 0.1,0.1,0.5,0.5 --side 400", "not fractions"),
        ("crop --box 0.1,0.1,0.5,0.5 -n 1", "not fractions"),
        ("render --box 900,0,990,90 -p mmdet-retinanet --shape 64 --side 400", "turn positive"),
    ],
)
def test_boxes_that_look_wrong_get_a_note(cli, arguments, words):
    assert words in cli(*arguments.split(), "in/tiny.png").err
