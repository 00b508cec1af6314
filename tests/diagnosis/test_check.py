from pathlib import Path

import pytest

from anchorcli.detector.file import to_toml
from anchorcli.detector.presets import preset_names
from anchorcli.diagnosis.check import check
from anchorcli.loading import load, read_config

SAMPLES = Path(__file__).parents[2] / "docs/samples"
YOLO_GROUPS = ["10,13 16,30", "30,61 62,45", "116,90 156,198"]


def yolo(*order):
    return {"anchors": ";".join(YOLO_GROUPS[k] for k in order)}


@pytest.mark.parametrize("name", preset_names())
def test_no_preset_has_an_error(name):
    assert check(load(name)).errors == 0


@pytest.mark.parametrize(
    ("preset", "overrides", "shape", "rule", "severity", "words"),
    [
        ("yolov5", yolo(2, 1, 0), None, "reversed-order", "error", "stride 32 only 17 px"),
        ("yolov3", yolo(0, 1, 2), None, "reversed-order", "error", "stride 32 only 17 px"),
        ("yolov5", yolo(1, 0, 2), None, "reversed-order", "warning", "stride 16 only 17 px"),
        ("yolov5", {"anchors": "1,2; 3,4; 9,9"}, None, "units", "error", "the largest 9 px"),
        ("ssd300", {"anchors.unit": "input"}, None, "units", "error", "look like pixels"),
        ("ssd300", {"strides": "8,16,32,64,50,150"}, None, "partial-grid", "error", "25% of"),
        ("torchvision-fasterrcnn", {}, 333, "partial-grid", "error", "reach 252x252 px"),
        ("torchvision-retinanet", {}, (800, 1333), "partial-grid", "warning", "800x1169"),
        ("retinanet", {}, 800, "rounding", "warning", "119,970 anchors"),
        ("retinanet", {"offset": "4"}, None, "shifted-level", "warning", "the offset 4"),
        ("tf-ssd-fpnlite", {}, 320, "shifted-level", "warning", "on level 7,"),
        ("ssd300", {"ratios": "1,2"}, None, "duplicates", "warning", "30x30"),
    ],
)
def test_each_rule(preset, overrides, shape, rule, severity, words):
    findings = check(load(preset), shape, overrides).findings
    (finding,) = (finding for finding in findings if finding.rule == rule)
    assert finding.severity == severity
    assert words in finding.message


@pytest.mark.parametrize(
    ("preset", "overrides", "words"),
    [
        # A square reaches an IoU of 0.5 from 1 / sqrt(2) to sqrt(2) times an anchor's side.
        ("retinanet", {"sizes": "25,50,100,400,800", "scales": "1"}, "of 141 to 283 px."),
        ("retinanet", {"sizes": "6,12,24,48,96", "scales": "1"}, "over 136 px."),
        ("retinanet", {"sizes": "300", "scales": "1"}, "under 212 px."),
        (
            "yolov5",
            {"anchors": "10,10; 12,12; 400,400"},
            "factor of 4 for objects of 48 to 100 px.",
        ),
    ],
)
def test_sizes_that_no_anchor_can_match(preset, overrides, words):
    (finding,) = check(load(preset, overrides)).findings
    assert (finding.rule, finding.severity) == ("unmatched-sizes", "warning")
    assert finding.message.endswith(words)


@pytest.mark.parametrize(
    ("preset", "overrides", "shape"),
    [
        ("retinanet", {"scales": "1"}, None),
        ("detectron2-rpn", {}, 32),
        ("tf-ssd-fpnlite", {}, 384),
        ("yolov5", {"anchors": "3,4 5,8; 8,6 9,14; 16,12 48,40"}, None),
    ],
)
def test_unusual_but_sound_detectors_pass(preset, overrides, shape):
    assert check(load(preset, overrides), shape).findings == ()


def test_a_setting_that_forms_no_detector_is_a_finding_on_its_line(tmp_path):
    text = to_toml(load("retinanet")).replace("512]", "512, 1024]")
    (tmp_path / "six.toml").write_text(text)
    (finding,) = check(read_config(tmp_path / "six.toml")).findings
    assert (finding.rule, finding.severity) == ("invalid", "error")
    assert "6 groups, but grid.strides has 5" in finding.message
    assert text.splitlines()[finding.line - 1].startswith("sizes")


def sample(name, old, new):
    return (SAMPLES / name).read_text().replace(old, new).encode()


def test_a_mistake_that_stops_other_commands_is_a_finding(cli):
    halved = sample("anchors.ini", "8 16 32 64 128", "4 8 16 32 64")
    run = cli("check", "-c", "-", "--json", stdin=halved)
    (finding,) = run.json["findings"]
    assert (run.code, finding["rule"], finding["line"]) == (1, "partial-grid", 4)
    assert "cover 25% of the image" in finding["message"]
    assert cli("grid", "-c", "-", stdin=halved).code == 2


def test_other_commands_mention_an_error_that_leaves_a_detector(cli):
    run = cli("count", "-c", "-", "--total", stdin=sample("palms.pbtxt", "2016", "1008"))
    assert (run.code, run.out) == (0, "2016\n")
    assert "line 33: num_boxes is 1,008" in run.err


def test_warnings_fail_only_when_strict(cli):
    masks = sample("two-levels.cfg", "mask=0,1", "mask=1,2")
    run = cli("check", "-c", "-", stdin=masks)
    assert (run.code, run.rows[0]["message"]) == (0, "the masks skip anchor 0 and repeat anchor 2.")
    assert cli("check", "-c", "-", "--strict", stdin=masks).code == 1
    assert "0 errors, 1 warning" in cli("check", "-c", "-", stdin=masks, terminal=True).out


def test_an_input_that_the_network_cannot_take_is_a_finding(cli):
    run = cli("check", "-c", "-", stdin=sample("two-levels.cfg", "width=320", "width=300"))
    assert (run.code, run.rows[0]["rule"], run.rows[0]["line"]) == (1, "invalid", "3")


def test_a_finding_about_an_override_blames_no_line(cli):
    run = cli("check", "-c", SAMPLES / "two-levels.cfg", "--anchors", "20,20; 90,90", "--json")
    assert [(f["rule"], f["path"], f["line"]) for f in run.json["findings"]] == [
        ("reversed-order", None, None)
    ]


@pytest.mark.parametrize(
    "arguments", [("-c", "absent.cfg"), ("-p", "yolov5", "--shape", "33"), ("--sizes", "big")]
)
def test_bad_usage_is_not_a_finding(cli, arguments):
    run = cli("check", *arguments)
    assert (run.code, run.out) == (2, "")
