"""`anchorcli config --lines`."""

from pathlib import Path

import pytest

import anchorcli


def test_the_lines_hold_the_overrides_in_the_frameworks_words(cli):
    run = cli(
        "config", "-p", "detectron2-retinanet", "--ratios", "1,3", "--shape", "512", "--lines"
    )
    assert run.code == 0
    assert {"      - [1, 3]", "  MIN_SIZE_TEST: 512"} <= set(run.out.splitlines())
    assert "under MODEL" in run.err


def test_a_framework_without_lines_gets_the_tables_that_changed(cli):
    run = cli("config", "-p", "retinanet", "--set", "matching.positive=0.6", "--lines")
    assert [line for line in run.out.splitlines() if line[:1] == "["] == ["[anchors]", "[matching]"]


def test_the_lines_go_with_a_detector_file_and_as_json(cli):
    run = cli("config", "-p", "yolov5", "--lines", "--json", "-o", "mine.toml")
    assert run.json["lines"][:2] == ["anchors:", "  - [10, 13, 16, 30, 33, 23]"]
    assert run.json["place"] == "the model's YAML"
    assert anchorcli.load(Path("mine.toml")) == anchorcli.load("yolov5")


def test_the_lines_and_the_file_cannot_both_be_printed(cli):
    assert cli("config", "-p", "yolov5", "--lines", "-o", "-").code == 2


@pytest.mark.parametrize("preset", anchorcli.preset_names())
def test_every_preset_has_lines(cli, preset):
    run = cli("config", "-p", preset, "--lines")
    assert (run.code, bool(run.out.strip())) == (0, True)
