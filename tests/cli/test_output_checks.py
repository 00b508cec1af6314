import json
import os
import sys
from pathlib import Path

import pytest
from PIL import Image

COVERAGE = "coverage -p ssd300 --split train"
RENDER = "render set/images/train/a.png --side 400 -p ssd --dataset"
TABLE = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,640,480,=猫%b,10,10,50,50\n"
CROP = "crop set/images/train/a.png -n 1 --dataset"


@pytest.fixture(autouse=True)
def yolo_folder(cli):
    for split, name in [("train", "a"), ("train", "b"), ("val", "c")]:
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 64)).save(f"set/images/{split}/{name}.png")
        Path(f"set/labels/{split}/{name}.txt").write_text("0 0.5 0.5 0.4 0.4\n")
    Path("set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]\n")
    Path("set/README.md").write_text("Checked with anchorcli.")
    Path("set/index.html").write_text("<p>Cats</p>")
    Path("set/settings.toml").write_text("version = 1")
    Path("found").mkdir()
    Path("found/a.txt").write_text("0 0.5 0.5 0.4 0.4 0.9\n")


@pytest.mark.parametrize(
    "command",
    [
        f"{COVERAGE} set --per-box set/labels/train/a.txt",
        f"{COVERAGE} set --per-box set/labels/val/c.txt",
        f"{COVERAGE} set --report set/README.md",
        f"{COVERAGE} set --report set/index.html",
        f"{COVERAGE} set --predictions found --per-box found/a.txt",
        "fit set -p yolov5 -o set/settings.toml",
        f"{COVERAGE} set/data.yaml --per-box set/labels/val/c.txt",
        f"{COVERAGE} set/data.yaml --plot set/images/train/b.png",
        f"{COVERAGE} set/labels --images set/images --plot set/images/val/c.png",
        f"{RENDER} set -o set/images/val/c.png",
        f"{CROP} set/data.yaml -o set/images/train/b.png",
    ],
)
def test_no_file_of_the_dataset_is_replaced(cli, command):
    target = Path(command.split()[-1])
    before, run = target.read_bytes(), cli(*command.split())
    assert run.code == 2
    assert "would replace" in run.err
    assert target.read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows lets only administrators make links")
def test_a_link_into_the_dataset_is_not_followed(cli):
    Path("link.png").symlink_to("set/images/val/c.png")
    assert "would replace" in cli(*COVERAGE.split(), "set", "--plot", "link.png").err


@pytest.mark.parametrize(
    "command", [f"{COVERAGE} set --per-box boxes.txt", f"{RENDER} set -o a.png", f"{CROP} ."]
)
def test_a_command_can_be_run_again(cli, command):
    assert [cli(*command.split()).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "command",
    [
        f"{COVERAGE} set --per-box set/out.json --plot set/out.jpg",
        f"{COVERAGE} set --per-box set/out.txt",
        "coverage table -p ssd --per-box table/out.csv",
        "fit set -p yolov5 -o set/out.toml",
        f"{COVERAGE} set --report set/out.md --plot set/out.pdf",
        f"{COVERAGE} set --report set/out.html --plot set/out.svg",
        f"{RENDER} set -o set/out.svg",
        f"{RENDER} set -o set/out.webp",
        f"{CROP} set -o set/out.png",
    ],
)
def test_our_outputs_in_a_datasets_folder_change_nothing(cli, command):
    Path("table").mkdir()
    Path("table/boxes.csv").write_text(TABLE, "utf-8")
    first, second = (cli(*command.split(), "--json") for _ in range(2))
    assert (first.code, second.code, second.out) == (0, 0, first.out)


@pytest.mark.parametrize(
    "command",
    [
        "fit set -p yolov5 -o model.yaml",
        "config -o model.CFG",
        "recover anchors.npy -o model.json",
        "export --to csv -o model.py",
        f"{COVERAGE} set --per-box model.xlsx",
        "loss -p ssd --box-file boxes.csv --per-anchor model.npy",
    ],
)
def test_an_ending_that_names_another_format_is_refused(cli, command):
    target = Path(command.split()[-1])
    target.write_text("mine")
    run = cli(*command.split())
    assert (run.code, target.read_text()) == (2, "mine")
    assert "End the name with" in run.err


def test_per_box_json_has_the_exact_names(cli):
    Path("boxes.csv").write_text(TABLE, "utf-8")
    cli("coverage", "boxes.csv", "-p", "ssd", "-p", "yolov5", "--per-box", "out.json")
    rows = json.loads(Path("out.json").read_text("utf-8"))
    assert [(row["detector"], row["class"], row["x2"]) for row in rows] == [
        ("ssd", "=猫%b", 50),
        ("yolov5", "=猫%b", 50),
    ]


def test_a_piped_dataset_is_not_replaced(cli):
    Path("boxes.csv").write_text(TABLE, "utf-8")
    run = cli("coverage", "-", "-p", "ssd", "--per-box", "boxes.csv", stdin=TABLE.encode())
    assert (run.code, Path("boxes.csv").read_text("utf-8")) == (2, TABLE)


@pytest.mark.skipif(sys.platform != "linux", reason="file names are always Unicode elsewhere")
def test_json_holds_a_file_name_that_is_not_utf8(cli):
    name = os.fsdecode(b"caf\xe9.toml")
    cli("config", "-p", "ssd", "-o", name)
    run = cli("coverage", "set", "-c", name, "--json", "--per-box", "out.json")
    assert run.json["detector"] == json.loads(Path("out.json").read_text())[0]["detector"] == name


def test_rendering_a_dataset_needs_a_detector(cli):
    run = cli("render", "set/images/train/a.png", "--dataset", "set")
    assert (run.code, "Pass -p NAME" in run.err) == (2, True)
