import csv
import json
import runpy
import shlex
from pathlib import Path

import pytest
from PIL import Image

from anchorcli.training.draws import Loader

SQUARES = ["-p", "retinanet", "--strides", 16, "--sizes", 16, "--scales", 1, "--ratios", 1]
AWKWARD = "=[/bold]$x$\x1b[2J猫"


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """The augmented view's precision is tested with its sampler, and takes time here."""
    monkeypatch.setattr(Loader, "repeats", lambda self, images: 2)


@pytest.fixture
def small(cli):
    """Two boxes that are anchors of `SQUARES`, and one that is too small."""
    boxes = [(1, [0, 0, 16, 16]), (1, [32, 16, 16, 16]), (2, [20, 20, 4, 4])]
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 64, "width": 64}],
        "annotations": [{"image_id": 1, "category_id": c, "bbox": box} for c, box in boxes],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": AWKWARD}],
    }
    Path("small.json").write_text(json.dumps(coco))
    return "small.json"


@pytest.fixture
def drones(cli):
    runpy.run_path(str(Path(__file__).parents[3] / "docs/samples/make_drones.py"))
    return "drones.json"


def test_json_has_the_counts_and_the_breakdowns(cli, small):
    result = cli("coverage", small, *SQUARES, "--json").json
    keys = ("evaluated", "covered", "forced", "unmatched", "positives", "mean_best_iou")
    assert [result[key] for key in keys] == [3, 2, 0, 1, 2, (2 + 1 / 16) / 3]
    assert result["reasons"]["too-small"] == sum(result["reasons"].values()) == 1
    assert {c["class"]: c["covered"] for c in result["by_class"]} == {"car": 2, AWKWARD: 0}
    assert [(s["size"], s["evaluated"]) for s in result["by_size"]] == [
        ("under 8", 1),
        ("16-32", 2),
    ]
    assert result["by_level"] == [{"level": 4, "stride": 16, "positives": 2, "boxes": 2}]


def test_a_pipe_gets_the_same_columns_whatever_is_asked(cli, small):
    plain = cli("coverage", small, *SQUARES).rows
    full = cli("coverage", small, "-p", "ssd", "-p", "yolox", "--what-if").rows
    assert list(plain[0]) == list(full[0])
    assert [row["covered"] for row in plain if row["group"] == "all"] == ["2"]
    assert {"all", "size", "class", "level", "what-if"} <= {r["group"] for r in full}


def test_per_box_rows_and_awkward_names(cli, small):
    run = cli("coverage", small, *SQUARES, "--per-box", "boxes.csv", terminal=True)
    with open("boxes.csv", encoding="utf-8") as file:
        _, second, third = csv.DictReader(file)
    assert [second[key] for key in ("image", "x2", "best_anchor", "status", "reason")] == [
        "a.jpg",
        "48.0",
        "6",
        "covered",
        "",
    ]
    assert (third["class"], third["reason"]) == ("'=[/bold]$x$\\x1b[2J猫", "too-small")
    assert "=[/bold]$x$" in run.out
    assert "\x1b" not in run.out


def test_per_box_on_standard_output_stands_alone(cli, small):
    lines = cli("coverage", small, *SQUARES, "--per-box", "-").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["detector", *["retinanet"] * 3]


def test_a_comparison_is_one_compact_chart(cli, small):
    cli("coverage", small, "-p", "ssd300", "--plot", "one.png")
    cli("coverage", small, "-p", "ssd300", "-p", "yolov8", "--plot", "two.png")
    with Image.open("one.png") as one, Image.open("two.png") as two:
        assert two.height < one.height
        assert (0, 158, 115) in {color for _, color in one.convert("RGB").getcolors(1 << 20)}


@pytest.mark.parametrize(("least", "code"), [("2/3", 0), ("0.67", 1)])
def test_fail_under(cli, small, least, code):
    run = cli("coverage", small, *SQUARES, "--fail-under", least, "--json")
    assert (run.code, run.json["covered"], "covers 2 of 3" in run.err) == (code, 2, bool(code))


def test_fail_under_tests_training_and_inference_and_counts_dropped_boxes(cli, small):
    def shortfall(*options):
        run = cli("coverage", small, *options)
        return run.code, [
            line.split(" 3 ")[1][:12] for line in run.err.splitlines() if "less than" in line
        ]

    assert shortfall("-p", "yolov8", "--fail-under", 1) == (0, [])
    assert shortfall("-p", "yolov8", "--set", "training.min_side=40", "--fail-under", 1) == (
        1,
        ["in training,"],
    )
    sized = ["--set", 'training.resize={kind="none"}', "--set", 'resize={kind="stretch"}']
    assert shortfall(*SQUARES, *sized, "--fail-under", 0.5) == (1, ["at inference"])


def test_json_has_the_three_views(cli, small):
    result = cli("coverage", small, "-p", "yolov3", "--json").json
    assert (result["pixels"], result["inference"]["pixels"]) == (448 * 448, 416 * 416)
    assert (result["augmented"]["draws"], result["augmented"]["evaluated"]) == (2, 6)
    assert cli("coverage", small, "-p", "mmdet-rpn", "--json").json["augmented"] is None


def test_shapes_and_tiles_are_columns_with_their_costs(cli, small):
    command = (
        "coverage",
        small,
        "-p",
        "yolov5",
        "--shape",
        64,
        "--shape",
        128,
        "--tile",
        "none",
        "--tile",
        32,
        "--overlap",
        0,
        "--set",
        "training={}",
    )
    columns = cli(*command, "--json").json["detectors"]
    assert [c["pixels"] // 64**2 for c in columns] == [1, 4, 4, 16]
    assert [c["median_size"] for c in columns] == [16, 32, 32, 64]
    assert [c["under_8_px"] for c in columns] == [1 / 3, 0, 0, 0]
    assert cli(*command).rows[-1]["detector"] == "yolov5 at 128 tiles 32"
    assert "anchors per image" in cli(*command, terminal=True).out


def test_several_detectors_equal_each_alone(cli, drones):
    names = ["ssd300", "yolov5", "yolov8"]
    options = [word for name in names for word in ("-p", name)]
    together = cli("coverage", drones, *options, "--json").json["detectors"]
    assert together == [cli("coverage", drones, "-p", name, "--json").json for name in names]
    out = cli("coverage", drones, *options, terminal=True).out
    assert out.split()[2:5] == ["ssd300", "yolov5", "yolov8"]
    assert "yolov8: the box holds a cell's center" in out


def test_names_too_long_for_the_screen_move_under_the_table(cli, small):
    names = ["torchvision-retinanet", "torchvision-fasterrcnn", "detectron2-retinanet"]
    out = cli("coverage", small, *(f"--preset={name}" for name in names), terminal=True).out
    assert out.split()[2:5] == ["(1)", "(2)", "(3)"]
    assert "(2) torchvision-fasterrcnn" in out


def test_an_unknown_matching_claims_no_coverage(cli, small):
    run = cli("coverage", small, "-p", "yolov8", "--set", "matching=", "--json")
    assert run.json["covered"] is None
    assert "not known" in run.err
    command = "coverage", small, "-p", "yolov8", "--set", "matching=", "--what-if"
    assert "covered" not in cli(*command, terminal=True).out


@pytest.mark.parametrize(
    "detector",
    [
        ["torchvision-retinanet"],
        ["ssd300"],
        ["yolov3"],
        ["detectron2-rpn"],
        ["efficientdet-d0", "--shape", 384],
    ],
)
def test_a_remedys_options_give_its_figures(cli, drones, detector):
    command = ("coverage", drones, "--json", "-p", *detector)
    remedies = [r for r in cli(*command, "--what-if").json["what_if"] if r["options"]]
    assert len(remedies) >= 4
    for remedy in remedies:
        kept = command[:5] if "--shape" in remedy["options"] else command
        applied = cli(*kept, *shlex.split(remedy["options"])).json
        for key in ("covered", "positives", "anchors"):
            assert applied[key] == remedy[key]


def test_the_least_useful_sentences_give_way_to_keep_one_page(cli, drones):
    command = "coverage", drones, "-p", "efficientdet-d0"
    assert "Positives by level" in cli(*command, "--set", "training={}", terminal=True).out
    crowded = cli(*command, "--tile", 96, "--set", "training.min_side=30", terminal=True).out
    assert "The loader drops" in crowded
    assert len(crowded.splitlines()) <= 28


def test_visdrone_fits_one_screen_and_ranks_the_remedies(cli, shared):
    command = ("coverage", shared / "data/datasets/visdrone-50", "-p", "torchvision-retinanet")
    for extra, advice in [([], "--what-if"), (["--what-if"], "What helps most: larger input")]:
        out = cli(*command, *extra, terminal=True).out
        assert len(out.splitlines()) <= 28
        assert "too-small" in out
        assert advice in out
    result = cli(*command, "--what-if", "--json").json
    remedies = {remedy["remedy"]: remedy for remedy in result["what_if"]}
    for name, cost in [("smaller sizes", 1), ("finer level", 4), ("larger input", 4)]:
        assert remedies[name]["covered"] > 1.5 * result["covered"]
        assert round(remedies[name]["cost"]) == cost


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Pass -p NAME"),
        (["-p", "ssd300", "--shape", 640], "only 300x300"),
        (["-p", "ssd300", "--set", "resize="], "resize is not known"),
        (["-p", "yolov5", "--set", 'anchors={kind="points",per_cell=3}'], "--anchors"),
        (["-p", "ssd300", "--fail-under", 95], "from 0 to 1"),
        (["-p", "mediapipe-palm", "--fail-under", 0.9], "needs a matching rule"),
        (["-p", "ssd300", "--per-box", "small.json"], "replace an input"),
        (["-p", "ssd300", "--per-box", "-", "--json"], "same place"),
        (["-p", "ssd300", "--overlap", 0.1], "Add --tile"),
        (["-p", "ssd300", "--tile", 32, "--overlap", 1], "0 to under 1"),
        (["-p", "ssd300", "--plot", "chart.txt"], ".png"),
    ],
)
def test_mistakes_name_the_remedy_and_write_nothing(cli, small, tmp_path, arguments, message):
    run = cli("coverage", small, *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert [file.name for file in tmp_path.iterdir()] == [small]
