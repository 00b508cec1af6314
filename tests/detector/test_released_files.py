"""Detector files written by release 0.1.0, which between them use every kind and key it had."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import anchorcli

FOLDER = Path(__file__).with_name("released")
# What that release made of each file: its anchors, and where it placed a 375x1242 image.
FIGURES = json.loads((FOLDER / "figures.json").read_text())


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.toml")))
def test_a_released_file_opens_whole_and_gives_the_same_anchors(name, tmp_path):
    detector, expected = anchorcli.load(FOLDER / name), FIGURES[name]
    anchorcli.save(detector, tmp_path / name)
    saved, original = (tomllib.loads((f / name).read_text()) for f in (tmp_path, FOLDER))
    assert saved == original
    boxes = detector.anchors().boxes.astype(np.float64)
    assert len(boxes) == expected["count"]
    means = np.average(boxes, 0, 1 + np.arange(len(boxes)) % 144)
    np.testing.assert_allclose(means, expected["weighted_means"], rtol=0, atol=1e-6)
    assert list(detector.place(375, 1242)[2:]) == expected["placement"]
