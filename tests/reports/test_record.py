import json
import re
from pathlib import Path

import pytest
from PIL import Image

import anchorcli
from tests.reports.conftest import inline_texts

CONFIG = (
    "nc: 1\nanchors: [[10,13, 16,30, 33,23], [30,61, 62,45, 59,119], [116,90, 156,198, 373,326]]\n"
)


@pytest.fixture
def private(tmp_path):
    """A config, and a YOLO dataset with a flat box and a stray file, in a client's folder."""
    root = tmp_path / "Ada Lovelace" / "client-x"
    for split in ("train", "val"):
        (labels := root / "set/labels" / split).mkdir(parents=True)
        for k in range(3):
            (labels / f"{split}{k}.txt").write_text(
                "0 .5 .5 .2 .2\n0 .2 .2 .01 .01\n0 .5 .5 0 .1\n"
            )
    (labels / "todo.txt").write_text("label the rest\n")
    (root / "net.yaml").write_text(CONFIG)
    (root / "hyp.yaml").write_text("anchor_t: 3.0\nmosaic: 0.0\n")
    return root


def options(root):
    reading = "--split", "val", "--image-shape", "300x400"
    return root / "set", *reading, "-c", root / "net.yaml", "--hyp", root / "hyp.yaml", "--seed", 7


@pytest.mark.parametrize("command", ["coverage", "fit"])
def test_the_terminal_json_and_report_have_the_same_notes(cli, private, command):
    run = cli(command, *options(private), "--report", "r.md", "--json")
    notes = run.json["notes"]
    assert "skipped 3 boxes: 3 degenerate." in notes
    assert any(note.startswith("assumed ") for note in notes)
    assert all(f"note: {note}" in run.err.splitlines() for note in notes)
    report = Path("r.md").read_text("utf-8")
    listed = inline_texts(report.partition("### Notes")[2])
    assert len(listed) == len(notes)
    assert any("todo.txt" in note for note in listed)


@pytest.mark.parametrize(("command", "name"), [("coverage", "r.md"), ("fit", "r.html")])
def test_a_report_states_every_option_and_no_folder(cli, private, tmp_path, command, name):
    cli(command, *options(private), "--set", "grid.offset=0", "--shape", 320, "--report", name)
    text = Path(name).read_text("utf-8")
    detector = "net.yaml --set grid.offset=0 --hyp hyp.yaml --shape 320x320 --seed 7"
    assert detector in re.search("(<title>|## ).*", text)[0]
    assert (
        "set (YOLO, 3 images, 6 boxes, 1 class), read with --split val --image-shape 300x4" in text
    )
    assert not re.search(f"Lovelace|client-x|{tmp_path.name}", text)


def test_the_options_of_predictions_are_stated(cli, folder):
    boxes = json.loads((folder / "set.json").read_text())["annotations"]
    Path("p.json").write_text(json.dumps([{**box, "score": 0.9} for box in boxes]))
    given = "--predictions", Path("p.json").resolve(), "--min-score", 0.25
    out = cli("coverage", folder, "-p", "ssd300", *given, "--report", "-").out
    assert "Detector: ssd300 --predictions p.json --min-score 0.25" in inline_texts(out)


def test_a_report_from_python_states_the_same(private, tmp_path):
    dataset = anchorcli.read_dataset(private / "set", split="val", image_shape=(300, 400))
    detector = anchorcli.load("torchvision-fasterrcnn", scales=[1, 1.5])
    anchorcli.write_report(anchorcli.coverage(detector, dataset, tile=200), tmp_path / "r.md")
    title, *texts = inline_texts((tmp_path / "r.md").read_text("utf-8"))
    assert re.fullmatch(
        r"Anchor coverage of set with torchvision-fasterrcnn "
        r"--set .?anchors.scales=\[1,1.5\].? --tile 200x200 --overlap 0.2",
        title,
    )
    assert any(text.endswith("read with --split val --image-shape 300x400") for text in texts)
    assert "skipped 3 boxes: 3 degenerate." in texts


def test_a_config_from_python_brings_its_notes(private, result, tmp_path):
    source = anchorcli.read_config(private / "net.yaml")
    covered = anchorcli.coverage(source.detector(), result.dataset)
    anchorcli.write_report(covered, tmp_path / "r.md", original=source)
    title, *texts = inline_texts((tmp_path / "r.md").read_text("utf-8"))
    assert title == "Anchor coverage of set.json with net.yaml"
    assert f"assumed {source.assumed[0]}" in texts


def test_a_comparison_and_its_charts_have_no_folder(cli, private, folder):
    (other := private.parent / "net.yaml").write_text(CONFIG.replace("10,13", "5,6"))
    configs = "-c", private / "net.yaml", "-c", other
    cli("coverage", folder, *configs, "--report", "r.html", "--plot", "p.svg")
    for text in (Path(name).read_text("utf-8") for name in ("r.html", "p.svg")):
        assert "net.yaml (2)" in text
        assert not re.search("Lovelace|client-x", text)


def test_a_gallery_names_the_file_and_not_the_labeling_tools_folders(cli):
    Path("photos").mkdir()
    Image.new("RGB", (200, 200)).save("photos/q.jpg")
    box = {"x": 5, "y": 5, "width": 2, "height": 2, "rectanglelabels": ["dot"]}
    shape = {"original_width": 200, "original_height": 200}
    results = [{"type": "rectanglelabels", "value": box, **shape}]
    image = "/data/local-files/?d=Users/ada/acme/photos/q.jpg"
    tasks = [{"id": 1, "data": {"image": image}, "annotations": [{"result": results}]}]
    Path("tasks.json").write_text(json.dumps(tasks))
    cli("coverage", "tasks.json", "-p", "ssd300", "--images", "photos", "--report", "r.html")
    text = Path("r.html").read_text("utf-8")
    assert ">q.jpg<" in text
    assert "acme/" not in text
