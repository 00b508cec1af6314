"""Every preset against figures taken from its framework, so that a bare clone can check them."""

import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

import anchorcli

FIGURES = tomllib.loads(Path(__file__).with_name("preset_figures.toml").read_text())
TOLERANCE = 0.002


def weighted_means(boxes):
    """Column means in which a row's weight follows its index, so that the order matters."""
    return np.average(boxes.astype(np.float64), 0, 1 + np.arange(len(boxes)) % 144)


def test_every_preset_of_a_framework_has_figures():
    # `ssd` follows the paper's formula, which has no code to run.
    assert sorted([*FIGURES, "ssd"]) == sorted(anchorcli.preset_names())


@pytest.mark.parametrize(
    ("name", "shape"), [(name, shape) for name in FIGURES for shape in FIGURES[name]["anchors"]]
)
def test_anchors_have_the_frameworks_figures(name, shape):
    expected = FIGURES[name]["anchors"][shape]
    boxes = anchorcli.load(name, {"input.fixed": False}).anchors(shape).boxes
    assert len(boxes) == expected["count"]
    rows = boxes[[0, 1, len(boxes) // 2, -1]]
    np.testing.assert_allclose(rows, expected["rows"], rtol=0, atol=TOLERANCE)
    sums = boxes.sum(0, np.float64)
    np.testing.assert_allclose(sums, expected["sums"], rtol=0, atol=len(boxes) * 1e-4)
    np.testing.assert_allclose(weighted_means(boxes), expected["weighted_means"], rtol=0, atol=2e-4)


@pytest.mark.parametrize("name", [name for name in FIGURES if "settings" in FIGURES[name]])
def test_thresholds_are_the_frameworks(name):
    detector = anchorcli.load(name)
    for table, expected in FIGURES[name]["settings"].items():
        actual = {key: getattr(getattr(detector, table), key) for key in expected}
        assert msgspec.json.decode(msgspec.json.encode(actual)) == expected
