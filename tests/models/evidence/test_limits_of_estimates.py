"""The limits by which anchor sizes are estimated, each from just inside and just outside."""

from types import SimpleNamespace

import numpy as np
import pytest

import anchorcli
from anchorcli.models.evidence import recover
from anchorcli.models.files.photo import PhotoView
from tests.models.evidence.test_limits import MODEL, TARGET, finding
from tests.models.files import tiny

NOTHING = PhotoView(1, 1, 1000, 1000)
"""A view in which the photo lies outside the input."""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """RetinaFace with half its sizes: 8 and 16, 32 and 64, 128 and 256."""
    return anchorcli.read_model(
        tiny.face_model(tmp_path_factory.mktemp("a") / "a.onnx", tiny.HALVED)
    )


def estimate(model, box=tiny.BOX):
    stated = {"mean": (104, 117, 123), "std": 1, "channels": "bgr"}
    return anchorcli.recover_model(model, tiny.photo(box), anchorcli.load("retinaface"), **stated)


def test_an_anchor_is_measured_only_if_it_scores_nearly_as_high_as_the_best(model, monkeypatch):
    run = anchorcli.Model.run

    def with_a_weak_middle_level(*given):
        boxes, scores, points = run(*given)
        faces = scores[0, :, 1]
        middle = faces[1152:1440].reshape(-1, 2)
        fires = middle > 0.5
        middle[:] = 0
        middle[:] = fires * faces.max() * [0.72, 0.68]
        scores[0, :, 0] = 1 - faces
        return [boxes, scores, points]

    monkeypatch.setattr(anchorcli.Model, "run", with_a_weak_middle_level)
    unmeasured = estimate(model).unmeasured
    assert [base for level, base in unmeasured if level == 4] == [1]


def test_a_small_object_is_enlarged_up_to_eight_times(model, monkeypatch):
    zooms, sight = [], recover.sight

    def watched(reading, run, views, target, *rest):
        zooms[:] = [view.zoom / target.view.zoom for view in views]
        return sight(reading, run, views, target, *rest)

    monkeypatch.setattr(recover, "sight", watched)
    assert estimate(model, (180, 130, 208, 158)).estimated
    assert 7 < np.max(zooms) <= 8


@pytest.mark.parametrize(("finds", "is_estimated"), [(12, True), (9, False)])
def test_a_start_must_find_the_object_in_a_third_of_the_views(
    model, monkeypatch, finds, is_estimated
):
    views_of = recover.views_of

    def mostly_empty(*given, **options):
        views = views_of(*given, **options)
        return [view if k % 32 < finds else NOTHING for k, view in enumerate(views)]

    monkeypatch.setattr(recover, "views_of", mostly_empty)
    if is_estimated:
        assert estimate(model).estimated
    else:
        with pytest.raises(anchorcli.InputError, match="no anchor sizes"):
            estimate(model)


@pytest.mark.parametrize(
    ("side", "is_corrected"), [(150, True), (120, False), (90, True), (70, False), (52, True)]
)
def test_a_cut_object_is_shown_at_a_size_for_each_of_three_levels(monkeypatch, side, is_corrected):
    def read(view):
        """The object's visible part, a fifth too large, if it is shown at about `side` pixels."""
        center, half = 200 * view.zoom + view[2:], 50 * view.zoom
        low, high = np.clip([center - half, center + half], 0, 400)
        is_found = abs(2 * half[0] / side - 1) < 0.1
        size = 1.2 * (high - low) if is_found else (1, 1)
        return finding((*(low + high) / 2, *size, 1)).read(())

    yolo = SimpleNamespace(centers_show_sizes=False, read=read)
    corrected = SimpleNamespace(read=finding((0, 0, 1, 1, 1)).read)
    monkeypatch.setattr(recover, "_with_sizes", lambda *given: corrected)
    maker = SimpleNamespace(model=MODEL)
    _, target = recover._scaled_to_edges(maker, yolo, lambda view: view, TARGET)
    assert target.box[2:] == pytest.approx(100 / 1.2 if is_corrected else 100)
