from dataclasses import astuple, replace

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.statistics import stats

DATASET = Dataset(
    "csv",
    ["a", "b", "c"],
    np.array([[100, 200], [0, 0], [50, 50]]),
    np.array([[0, 0, 20, 5], [190, 0, 230, 40], [0, 0, 300, 1200]], float),
    np.array([0, 0, 1]),
    np.array([2, 2, 0]),
    ["cat", "unused", "dog"],
    skipped={"crowd": 2},
)


@pytest.mark.parametrize(("within", "past", "corner"), [(0.045, 0.055, 50), (9e-5, 11e-5, 0.5)])
def test_a_box_passes_the_edge_only_by_more_than_rounding(read, within, past, corner):
    rows = "".join(f"a.jpg,{-over},0,{corner},{corner},x\n" for over in (within, past))
    assert stats(read(rows)).over_edge == 1


def test_counts_and_quantiles_worked_by_hand():
    result = stats(DATASET)
    assert (result.images, result.boxes, result.kept, result.over_edge) == (3, 5, 3, 1)
    assert (result.empty_images, result.unsized_images) == (1, 1)
    assert result.skipped == {"crowd": 2, "ignored": 0, "degenerate": 0, "outside": 0, "orphan": 0}
    assert list(map(astuple, result.classes)) == [("dog", 2, 25, 2.5), ("cat", 1, 600, 0.25)]
    assert [result.size[key] for key in ("min", "p25", "median", "max")] == [10, 25, 40, 600]
    assert (result.ratio["max"], result.image_width["median"]) == (4, 125)


def test_fractions_are_measured_in_pixels_where_any_are_known():
    fractions = replace(DATASET, boxes=np.array([[0, 0, 0.5, 0.5]] * 3), normalized=True)
    some = stats(fractions)
    assert (some.unit, some.measured, some.width["max"], some.ratio["max"]) == ("pixels", 2, 100, 2)
    none = stats(replace(fractions, shapes=np.zeros((3, 2), int)))
    assert (none.unit, none.width["max"], none.ratio["max"]) == ("fractions", 0.5, None)


def test_a_dataset_without_boxes_has_no_quantiles():
    result = stats(DATASET.subset(np.array([False, False, True])))
    assert (result.images, result.classes, result.size["median"]) == (1, (), None)


@pytest.mark.parametrize("keep", [None, "a", [0, 1, 1], [True]])
def test_a_subset_needs_a_mask_of_the_images(keep):
    with pytest.raises(InputError, match="keep"):
        DATASET.subset(keep)
