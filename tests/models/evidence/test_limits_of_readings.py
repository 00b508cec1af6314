"""The values with which a graph is probed, and the limits by which a reading is believed."""

from types import SimpleNamespace

import numpy as np
import pytest

import anchorcli
from anchorcli.models.decoding.layout.axes import group_outputs
from anchorcli.models.evidence.decoded_graph import _column_kinds, decodes_alike, probe_boxes
from anchorcli.models.evidence.evidence import Verdict, _with_cuts
from anchorcli.models.evidence.final_boxes import FinalBoxes
from anchorcli.models.evidence.measuring import Target, views_of
from anchorcli.models.evidence.normalizations import Stated
from anchorcli.models.evidence.reading import ModelReading
from anchorcli.models.evidence.trials import find_trials
from anchorcli.models.files.graph import Tensor
from anchorcli.models.files.model import HeadLevel
from tests.models.evidence.test_limits import (
    MODEL,
    SAME,
    TARGET,
    apart,
    finding,
    outcome,
    searching,
)


@pytest.mark.parametrize(("good", "expected"), [(2, "refuted"), (4, "confirmed")])
def test_an_anchor_is_odd_unless_a_quarter_of_its_boxes_agree(good, expected):
    assert outcome(odd=[0.5] * 8 + [0.9] * good) == expected


@pytest.mark.parametrize(("score", "count"), [(0.9989, 11), (0.9991, 0)])
def test_a_score_is_saturated_within_a_thousandth_of_1(score, count):
    table = apart(11, score)
    model = SimpleNamespace(shape=MODEL.shape, outputs=[Tensor("a", table.shape, "float32")])
    final = FinalBoxes(model, (0,), None, box=0, score=4, label=5, box_format="xyxy")
    assert len(ModelReading("a", None, final).read([table]).scores) == count


@pytest.mark.parametrize(
    ("red", "is_found"),
    [
        pytest.param((1, 0, 0), True, id="0 to 1"),
        pytest.param((1, -1, -1), True, id="-1 to 1"),
        pytest.param((255, 0, 0), True, id="0 to 255"),
        pytest.param((2.249, -2.036, -1.804), True, id="ImageNet"),
        pytest.param((-104, -117, 132), True, id="Caffe"),
        pytest.param((0.5, -0.5, -0.5), False, id="-0.5 to 0.5"),
    ],
)
def test_the_common_normalizations_are_tried(red, is_found):
    photo, reading = searching([0.9] * 10)
    read, reading.normalization = reading.read, None

    def read_if_red_arrives_as_in_training(outputs):
        tried = outputs[0]
        pixel = np.array([255 * (channel == "r") for channel in tried.channels])
        is_right = np.allclose((pixel - tried.mean) / tried.std, red, atol=0.001)
        return read(outputs) if is_right else finding((0, 0, 1, 1, 0)).read(())

    reading.read = read_if_red_arrives_as_in_training
    assert bool(list(find_trials(photo, [reading], Stated()))) == is_found


@pytest.mark.parametrize("side", [64, 640])
@pytest.mark.parametrize(
    ("formula", "is_alike"),
    [({}, True), ({"decoding.size": "exp", "decoding.scale_xy": 1}, False)],
    ids=["its own", "YOLOv3's"],
)
def test_the_probes_tell_two_formulas_apart_in_8_bits(side, formula, is_alike):
    # A weaker probe moves the boxes by less than a large input's rounding. A stronger one takes
    # them all past the edge of a small input, where they are not compared.
    sizes = {"anchors": {"kind": "table", "wh": [[[12, 12]] * 3] * 3}, "anchors.unit": "pixels"}
    lattice = anchorcli.load("yolov5", sizes).lattice(side)
    scores = np.zeros((lattice.total, 2))
    graph = SimpleNamespace(
        run_tail=lambda value: [probe_boxes(lattice, value), scores],
        precision=3 / 256,
        outputs=[Tensor("boxes", (lattice.total, 4), "float32")],
    )
    options = {"shape": side, "boxes": "xyxy", "layout": "bases-first"}
    detector = anchorcli.load("yolov5", sizes | formula)
    decoder = anchorcli.Decoder(detector, *graph.run_tail(0), **options)
    assert decodes_alike(graph, decoder) == is_alike


def test_a_step_of_15_still_tells_a_plain_column_from_a_score_that_it_rounds_to_0():
    lattice = anchorcli.load("yolov8").lattice(64)

    def run_tail(value):
        row = np.array([value, 1 / (1 + np.exp(-value))])
        return [np.tile((row / 15).round() * 15, (lattice.total, 1))]

    (output,) = group_outputs(run_tail(0), [0], lattice)
    plain, score = _column_kinds(
        SimpleNamespace(run_tail=run_tail), output.columns("channels-last")
    )
    assert (plain, score) == ("0", "h")


@pytest.mark.parametrize(
    ("frame", "levels", "least", "most"),
    [
        pytest.param(400, [], 16, 64, id="without grids, the cells are taken to have 8 px"),
        pytest.param(100, [HeadLevel(3, 3, 85)], 42.5, 85, id="coarse cells leave a doubling"),
    ],
)
def test_the_sizes_at_which_a_small_object_is_shown(frame, levels, least, most):
    model = SimpleNamespace(shape=(frame, frame), levels=levels)
    views = views_of(Target(np.array([50.0, 50, 10, 10]), SAME), model, 200, span=4)
    sides = [10 * view.scale_y for view in views]
    assert (min(sides), max(sides)) == pytest.approx((least, most), rel=0.02)


def test_a_view_keeps_a_twentieth_of_the_object_between_it_and_the_edge():
    views = views_of(TARGET._replace(box=np.array([0.0, 0, 300, 300])), MODEL, 500, span=2)
    gaps = [min(view.top, 400 - view.top) / (300 * view.scale_y) - 0.5 for view in views]
    assert min(gaps) == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize(("is_trained", "sides"), [(False, {150}), (True, {150, 75})])
def test_a_yolos_trained_sizes_are_cut_at_half_the_size_too(is_trained, sides):
    yolo, views = finding((0, 0, 1, 1, 1)), []
    vars(yolo).update(detector=None, centers_show_sizes=False, has_trained_sizes=is_trained)
    seen = SimpleNamespace(has_one_size=False, consensus=TARGET.box)
    photo, trial = SimpleNamespace(model=MODEL), SimpleNamespace(target=TARGET)
    _with_cuts(Verdict(yolo, "confirmed", ""), seen, views.append, photo, trial)
    assert {100 * view.scale_y for view in views} == sides
