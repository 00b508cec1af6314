"""The presets against what the frameworks' own code produced."""

import csv

import numpy as np

from anchorcli.loading import load


def test_anchors_equal_the_frameworks_row_by_row(shared):
    # Not every preset has whole arrays here. All have figures, in test_preset_figures.py.
    files = sorted((shared / "reference/anchors").glob("*/*.npz"))
    assert files
    for file in files:
        expected, anchors = np.load(file), load(file.parent.name).anchors(file.stem)
        grids = [[level.rows, level.columns] for level in anchors.lattice.levels]
        assert grids == expected["grids"].tolist(), file
        np.testing.assert_allclose(
            anchors.boxes, expected["boxes"], rtol=0, atol=0.002, err_msg=str(file)
        )


def test_resizing_equals_the_frameworks_exactly(shared):
    with open(shared / "reference/resize.csv") as file:
        _, *rows = csv.reader(file)
    assert rows
    for preset, *numbers in rows:
        name, _, rect = preset.partition(" ")
        expected = tuple(map(int, numbers))
        detector = load(name, {"resize.pad_to": 32} if rect else {})
        assert detector.place(*expected[:2]) == expected, preset
