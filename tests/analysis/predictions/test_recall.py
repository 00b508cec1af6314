import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import anchorcli
from anchorcli import InputError


def chance(scene, rate, seed=1):
    return np.random.default_rng(seed).random(len(scene.image)) < rate


def test_recall_is_counted_by_status_and_size(scene):
    keep = chance(scene, 0.7)
    found = anchorcli.recall(scene.coverage, scene.results(keep))
    assert found.found.tolist() == keep.tolist()
    small = scene.xywh[:, 2:].prod(1) < 32**2
    for status, rows in ("covered", ~scene.thin), ("forced", scene.thin):
        assert found.by_status[status] == (rows.sum(), (rows & keep).sum())
        assert found.by_size["16-32"][status] == ((rows & small).sum(), (rows & small & keep).sum())


def test_boxes_marked_ignore_get_a_note_on_pycocotools(scene):
    dataset = replace(scene.coverage.dataset, skipped={"ignored": 2})
    found = anchorcli.recall(
        replace(scene.coverage, dataset=dataset), scene.results(chance(scene, 0.7))
    )
    assert any("leaves out 2 boxes" in note for note in found.notes)


def test_equal_losses_clear_the_anchors_and_unequal_ones_blame_them(scene):
    equal = anchorcli.recall(scene.coverage, scene.results(chance(scene, 0.7)))
    assert equal.conclusion == "not-anchors"
    assert "The anchors are not the problem" in equal.advice[1]
    keep = chance(scene, np.where(scene.thin, 0.5, 0.9))
    unequal = anchorcli.recall(scene.coverage, scene.results(keep))
    assert unequal.conclusion == "anchors"
    assert unequal.gap.low < 0.4 < unequal.gap.high


def test_boxes_that_are_lost_together_in_their_images_widen_the_interval(scene):
    """The spread of the gap over resampled images is the standard error that it should state."""
    random = np.random.default_rng(0)
    keep = np.where(scene.thin, (random.random(120) < 0.5)[scene.image], chance(scene, 0.97))
    gap = anchorcli.recall(scene.coverage, scene.results(keep)).gap
    kinds = ~scene.thin, scene.thin
    hits, boxes = ([np.bincount(scene.image, rows & k) for rows in kinds] for k in (keep, True))
    draws = random.integers(120, size=(2000, 120))
    covered, others = (h[draws].sum(1) / n[draws].sum(1) for h, n in zip(hits, boxes, strict=True))
    low, high = np.percentile(covered - others, [2.5, 97.5])
    assert gap.high - gap.low == pytest.approx(high - low, rel=0.08)


def test_the_misses_that_the_gap_explains_are_counted_among_the_compared_boxes(scene):
    boxes, tiny = scene.xywh.copy(), scene.thin & chance(scene, 0.3, seed=2)
    boxes[tiny, 2:] = 5
    dataset = anchorcli.Dataset.from_arrays(boxes.reshape(-1, 12, 4), (480, 640), box_format="xywh")
    keep = ~scene.thin | chance(scene, 0.5)
    results = scene.results(keep, image_id=scene.image, category_id=0 * scene.label, bbox=boxes)
    words = anchorcli.recall(scene.covering(dataset), results).advice[1]
    compared = scene.thin & ~tiny
    assert f"Of the {compared.sum()} other boxes" in words
    assert f"misses {(compared & ~keep).sum()}, " in words
    assert f"also misses {(tiny & ~keep).sum()} of sizes" in words


@pytest.mark.parametrize("images", [2, 8])
def test_few_boxes_clear_nothing(scene, images):
    few = scene.covering(scene.coverage.dataset.subset(np.arange(120) < images))
    found = anchorcli.recall(few, scene.results((scene.image < images) & chance(scene, 0.6)))
    assert found.conclusion == "unclear"
    assert "too few boxes" in found.advice[1]


def test_small_boxes_that_are_hard_to_see_do_not_count_against_the_anchors():
    random, detector = np.random.default_rng(0), anchorcli.load("torchvision-retinanet")
    size = 2 ** random.uniform(3, 6, 6000)
    thin = random.random(6000) < np.interp(size, [16, 64], [0.9, 0.1])
    sides = size[:, None] * np.where(thin[:, None], [3, 1 / 3], 1)
    corner = random.uniform(0, 280, (6000, 2))
    boxes = np.hstack([corner, sides])
    dataset = anchorcli.Dataset.from_arrays(boxes.reshape(-1, 3, 4), (480, 640), box_format="xywh")
    seen = random.random(6000) < np.interp(size, [8, 64], [0.6, 1])
    results = [
        {"image_id": k // 3, "category_id": 0, "bbox": boxes[k], "score": 1}
        for k in np.flatnonzero(seen)
    ]
    found = anchorcli.recall(anchorcli.coverage(detector, dataset), results)
    assert found.by_status["covered"].share > found.by_status["forced"].share + 0.1
    assert found.conclusion != "anchors"
    assert found.gap.low < 0 < found.gap.high


@pytest.mark.parametrize(("tiny_recall", "conclusion"), [(0.9, "not-anchors"), (0.2, "unclear")])
def test_a_size_without_covered_boxes_is_an_open_question_if_it_is_lost(
    scene, tiny_recall, conclusion
):
    boxes, tiny = scene.xywh.copy(), scene.thin & chance(scene, 0.6, seed=2)
    boxes[tiny, 2:] = 5
    dataset = anchorcli.Dataset.from_arrays(boxes.reshape(-1, 12, 4), (480, 640), box_format="xywh")
    keep = chance(scene, np.where(tiny, tiny_recall, 0.9))
    results = scene.results(keep, image_id=scene.image, category_id=0 * scene.label, bbox=boxes)
    assert anchorcli.recall(scene.covering(dataset), results).conclusion == conclusion


def test_every_way_to_write_the_same_predictions_finds_the_same_boxes(scene, tmp_path):
    keep = chance(scene, 0.7)
    labels = scene.yolo_files(tmp_path / "data/labels", score="")
    (labels.parent / "classes.txt").write_text("car\nbus\nvan\n")
    as_yolo = scene.covering(anchorcli.read_dataset(labels.parent, image_shape=(480, 640)))
    files = scene.yolo_files(tmp_path / "run/labels", keep).parent
    names = np.array(["car", "bus", "van"])[scene.label]
    for result, predictions in [
        (scene.coverage, files),
        (scene.coverage, scene.results(keep, image_id=(500 - scene.image).astype(str))),
        (scene.coverage, scene.results(keep, category_id=names)),
        (as_yolo, files),
        (as_yolo, scene.results(keep, image_id=scene.image)),
        (as_yolo, scene.results(keep, image_id=scene.image, category_id=scene.label)),
    ]:
        assert anchorcli.recall(result, predictions).found.tolist() == keep.tolist()


def test_a_large_file_is_read_in_batches(scene, tmp_path):
    keep = chance(scene, 0.7)
    (tmp_path / "p.json").write_text(json.dumps(scene.results(keep) * 20))
    assert (tmp_path / "p.json").stat().st_size > 1 << 20
    assert anchorcli.recall(scene.coverage, tmp_path / "p.json").found.tolist() == keep.tolist()


def test_classes_can_be_named_and_low_scores_left_out(scene):
    results = scene.results(category_id=3 - scene.label, score=np.where(scene.thin, 0.1, 0.9))
    names = ["background", "van", "bus", "car"]
    found = anchorcli.recall(scene.coverage, results, classes=names, min_score=0.5)
    assert found.found.tolist() == (~scene.thin).tolist()
    with pytest.raises(InputError, match="Lower `min_score`"):
        anchorcli.recall(scene.coverage, results, classes=names, min_score=0.95)


def test_a_fixed_camera_is_not_taken_for_other_images(scene):
    boxes = np.tile(scene.xywh[:12], (20, 1, 1))
    dataset = anchorcli.Dataset.from_arrays(boxes, (480, 640), box_format="xywh")
    rows = [(image, box) for image in range(20) for box in boxes[image, :8]]
    results = [{"image_id": k, "category_id": 0, "bbox": box, "score": 1} for k, box in rows]
    assert anchorcli.recall(scene.covering(dataset), results).total == (240, 160)


def test_a_weak_model_on_three_images_is_not_taken_for_chance(scene):
    few = scene.covering(scene.coverage.dataset.subset(np.arange(120) < 3))
    keep = (scene.image < 3) & (np.arange(len(scene.image)) % 4 == 0)
    assert anchorcli.recall(few, scene.results(keep)).total == (36, 9)


def shifted(xywh, share):
    return np.hstack([xywh[:, :2] + xywh[:, 2:] * share, xywh[:, 2:]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"image_id": s.image + 1000}, "lacks 120 of the 120 images"),
        (lambda s: {"image_id": 500 - (s.image + 7) % 120}, "chance"),
        (lambda s: {"keep": s.image < 24}, "no prediction for 96 of the 120 images"),
        (lambda s: {"keep": s.image < 0}, "no predictions"),
        (lambda s: {"category_id": s.label + 2}, "class 4, which the dataset does not have"),
        (lambda s: {"category_id": 3 - s.label}, "number the classes differently"),
        (lambda s: {"bbox": np.c_[s.xywh[:, :2], shifted(s.xywh, 1)[:, :2]]}, "x1, y1, x2, y2"),
        (lambda s: {"bbox": shifted(s.xywh, 0.5)}, "better as cx, cy"),
        (lambda s: {"bbox": s.xywh / [640, 480, 640, 480]}, "w, h in fractions"),
        (lambda s: {"bbox": s.xywh * 800 / 480}, "network's input|scaled by 0.6"),
        (lambda s: {"bbox": s.xywh * 1.04}, "scaled by 0.962"),
        (lambda s: {"bbox": s.xywh[:, :3]}, "not COCO results"),
        (lambda s: {"score": np.where(s.thin, np.nan, 1)}, "not finite"),
    ],
)
def test_predictions_that_do_not_belong_are_refused(scene, change, message):
    with pytest.raises(InputError, match=message):
        anchorcli.recall(scene.coverage, scene.results(**change(scene)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"score": ""}, "line 1: it has 5 numbers"), ({"score": " 7"}, "not a score")],
)
def test_yolo_files_without_scores_are_refused(scene, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        anchorcli.recall(scene.coverage, scene.yolo_files(tmp_path / "p", slice(20), **options))


def test_yolo_files_in_pixels_are_refused(scene, tmp_path):
    with pytest.raises(InputError, match="w, h in pixels"):
        anchorcli.recall(scene.coverage, scene.yolo_files(tmp_path / "p", scale=1))


def test_a_split_that_the_model_never_saw_is_refused(scene, tmp_path):
    scene.yolo_files(tmp_path / "data/labels/train", scene.image < 100, score="")
    scene.yolo_files(tmp_path / "data/labels/val", scene.image >= 100, score="")
    both = scene.covering(anchorcli.read_dataset(tmp_path / "data", image_shape=(480, 640)))
    with pytest.raises(InputError, match=r"20 of the 120 images.*val/0100"):
        anchorcli.recall(both, scene.yolo_files(tmp_path / "p", scene.image < 100))


def test_damaged_files_give_a_result_or_an_input_error(scene, tmp_path):
    one = scene.covering(scene.coverage.dataset.subset(np.arange(120) == 0))
    text = scene.yolo_files(tmp_path / "p", scene.image == 0) / "0000.txt"
    samples = json.dumps(scene.results(scene.image == 0)).encode(), text.read_bytes()
    inserts = b'- 0 e308 e-320 NaN null " , [ } \xff \n 99999999999999999999 true'.split(b" ")
    random, read = np.random.default_rng(0), 0
    for k in range(120):
        data, path = samples[k % 2], (tmp_path / "p.json", text)[k % 2]
        at, insert = random.integers(len(data)), inserts[random.integers(len(inserts))]
        path.write_bytes(data[:at] + insert + data[at + random.integers(4) :])
        with suppress(InputError):
            read += anchorcli.recall(one, path).total.found >= 9
    assert 0 < read < 120


def test_the_command_reports_recall_in_every_form(cli, scene, tmp_path):
    keep = chance(scene, 0.7)
    (tmp_path / "p.json").write_text(json.dumps(scene.results(keep)))
    command = "coverage", scene.path, "-p", "torchvision-retinanet", "--predictions", "p.json"
    record = cli(*command, "--json", "--per-box", "boxes.json").json["predictions"]
    assert (record["found"], record["conclusion"]) == (keep.sum(), "not-anchors")
    boxes = json.loads((tmp_path / "boxes.json").read_text())
    assert [box["found"] for box in boxes] == keep.tolist()
    piped = cli(*command)
    rows = {row["name"]: row for row in piped.rows if row["group"] == "recall"}
    assert int(rows["forced"]["found"]) == (keep & scene.thin).sum()
    assert "not the problem" in piped.err
    screen = cli(*command, terminal=True).out
    assert "if forced" in screen
    assert len(screen.splitlines()) <= 24
    capped = cli(*command, "--json", "--max-predictions", "1").json["predictions"]["found"]
    assert capped == len(set(zip(scene.image[keep], scene.label[keep], strict=True)))
    assert "leaves no prediction" in cli(*command, "--max-predictions", "0").err
    assert "comparison" in cli(*command, "-p", "ssd300").err
    assert "replace an input" in cli(*command, "--per-box", "p.json").err
