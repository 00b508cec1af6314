"""Each rule just inside and just outside its threshold."""

import pytest

from anchorcli.detector.faults import find_faults
from anchorcli.detector.file import from_tables


def faults(sizes, strides=(8, 16, 32), side=640, unit="pixels", grid=(), **tables):
    """The severity by rule, for a detector with square anchors of these `sizes` on each level."""
    anchors = {"kind": "table", "unit": unit, "wh": [[[n, n] for n in level] for level in sizes]}
    grid = {"strides": list(strides), "rounding": "ceil", "offset": 0.5, **dict(grid)}
    tables |= {"input": {"height": side, "width": side}, "grid": grid, "anchors": anchors}
    found = find_faults(from_tables({"version": 1, **tables}).lattice())
    return {fault.rule: fault.severity for fault in found}


@pytest.mark.parametrize(("kernel", "severity"), [(6, "warning"), (7, "error")])
def test_a_grid_that_leaves_a_quarter_of_the_input_is_an_error(kernel, severity):
    # 35 of 40 cells reach 77% of the input, and 34 reach 72%.
    grid = {"last_convs": [{"kernel": kernel}]}
    assert faults([[32], [64]], (16, 16), grid=grid) == {"partial-grid": severity}


@pytest.mark.parametrize(("size", "found"), [(1250, False), (1310, True)])
def test_typical_anchors_of_twice_the_input_are_in_the_wrong_unit(size, found):
    assert ("units" in faults([[100], [size], [1400]])) == found


@pytest.mark.parametrize(("coarse", "found"), [(23, False), (24, True)])
def test_cells_that_grow_like_the_stride_are_pixels(coarse, found):
    assert ("units" in faults([[6], [12], [coarse]], unit="step")) == found


@pytest.mark.parametrize(("side", "found"), [(230, False), (250, True)])
def test_sizes_that_do_not_grow_are_cells_only_if_they_could_be(side, found):
    # As cells, the largest would be 480 px.
    assert ("units" in faults([[5, 15]] * 3, side=side)) == found


@pytest.mark.parametrize(
    ("sizes", "found"),
    [
        ([100, 208, 400], False),
        ([100, 212, 400], True),
        ([222, 300, 400], False),
        ([230, 300, 400], True),
        ([30, 60, 115], False),
        ([30, 60, 111], True),
    ],
)
def test_gaps_and_ends_of_the_sizes_are_reported(sizes, found):
    # An IoU of 0.5 reaches a factor of 1.414 either way, and a quarter of the input is 160 px.
    matching = {"kind": "iou", "positive": 0.5, "negative": 0.4}
    assert ("unmatched-sizes" in faults([[n] for n in sizes], matching=matching)) == found
