"""Each limit of the photo's tests, on measurements that lie just inside and just outside it."""

from types import SimpleNamespace

import numpy as np
import pytest

import anchorcli
from anchorcli.base.shapes import Shape
from anchorcli.detector.resize import Normalization
from anchorcli.models.evidence import recover, trials
from anchorcli.models.evidence.adapting import adapted_presets
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.evidence.decoded_graph import probe_boxes, same_boxes
from anchorcli.models.evidence.evidence import Verdict, beside, best_first, judge, judge_cuts
from anchorcli.models.evidence.final_boxes import FinalBoxes, InputBoxes
from anchorcli.models.evidence.measuring import (
    Cuts,
    MeasuredGain,
    Sightings,
    Target,
    edge_scales,
    sight,
    views_of,
)
from anchorcli.models.evidence.normalizations import Stated, normalizations
from anchorcli.models.evidence.reading import Doubt, ModelReading
from anchorcli.models.files.graph import Tensor
from anchorcli.models.files.model import QUANTIZED, HeadLevel, Model
from anchorcli.models.files.photo import Photo, PhotoView

SAME = PhotoView(1, 1, 0, 0)
MODEL = SimpleNamespace(shape=Shape(400, 400), levels=[HeadLevel(50, 50, 85)], normalization=None)
TARGET = Target(np.array([200.0, 200, 100, 100]), SAME)


def reading(**facts):
    usual = {"lattice": True, "changes": {}, "is_certain": False, "doubt": Doubt()}
    return SimpleNamespace(
        **usual | {"has_trained_sizes": True, "centers_show_sizes": True} | facts
    )


def outcome(*, iou=0.9, shift=0, gain=(1, 1, 1), views=(12, 12), odd=(), score=0.9, **facts):
    """The verdict on 24 views. `odd` gives an IoU for each view in which a second anchor fires."""
    count = sum(views)
    signs = np.repeat([1, -1], views)

    class Seen(Sightings):
        ious = np.r_[np.full(count, iou), odd]
        center_gain = staticmethod(lambda: MeasuredGain(*np.array([gain[:2]] * 2).T, gain[2]))

    view = np.r_[np.arange(count), np.arange(len(odd))]
    boxes = np.tile([200.0, 200, 100, 100], (len(view), 1))
    boxes[:, 0] += 100 * shift * signs[view]
    zoom = np.column_stack([signs[view], np.ones(len(view))])
    seen = Seen(view, boxes, zoom, boxes[:, :2], np.repeat([0, 1], [count, len(odd)]))
    trial = SimpleNamespace(normalization=None, score=score)
    return judge(reading(**facts), seen, 24, trial).outcome


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        ({"iou": 0.79}, "confirmed"),
        ({"iou": 0.77}, "inconclusive"),
        ({"iou": 0.86, "changes": {"offset": 0}}, "confirmed"),
        ({"iou": 0.84, "changes": {"offset": 0}}, "inconclusive"),
        ({"iou": 0.63}, "inconclusive"),
        ({"iou": 0.61, "score": 0.61}, "refuted"),
        ({"iou": 0.61, "score": 0.59}, "inconclusive"),
        ({"iou": 0.61, "is_certain": True}, "inconclusive"),
        ({"views": (11, 2)}, "confirmed"),
        ({"views": (10, 2)}, "inconclusive"),
        ({"views": (20, 1)}, "inconclusive"),
        ({"gain": (1.13, 1.15, 1.15)}, "confirmed"),
        ({"gain": (1.15, 1.17, 1.17)}, "inconclusive"),
        ({"gain": (1.19, 1.2, 1.2), "has_trained_sizes": False}, "confirmed"),
        ({"gain": (1.21, 1.23, 1.23)}, "refuted"),
        ({"gain": (1.21, 1.5, 1.5)}, "inconclusive"),
        ({"gain": (0.85, 0.86, 0.86)}, "inconclusive"),
        ({"gain": (0.8, 0.82, 0.82)}, "refuted"),
        ({"odd": [0.5] * 3}, "confirmed"),
        ({"odd": [0.66] * 8}, "confirmed"),
        ({"odd": [0.64] * 4}, "inconclusive"),
        ({"odd": [0.64] * 7}, "inconclusive"),
        ({"odd": [0.64] * 8}, "refuted"),
        ({"odd": [0.5] * 6 + [0.9] * 3}, "confirmed"),
        ({"odd": [0.5] * 8 + [0.9]}, "refuted"),
    ],
)
def test_the_verdict_on_a_whole_object(measured, expected):
    assert outcome(**measured) == expected


def test_a_box_that_shifts_when_the_image_is_mirrored_is_not_confirmed():
    assert [outcome(shift=s) for s in (0.055, 0.065, -0.065)] == [
        "confirmed",
        *["inconclusive"] * 2,
    ]


@pytest.mark.parametrize(
    ("scales", "share", "needed", "expected"),
    [
        ([1.13] * 4, 0.65, True, "confirmed"),
        ([1.15] * 4, 0.65, True, "inconclusive"),
        ([1.21] * 4, 0.65, True, "refuted"),
        ([1, 1, 0.8, 0.8], 0.65, True, "refuted"),
        ([1, 1, 1], 0.51, True, "confirmed"),
        ([1, 1, 1], 0.49, True, "inconclusive"),
        ([1, 1, 1], 0.79, True, "confirmed"),
        ([1, 1, 1], 0.81, True, "inconclusive"),
        ([1, None, 1], 0.65, True, "inconclusive"),
        ([1, None, 1], 0.65, False, "confirmed"),
        ([1.5, 1.1, 1.5, 1.1], 0.65, False, "confirmed"),
        ([1.5, 1.2, 1, 1], 0.65, False, "inconclusive"),
        ([1, 1, 1, 0.6], 0.65, False, "confirmed"),
        ([1, 1, 2, 0.71], 0.65, False, "confirmed"),
        ([1, 1, 2, 0.69], 0.65, False, "inconclusive"),
        ([0.8] * 4, 0.65, False, "refuted"),
    ],
)
def test_the_verdict_on_a_cut_object(scales, share, needed, expected):
    edges = np.flatnonzero([scale is not None for scale in scales])
    cuts = Cuts(edges // 2, np.array(scales)[edges].astype(float), np.full(len(edges), share))
    assert judge_cuts(Verdict(reading(), "confirmed", ""), cuts, needed=needed).outcome == expected


@pytest.mark.parametrize(
    ("doubt", "lead", "wins"),
    [
        (Doubt(is_variant=True), 0.015, False),
        (Doubt(is_variant=True), 0.025, True),
        (Doubt(other_classes=True), 0.11, False),
        (Doubt(other_classes=True), 0.13, True),
    ],
)
def test_a_doubted_reading_needs_a_lead(doubt, lead, wins):
    doubted = Verdict(reading(doubt=doubt), "confirmed", "", 0.8 + lead)
    first, _ = best_first([doubted, Verdict(reading(), "confirmed", "", 0.8)])
    assert (first is doubted) == wins


def apart(count, score):
    """A table of final detections, none of which overlap."""
    return np.array([[9 * k, 0, 9 * k + 8, 8, score, 0] for k in range(count)], float)


@pytest.mark.parametrize(
    ("table", "count"),
    [
        (apart(99, 0.9), 99),
        (apart(100, 0.9), 0),
        (apart(10, 1), 10),
        (apart(11, 1), 0),
        (apart(11, 0.998), 11),
        (np.r_[apart(10, 1), [[0, 0, 8, 8 / 0.31, 1, 0]]], 11),
        (np.r_[apart(10, 1), [[0, 0, 8, 8 / 0.29, 1, 0]]], 0),
    ],
)
def test_a_flood_or_many_saturated_scores_count_as_nothing_found(table, count):
    model = SimpleNamespace(shape=MODEL.shape, outputs=[Tensor("a", table.shape, "float32")])
    final = FinalBoxes(model, (0,), None, box=0, score=4, label=5, box_format="xyxy")
    assert len(ModelReading("a", None, final).read([table]).scores) == count


@pytest.mark.parametrize(("firing", "count"), [(28, 28), (31, 0)])
def test_so_do_scores_on_over_a_third_of_the_anchors(firing, count):
    output = np.ones((1, 5, 84), np.float32)
    output[0, 4] = np.where(np.arange(84) < firing, 2, -9)
    decoder = anchorcli.Decoder(
        anchorcli.load("yolo26"), output, shape=64, boxes="raw", layout="channels-first"
    )
    assert len(ModelReading("a", None, decoder).read([output]).scores) == count


def finding(*rows):
    """A reading that finds these rows of a cxcywh box and a score in every output."""
    table = np.array(rows, float)
    corners = np.c_[table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2]
    found = InputBoxes(corners, table[:, 4], np.zeros(len(rows), int), np.full(len(rows), -1))
    return reading(lattice=None, read=lambda outputs: found)


def test_only_strong_boxes_on_the_object_are_measured():
    rows = [(200, 1), (234, 0.9), (236, 0.9), (201, 0.86), (202, 0.84)]
    seen = sight(finding(*((x, 200, 90, 90, s) for x, s in rows)), lambda view: [], [], TARGET)
    assert seen.boxes[:, 0].tolist() == [200, 234, 201]


@pytest.mark.parametrize(("spread", "expected"), [(1.5, True), (2.5, False)])
def test_sizes_that_hardly_differ_are_constants(spread, expected):
    two = finding((200, 200, 100, 100, 1), (200, 200, 100 + spread, 100, 1))
    assert sight(two, lambda view: [], [], TARGET).has_one_size == expected


@pytest.mark.parametrize(("strays", "is_exact"), [(4, True), (7, False)])
def test_a_few_boxes_on_a_neighbor_do_not_move_the_gain(strays, is_exact):
    origins = np.random.default_rng(0).uniform(170, 230, (21, 2))
    boxes = np.tile(TARGET.box, (21, 1))
    boxes[:strays, :2] += np.arange(30, 30 + strays)[:, None]
    seen = Sightings(np.arange(21), boxes, np.ones((21, 2)), origins, np.zeros(21, int))
    assert (seen.center_gain().estimate == pytest.approx(1)) == is_exact


@pytest.mark.parametrize(("side", "least", "most"), [(300, 85, 340), (10, 16, 64)])
def test_views_show_the_object_from_two_cells_to_nearly_the_whole_input(side, least, most):
    views = views_of(Target(np.array([200.0, 200, side, side]), SAME), MODEL, 200, span=4)
    sides = [side * view.scale_y for view in views]
    assert (min(sides), max(sides)) == pytest.approx((least, most), rel=0.02)
    assert sum(view.scale_x < 0 for view in views) == 100


@pytest.mark.parametrize(("height", "count"), [(62, 1), (58, 0)])
def test_a_cut_leaves_two_thirds_of_an_enlarged_object(height, count):
    # The object is shown at 150 px, so 97.5 px are left. The box has an IoU of `height` / 150.
    views, found = [], finding((48.75, 200, 97.5, height, 1))
    cuts = edge_scales(found, views.append, MODEL, TARGET, [1])
    assert views[0].to_image(np.zeros(2))[0] == pytest.approx(185)
    assert cuts.axis.tolist() == [0] * count
    assert cuts.share == pytest.approx([0.65] * count)


def test_trained_sizes_take_more_views_over_a_wider_range():
    assert [trials.extent([reading(has_trained_sizes=t)]) for t in (False, True)] == [
        (10, 4),
        (24, 6),
    ]


def searching(scores, boxes=((200, 200),), *, steady=True):
    """A photo and a reading whose objects have the k-th of `scores` in the k-th normalization."""
    by_normalization, runs = dict(zip(normalizations(Stated()), scores, strict=False)), []

    def read(outputs):
        normalization, view = outputs
        if not steady and view != SAME:
            return finding((0, 0, 1, 1, 1)).read(())
        score, zoom = by_normalization.get(normalization, 0.3), view.scale_y * 100
        rows = [(x * view.scale_x + view.left, y * view.scale_y + view.top) for x, y in boxes]
        return finding(*((*row, zoom, zoom, score) for row in rows)).read(())

    photo = SimpleNamespace(model=MODEL, outputs=lambda *run: runs.append(run) or run, runs=runs)
    facts = {"lattice": None, "reader": None, "read": read, "placement": lambda photo: SAME}
    own = type("Reading", (), vars(reading(normalization=normalizations(Stated())[0], **facts)))
    return photo, own


@pytest.mark.parametrize(("iou", "count"), [(0.51, 1), (0.49, 2)])
def test_an_object_that_two_readings_find_is_tested_once(iou, count):
    photo, own = searching([0.9])
    _, other = searching([0.9], [(200 + 100 * (1 - iou) / (1 + iou), 200)])
    assert len(list(trials.find_trials(photo, [own, other], Stated()))) == count


@pytest.mark.parametrize(("iou", "expected"), [(0.98, "confirmed"), (0.96, "refuted")])
def test_two_readings_are_both_right_only_with_the_same_box(iou, expected):
    photo = SimpleNamespace(outputs=lambda *run: [])
    best, other = (
        Verdict(finding((200, 200, w, 100, 1)), "confirmed", "") for w in (100, 100 * iou)
    )
    assert (
        beside(other, best, photo, trials.Trial(best.reading, None, TARGET, 1)).outcome == expected
    )


def test_a_guessed_normalization_needs_a_clear_object():
    photo, own = searching([0.3, 0.49, 0.51])
    assert [trial.score for trial in trials.find_trials(photo, [own], Stated())] == [0.3, 0.51]


def test_three_objects_are_tested_and_two_of_them_in_one_normalization():
    photo, own = searching([0.9] * 10, [(60, 60), (200, 200), (340, 340)])
    found = list(trials.find_trials(photo, [own], Stated()))
    assert [trial.target.box[0] for trial in found] == [60, 200, 60]


def test_the_search_gives_up_after_eight_quick_looks_of_four_views():
    photo, own = searching([0.9] * 10, steady=False)
    assert not list(trials.find_trials(photo, [own], Stated()))
    assert len({run for run in photo.runs if run[1] != SAME}) == 8 * 4


@pytest.mark.parametrize(("usual", "kept"), [(0.71, True), (0.69, False)])
def test_the_usual_normalization_is_kept_unless_a_guess_is_far_better(usual, kept):
    photo, own = searching([usual, 0.9])
    # The guess scored higher still with another resize, which is no reason to prefer it.
    guess = trials.Trial(own, normalizations(Stated())[1], TARGET, 0.99)
    assert (
        trials.preferred_normalization(photo, own, guess, Stated()) == own.normalization
    ) == kept


@pytest.mark.parametrize(("gain", "side"), [(9, 100 / 9), (50, 10)])
def test_a_size_is_measured_from_three_views_and_corrected_by_ten_times_at_most(
    monkeypatch, gain, side
):
    monkeypatch.setattr(recover, "_with_sizes", lambda *given: None)
    monkeypatch.setattr(Sightings, "center_gain", lambda seen: MeasuredGain(0, np.full(2, gain), 0))
    seen = Sightings(
        np.arange(5), np.tile(TARGET.box, (5, 1)), None, None, np.array([0, 0, 0, 1, 1])
    )
    start = reading(lattice=anchorcli.load("yolov5").lattice())
    _, target, measured = recover._corrected(None, start, seen, TARGET)
    assert (measured[:2].tolist(), target.box[2]) == ([True, False], pytest.approx(side))


def test_the_mean_and_deviation_follow_their_channels_into_bgr():
    means = {n.mean: n for n in normalizations(Stated(channels="bgr"))}
    assert means[103.53, 116.28, 123.675].std == (57.375, 57.12, 58.395)
    assert (104, 117, 123) in means
    given = Stated(mean=[1, 2, 3], channels="bgr").over(Normalization(mean=0, std=1))
    assert given.mean == (1, 2, 3)


@pytest.mark.parametrize(("error", "expected"), [(9.5, True), (11, False)])
def test_a_quantized_box_may_be_a_few_steps_off(error, expected):
    # At 640 px, three steps are 7.5 px. A box of 60 px adds another 2.8.
    table = {"kind": "table", "wh": [[[60, 60]]] * 3}
    lattice = anchorcli.load("yolov5", {"anchors": table}).lattice()
    assert same_boxes(lattice, 0, probe_boxes(lattice, 0) + error, QUANTIZED) == expected


@pytest.mark.parametrize(("dtype", "pixels"), [("float16", 0.625), ("float32", 0.078)])
def test_a_float_may_be_off_by_a_part_of_a_pixel(dtype, pixels):
    model = SimpleNamespace(
        outputs=[Tensor("a", (), dtype)], _tail_inputs=(), tail=SimpleNamespace(ops=set())
    )
    assert Model.precision.fget(model) * 640 == pytest.approx(pixels, abs=0.001)


@pytest.mark.parametrize(("count", "expected"), [(8, False), (9, True)])
def test_a_graph_decodes_if_equal_values_give_more_than_a_few_outputs(count, expected):
    model = SimpleNamespace(
        tail=SimpleNamespace(selects=False), run_tail=lambda value: [np.arange(99) % count]
    )
    assert Model.decodes.func(model) == expected


@pytest.mark.parametrize(("share", "expected"), [(0.23, (2,)), (0.27, None)])
def test_channels_whose_means_nearly_repeat_show_the_anchors_per_cell(share, expected):
    columns, between = np.array([-1, 1, -1, 1, 0, 0]) * 1.5**0.5, (share / (1 - share)) ** 0.5
    output = np.r_[columns - between, columns + between].reshape(1, 12, 1, 1)
    graph = SimpleNamespace(maps_channels_first=True)
    tensors = [Tensor("a", output.shape, "float32")]
    maker = ReadingMaker(
        SimpleNamespace(**vars(MODEL), per_cell=None, outputs=tensors, graph=graph)
    )
    vars(maker)["sample"] = [output]
    assert maker.per_cell == expected


def test_an_anchor_of_unknown_size_starts_at_three_strides():
    graph = SimpleNamespace(metadata=SimpleNamespace(keypoints=()))
    model = SimpleNamespace(**vars(MODEL), per_cell=(1,), strides=(8,), graph=graph)
    (preset,) = adapted_presets(model, ["yolov5"])
    assert (preset.is_guess, preset.detector.recipe.wh) == (True, (((24, 24),),))


@pytest.mark.parametrize(("zoom", "is_smooth"), [(0.34, False), (0.32, True)])
def test_a_photo_is_halved_before_it_is_shrunk_below_a_third(zoom, is_smooth):
    stripes = np.tile(np.uint8([0, 255]), (100, 50))[..., None].repeat(3, 2)
    model = SimpleNamespace(shape=Shape(20, 20), run=lambda pixels, normalization: pixels)
    pixels = Photo(model, stripes).run(Normalization(mean=0, std=1), PhotoView(zoom, zoom, 0, 0))
    assert (np.ptp(pixels) <= 1) == is_smooth


@pytest.mark.parametrize(("error", "expected"), [(18, True), (20, False)])
def test_it_may_also_be_two_of_the_outputs_own_steps_off(error, expected):
    # Two steps of 8 px are 16 px, and a box of 60 px adds 2.8.
    table = {"kind": "table", "wh": [[[60, 60]]] * 3}
    lattice = anchorcli.load("yolov5", {"anchors": table}).lattice()
    assert same_boxes(lattice, 0, probe_boxes(lattice, 0) + error, QUANTIZED, 8) == expected
