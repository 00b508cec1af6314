"""Each limit by which predictions are judged, from both sides."""

import numpy as np
import pytest

import anchorcli
from anchorcli import InputError
from anchorcli.analysis.predictions.evidence import _beats_chance, _confusion


def overlaps(*runs):
    """100 IoUs from pairs of a count and an IoU, and then zeros."""
    values = [iou for count, iou in runs for _ in range(count)]
    return np.array(values + [0.0] * (100 - len(values)))


@pytest.mark.parametrize(
    ("stated", "elsewhere", "per_image", "beats"),
    [
        # N equal leads are the square root of N standard errors.
        ([(10, 0.6)], [], 1, True),
        ([(8, 0.6)], [], 1, False),
        ([(15, 0.6)], [], 3, True),
        ([(15, 0.6)], [], 5, False),
        # The same boxes are found in other images, as with a fixed camera.
        ([(41, 0.76)], [(41, 0.76)], 1, True),
        ([(39, 0.76)], [(39, 0.76)], 1, False),
        ([(41, 0.74)], [(41, 0.74)], 1, False),
        # All the hits are in one image.
        ([(17, 0.6)], [(4, 0.6)], 50, True),
        ([(17, 0.6)], [(5, 0.6)], 50, False),
        ([(14, 0.6)], [], 50, False),
    ],
)
def test_what_counts_as_better_than_chance(stated, elsewhere, per_image, beats):
    image = np.arange(100) // per_image
    assert _beats_chance(overlaps(*stated), overlaps(*elsewhere), image) == beats


@pytest.mark.parametrize(
    ("counts", "refused"),
    [
        ({(0, 1): 16, (1, 1): 4, (2, 2): 20}, True),
        ({(0, 1): 14, (1, 1): 6, (2, 2): 20}, False),
        ({(0, 1): 4, (2, 2): 20}, False),
        ({(0, 1): 4, (1, 2): 3, (2, 0): 3, (0, 0): 1}, True),
        ({(0, 1): 4, (1, 2): 2, (2, 0): 2, (0, 0): 1}, False),
    ],
)
def test_what_counts_as_another_numbering_of_the_classes(counts, refused):
    said, truth = np.repeat(list(counts), list(counts.values()), 0).T
    assert bool(_confusion(said, truth, np.arange(3), "012", "abc")) == refused


def compared(covered, others, thin_size=37):
    """The recall where of so many (boxes, found), the first are covered and the others not."""
    boxes, seen = [], []
    for (count, found), sides in (covered, [37, 37]), (others, [3 * thin_size, thin_size / 3]):
        boxes += [[20 + k % 17 * 20, 20 + k % 19 * 20, *sides] for k in range(count)]
        seen += [k < found for k in range(count)]
    boxes = np.array(boxes)[:, None]
    dataset = anchorcli.Dataset.from_arrays(boxes, (800, 800), box_format="xywh")
    results = [
        {"image_id": k, "category_id": 0, "bbox": box[0] + (not hit) * np.array([300, 0, 0, 0])}
        | {"score": 1}
        for k, (box, hit) in enumerate(zip(boxes, seen, strict=True))
    ]
    result = anchorcli.coverage(anchorcli.load("torchvision-retinanet"), dataset)
    return anchorcli.recall(result, results)


@pytest.mark.parametrize(
    ("covered", "others", "conclusion"),
    [
        ((1000, 950), (1000, 895), "anchors"),
        ((1000, 950), (1000, 905), "not-anchors"),
        ((200, 160), (200, 158), "not-anchors"),  # The interval ends at 9 points.
        ((200, 160), (200, 154), "unclear"),  # At 11.
        ((100, 100), (30, 10), "anchors"),
        ((100, 100), (29, 10), "unclear"),
    ],
)
def test_the_gaps_that_blame_and_clear_the_anchors(covered, others, conclusion):
    assert compared(covered, others).conclusion == conclusion


@pytest.mark.parametrize(("size", "has_gap"), [(40, True), (41, False)])
def test_boxes_are_compared_within_a_third_of_an_octave(size, has_gap):
    assert (compared((50, 40), (50, 40), size).gap is not None) == has_gap


@pytest.mark.parametrize(("images", "refused"), [(6, False), (7, True)])
def test_a_folder_without_predictions_is_a_split_if_it_is_a_twentieth(scene, images, refused):
    names = [f"{'rare' if k < images else 'usual'}/{k}.jpg" for k in range(120)]
    boxes = scene.xywh.reshape(-1, 12, 4)
    dataset = anchorcli.Dataset.from_arrays(boxes, (480, 640), names=names, box_format="xywh")
    results = scene.results(
        scene.image >= images, image_id=scene.image, category_id=0 * scene.label
    )
    if refused:
        with pytest.raises(InputError, match="no prediction for 7 of"):
            anchorcli.recall(scene.covering(dataset), results)
    else:
        assert (
            "no prediction for 6 of" in anchorcli.recall(scene.covering(dataset), results).notes[0]
        )


@pytest.mark.parametrize(("boxes", "judged"), [(29, False), (30, True)])
def test_a_few_boxes_are_not_tested_against_chance(boxes, judged):
    corners = np.array([[[10 * k, 20 * k, 8, 8]] for k in range(1, boxes + 1)])
    dataset = anchorcli.Dataset.from_arrays(corners, (800, 800), box_format="xywh")
    places = [corners[0, 0], *np.roll(corners[1:, 0], 1, 0)]
    results = [
        {"image_id": k, "category_id": 0, "bbox": b, "score": 1} for k, b in enumerate(places)
    ]
    result = anchorcli.coverage(anchorcli.load("torchvision-retinanet"), dataset)
    if judged:
        with pytest.raises(InputError, match="chance"):
            anchorcli.recall(result, results)
    else:
        assert anchorcli.recall(result, results).total.found == 1


def test_predictions_that_are_off_by_a_pixel_are_not_called_scaled(scene):
    found = anchorcli.recall(scene.coverage, scene.results(bbox=scene.xywh * 1.0024))
    assert found.total.share == 1
    with pytest.raises(InputError, match=r"scaled by 0\.997 across"):
        anchorcli.recall(scene.coverage, scene.results(bbox=scene.xywh * 1.003))
