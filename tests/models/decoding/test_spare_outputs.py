"""Models that give more than boxes and scores."""

import numpy as np
import pytest

from anchorcli import InputError, decode, load
from tests.models.decoding.exports import export, noise, said


def rows_with_an_object(lattice, classes):
    rows = np.hstack([noise(lattice, 4), noise(lattice, classes, -7)])
    rows[70, [4, -1]] = 3
    return rows


def test_feature_maps_beside_the_rows_are_ignored():
    lattice = load("yolov5").lattice(128)
    rows = rows_with_an_object(lattice, 4)
    found = decode(load("yolov5"), [rows, *export(rows, lattice, "A,H,W,C")], shape=128)
    assert (found.anchors.tolist(), found.classes.tolist()) == ([70], [2])
    assert said(found, "feature maps")


@pytest.mark.parametrize("prototypes", [(1, 32, 40, 40), (1, 40, 40, 32)])
def test_prototypes_and_their_coefficients_are_ignored(prototypes):
    lattice = load("scrfd").lattice(160)
    rows = rows_with_an_object(lattice, 1)
    outputs = [rows[:, :4] + 2, rows[:, 4:], noise(lattice, 32), np.ones(prototypes)]
    assert decode(load("scrfd"), outputs, shape=160).anchors.tolist() == [70]


def test_a_finer_level_with_32_channels_is_not_taken_for_prototypes():
    maps = [np.zeros((1, 32, side, side)) for side in (40, 20, 10, 5)]
    with pytest.raises(InputError, match="1x32x40x40 does not fit"):
        decode(load("yolox"), maps, shape=160)
