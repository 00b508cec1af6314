from pathlib import Path

import pytest
from PIL import Image

COVERAGE = "coverage -p ssd300 --split train"
RENDER = "render set/images/train/a.png --side 400 --dataset"
CROP = "crop set/images/train/a.png -n 1 --dataset"


@pytest.fixture(autouse=True)
def yolo_folder(cli):
    for split, name in [("train", "a"), ("train", "b"), ("val", "c")]:
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 64)).save(f"set/images/{split}/{name}.png")
        Path(f"set/labels/{split}/{name}.txt").write_text("0 0.5 0.5 0.4 0.4\n")
    Path("set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]\n")
    Path("link.png").symlink_to("set/images/val/c.png")


@pytest.mark.parametrize(
    "command",
    [
        f"{COVERAGE} set --per-box set/labels/train/a.txt",
        f"{COVERAGE} set --per-box set/labels/val/c.txt",
        f"{COVERAGE} set --per-box set/data.yaml",
        f"{COVERAGE} set --plot link.png",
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


@pytest.mark.parametrize(
    "command", [f"{COVERAGE} set --per-box boxes.txt", f"{RENDER} set -o a.png", f"{CROP} ."]
)
def test_a_command_can_be_run_again(cli, command):
    assert [cli(*command.split()).code for _ in range(2)] == [0, 0]
