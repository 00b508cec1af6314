"""Dumps just inside and just outside each limit."""

import numpy as np
import pytest

from anchorcli import AnchorDump, InputError, diff, load, read_anchors, recover
from anchorcli.diagnosis.dumps.readings import readings_of

CENTERS = [(x, y) for y in range(8, 128, 16) for x in range(8, 128, 16)]


def recovers(rows, box_format="cxcywh"):
    try:
        return bool(recover(AnchorDump.of(rows, box_format=box_format), 128))
    except InputError:
        return False


@pytest.mark.parametrize(("singles", "words"), [(6, "8, 1, 1, 1, 1, 1, 1 "), (7, "row 70")])
def test_a_few_levels_may_have_one_cell(singles, words):
    rows = [(x, y, 20, 20) for x, y in CENTERS] + [
        (n, n, 70, 70) for n in range(10 * singles, 0, -10)
    ]
    with pytest.raises(InputError, match=words):
        recover(AnchorDump.of(rows, box_format="cxcywh"), 128)


@pytest.mark.parametrize(("per_cell", "taken"), [(64, True), (65, False)])
def test_clipped_anchors_are_found_up_to_64_per_cell(per_cell, taken):
    halves = 9 + np.arange(per_cell) / 7
    rows = [(x - h, y - h, x + h, y + h) for x, y in CENTERS for h in halves]
    assert recovers(np.clip(rows, 0, 128), "xyxy") == taken


@pytest.mark.parametrize("offset", [0.31, 0.3127])
def test_a_measured_offset_is_written_short(offset):
    boxes = load("scrfd", offset=offset).anchors(64).boxes
    assert recover(boxes, 64).detector.grid.offset == offset


@pytest.mark.parametrize(("position", "unit"), [(1.9, "input"), (2.1, "pixels")])
def test_positions_under_two_are_fractions(position, unit):
    assert readings_of(AnchorDump.of([[position, position, 3, 3]] * 3))[0].unit == unit


@pytest.mark.parametrize(("inside_out", "read"), [(8, True), (12, False)])
def test_a_few_boxes_may_be_inside_out(inside_out, read):
    rows = [[9, 9, 5, 5]] * inside_out + [[9, 9, 20, 20]] * (100 - inside_out)
    assert ("xyxy" in [each.box_format for each in readings_of(AnchorDump.of(rows))]) == read


@pytest.mark.parametrize(
    ("codes", "noise", "quantized"),
    [(103, 0, True), (97, 0, False), (251, 0.015, True), (251, 0.025, False)],
)
def test_values_on_over_a_hundred_even_steps_are_quantized(codes, noise, quantized):
    steps = np.arange(codes + 1.0)
    steps[1:-1] += noise
    dump = AnchorDump.of(steps.repeat(4).reshape(-1, 4) / codes)
    assert (dump.rounding == pytest.approx(0.5 / codes)) == quantized


@pytest.mark.parametrize(("side", "excused"), [(352, True), (448, False)])
def test_rounding_of_over_four_pixels_excuses_nothing(side, excused):
    detector = load("retinaface")
    fractions = (detector.anchors(side).boxes.astype(float) / side).round(2)
    assert ("precision" in diff(detector, fractions, side).causes) == excused


@pytest.mark.parametrize(("pairs", "box_format"), [(64, "wh"), (65, None)])
def test_up_to_64_pairs_are_sizes(pairs, box_format):
    rows = np.random.default_rng(0).uniform(5, 300, (pairs, 2))
    assert AnchorDump.of(rows).box_format == box_format


@pytest.mark.parametrize(("count", "kept"), [(4, 5), (5, 5)])
def test_only_a_longer_table_can_end_in_its_sums(tmp_path, count, kept):
    rows = [(10 + k, 20 - k) for k in range(count)]
    np.savetxt(tmp_path / "a.txt", [*rows, np.sum(rows, 0)])
    assert len(read_anchors(tmp_path / "a.txt").values) == kept


@pytest.mark.parametrize(("length", "taken"), [(45, True), (55, False)])
def test_a_short_array_may_stand_beside_the_anchors(tmp_path, length, taken):
    anchors, other = (", ".join(["0.5"] * count) for count in (400, length))
    (tmp_path / "a.js").write_text(f"a = [{anchors}];\nb = [{other.replace(' ', '')}];\n")
    if taken:
        assert read_anchors(tmp_path / "a.js").values.size == 400
    else:
        with pytest.raises(InputError, match="several arrays"):
            read_anchors(tmp_path / "a.js")


@pytest.mark.parametrize(("largest", "quantized"), [(3.9, True), (4.1, False)])
def test_only_fractions_are_taken_for_quantized(largest, quantized):
    dump = AnchorDump.of(np.linspace(0, largest, 252).repeat(4).reshape(-1, 4))
    assert (dump.rounding == pytest.approx(largest / 251 / 2)) == quantized


def test_a_flat_list_of_fine_centers_in_fractions_is_read_in_pairs():
    centers = [(x / 1024, y / 1024) for y in range(1, 21) for x in range(1, 1025)]
    assert AnchorDump.of(np.ravel(centers)).values.shape == (20 * 1024, 2)
