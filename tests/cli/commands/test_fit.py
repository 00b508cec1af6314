import tomllib
from pathlib import Path

import pytest
from PIL import Image

from tests.analysis.fitting.boxes import about, shorten_search

YOLO = ("fit", "boxes.csv", "-p", "yolov5")


def write(path, dataset):
    rows = (
        f"{dataset.names[image]},640,640,thing,{','.join(map(str, box))}\n"
        for image, box in zip(dataset.image, dataset.boxes, strict=True)
    )
    Path(path).write_text("filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows))


@pytest.fixture(autouse=True)
def _boxes(cli, monkeypatch):
    shorten_search(monkeypatch)
    write("boxes.csv", about([(60, 8), (200, 14)], 500))


def test_json_describes_the_file_that_is_written(cli):
    write("test.csv", about([(60, 8), (200, 14)], 150, seed=1))
    run = cli("fit", "boxes.csv", "-p", "retinanet", "--test", "test.csv", "-o", "f.toml", "--json")
    data = run.json
    assert (run.code, data["recommendation"], data["held_out_images"]) == (0, "change", 30)
    assert data["anchors"] == tomllib.loads(Path("f.toml").read_text())["anchors"]
    for key, detector in (("before", ("-p", "retinanet")), ("after", ("-c", "f.toml"))):
        covered = cli("coverage", "test.csv", *detector, "--json").json
        for figure in ("evaluated", "covered", "positives", "mean_best_iou"):
            assert data[key][figure] == pytest.approx(covered[figure])
    assert "retraining" in run.err


def test_a_pipe_gets_one_table_and_the_lines_beside_it(cli):
    run = cli(*YOLO)
    assert [row["anchors"] for row in run.rows] == ["before", "after", "refitted"]
    assert float(run.rows[1]["fitness"]) > float(run.rows[0]["fitness"])
    assert run.rows[0].keys() == cli("fit", "boxes.csv", "-p", "ssd").rows[0].keys()
    assert run.err.endswith(cli(*YOLO, "--lines").out)


def test_a_terminal_gets_figures_advice_and_lines(cli):
    run = cli(*YOLO, "--per-cell", 2, terminal=True)
    for words in (
        "20 held-out",
        "positives per box",
        "change",
        "to 2 anchors per cell",
        "retraining",
    ):
        assert words in run.out
    assert cli(*YOLO, "--per-cell", 2, "--lines").out in run.out
    assert "Recommendation: change." in run.out.splitlines()[-8:]
    assert max(map(len, run.out.splitlines())) <= 80


def test_a_fit_that_is_worse_says_so_and_offers_no_lines(cli):
    write("boxes.csv", about([(20, 20), (60, 30), (40, 90), (200, 200)], 500))
    fewer = ("fit", "boxes.csv", "-p", "torchvision-retinanet", "--per-cell", 1)
    for run in (cli(*fewer), cli(*fewer, terminal=True)):
        assert "worse than the current" in run.out + run.err
        assert "AnchorGenerator" not in run.out + run.err
    assert "AnchorGenerator" in cli(*fewer, "--lines").out
    data = cli(*fewer, "--json").json
    assert (data["recommendation"], data["worse"]) == ("keep", True)
    assert "AnchorGenerator" in data["config"]["text"]
    assert data["harms"][0]["after"]["positives"] < data["harms"][0]["before"]["positives"]


def test_json_has_coverages_figures_by_size_and_class(cli):
    data = cli(*YOLO, "-o", "f.toml", "--json").json
    for key, detector in (("before", ("-p", "yolov5")), ("after", ("-c", "f.toml"))):
        covered = cli("coverage", "boxes.csv", *detector, "--json").json
        assert data["by_class"]["thing"][key]["positives"] == covered["positives"]
        assert sum(size[key]["covered"] for size in data["by_size"].values()) == covered["covered"]


def test_the_advice_names_each_levels_count(cli):
    run = cli("fit", "boxes.csv", "-p", "tf-ssd-mobilenet", "--per-cell", 4)
    assert "to 3, 4, 4, 4, 4, 4 anchors per cell" in run.err


@pytest.mark.parametrize("picture", ["0-0.jpg", "1-0.jpg"])
def test_the_plot_spares_the_pictures_of_both_datasets(cli, picture):
    write("test.csv", about([(60, 8)], 5, seed=1))
    Path(picture).write_text("kept")
    run = cli(*YOLO, "--test", "test.csv", "--plot", picture)
    assert (run.code, Path(picture).read_text()) == (2, "kept")
    assert "part of the input" in run.err


def test_lines_make_a_config(cli):
    Path("model.yaml").write_text(cli(*YOLO, "--lines", "-o", "f.toml").out)
    ours, theirs = (cli("base-anchors", "-c", name).out for name in ("f.toml", "model.yaml"))
    assert ours == theirs != cli("base-anchors", "-p", "yolov5").out


def test_a_detector_on_standard_output_is_alone_there(cli):
    assert tomllib.loads(cli(*YOLO, "-o", "-").out)["framework"] == "yolov5"


def test_one_box(cli):
    write("boxes.csv", about([(60, 8)], 1))
    run = cli(*YOLO, "--plot", "fit.png", terminal=True)
    assert run.code == 0
    assert "too-little-data" in run.out
    assert "none can be held" in run.out


def test_the_plot_has_a_panel_for_each_set_of_anchors(cli):
    cli(*YOLO, "--plot", "both.png")
    run = cli(*YOLO, "--set", 'anchors={kind="points",per_cell=3}', "--plot", "one.png", "--json")
    assert run.json["before"] is None
    with Image.open("both.png") as both, Image.open("one.png") as one:
        assert both.width > 1.8 * one.width


def test_splits_of_one_dataset(cli):
    for split, count in (("train", 3), ("val", 2)):
        Path("set/labels", split).mkdir(parents=True)
        for k in range(count):
            Path("set/labels", split, f"{k}.txt").write_text("0 0.5 0.5 0.2 0.1\n")
    Path("set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [a]\n")
    options = ("--image-shape", 640, "--split", "train", "--test-split", "val", "--json")
    assert cli("fit", "set", "-p", "yolov5", *options).json["held_out_images"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "boxes.csv"), "no detector was named"),
        (("fit", "missing.csv", "-p", "yolov8"), "no sizes to fit"),
        ((*YOLO, "-o", "boxes.csv"), "would replace an input"),
        ((*YOLO, "--plot", "fit.txt"), "format"),
        ((*YOLO, "-o", "-", "--json"), "same place"),
        ((*YOLO, "--lines", "--json"), "Pass one"),
        ((*YOLO, "--test-split", "val"), "--split train"),
        ((*YOLO, "--test", "missing.csv", "-o", "f.toml"), "missing.csv"),
    ],
)
def test_mistakes_write_nothing(cli, arguments, message):
    run = cli(*arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert [path.name for path in Path().iterdir()] == ["boxes.csv"]


@pytest.mark.parametrize(("count", "title"), [(8, "By class"), (9, "The classes that gain least")])
def test_the_screen_has_at_most_eight_classes(cli, count, title):
    rows = [f"{k}.jpg,640,640,kind{k % count},9,9,69,{20 + k % 7}" for k in range(45)]
    Path("a.csv").write_text("\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", *rows]))
    lines = cli("fit", "a.csv", "-p", "yolov5", terminal=True).out.splitlines()
    assert title in lines
    assert sum(line.startswith("kind") for line in lines) == 8
