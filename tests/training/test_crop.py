from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.datasets.dataset import Dataset
from anchorcli.training.crop import augment, crop_dataset, sample_crops

SHAPES = [(16, 16), (16, 320), (2000, 100), (17, 23), (375, 500), (1, 1), (1, 7), (65536, 65536)]
BOXES = [[20, 30, 380, 290], [200, 100, 260, 200], [10, 10, 30, 40]]


def random_boxes(rng, shape, count):
    """Boxes of all sizes, some of which pass the picture's edge."""
    sides = np.array(shape[::-1])
    center, half = rng.random((count, 2)) * sides, rng.uniform(0.1, 0.8, (count, 2)) ** 2 * sides
    return np.hstack([center - half, center + half])


def random_dataset(images, seed=0):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(16, 320, (images, 2))
    counts = rng.integers(0, 6, images)
    boxes = np.vstack([random_boxes(rng, *each) for each in zip(shapes, counts, strict=True)])
    image = np.repeat(np.arange(images), counts)
    names = [f"{i}.jpg" for i in range(images)]
    return Dataset("csv", names, shapes, boxes, image, np.arange(len(boxes)) % 3, "abc")


def iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def check_crop(crop, boxes, image_shape, every_object):
    """Every rule of the recipe, in plain Python. Returns the indices of the boxes kept."""
    (height, width), (x1, y1, x2, y2) = image_shape, crop.window
    assert 0 <= x1 < x2 <= width
    assert 0 <= y1 < y2 <= height
    assert 10 * (x2 - x1) * (y2 - y1) >= width * height
    assert 0.5 <= (x2 - x1) * height / ((y2 - y1) * width) <= 2
    kept = [
        i for i, b in enumerate(boxes) if x1 < (b[0] + b[2]) / 2 < x2 if y1 < (b[1] + b[3]) / 2 < y2
    ]
    if crop.mode == "whole" or crop.fallback:
        assert crop.window == (0, 0, width, height)
    else:
        overlaps = [iou(boxes[i], crop.window) for i in kept]
        assert (min if every_object else max)(overlaps) >= (crop.min_iou or 0)
    across, down = crop.shape.width / (x2 - x1), crop.shape.height / (y2 - y1)
    for i, moved in zip(kept, crop.boxes.tolist(), strict=True):
        left, right = (max(boxes[i][0], x1) - x1) * across, (min(boxes[i][2], x2) - x1) * across
        top, bottom = (max(boxes[i][1], y1) - y1) * down, (min(boxes[i][3], y2) - y1) * down
        if crop.flipped:
            left, right = crop.shape.width - right, crop.shape.width - left
        assert moved == pytest.approx([left, top, right, bottom], abs=1e-9)
    return kept


@given(
    st.sampled_from(SHAPES) | st.tuples(st.integers(16, 320), st.integers(16, 320)),
    st.integers(0, 8),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_every_crop_keeps_to_its_limits(image_shape, count, every_object, seed):
    boxes = random_boxes(np.random.default_rng(seed), image_shape, count)
    crops = sample_crops(
        boxes, image_shape, 40, shape=(120, 200), seed=seed, every_object=every_object
    )
    assert len(crops) == 40
    for crop in crops:
        assert crop.shape == (120, 200)
        assert crop.objects.tolist() == check_crop(crop, boxes.tolist(), image_shape, every_object)


@pytest.mark.parametrize("every_object", [False, True])
def test_a_datasets_crops_keep_to_their_own_images_limits(every_object, monkeypatch):
    monkeypatch.setattr("anchorcli.training.patches._BLOCK", 4500)
    dataset = random_dataset(2500)
    for image, crop in enumerate(crop_dataset(dataset, shape=300, every_object=every_object)):
        rows = np.flatnonzero(dataset.image == image)
        boxes, shape = dataset.boxes[rows].tolist(), dataset.shapes[image].tolist()
        assert crop.objects.tolist() == rows[check_crop(crop, boxes, shape, every_object)].tolist()


def test_modes_and_flips_are_even():
    crops = sample_crops(BOXES, (300, 400), 7000)
    modes = Counter((crop.mode, crop.min_iou) for crop in crops)
    minimums = [("min-iou", value) for value in (0.1, 0.3, 0.5, 0.7, 0.9)]
    assert set(modes) == {("whole", None), ("free", None), *minimums}
    assert all(900 < count < 1100 for count in modes.values())
    assert 0.48 < crops.flipped.mean() < 0.52


def test_patches_span_their_limits_and_reach_every_edge():
    crops = sample_crops([[0, 0, 2000, 100]], (100, 2000), 7000)
    windows = crops.windows[crops.min_iou == 0] / [2000, 100, 2000, 100]
    width, height = (windows[:, 2:] - windows[:, :2]).T
    assert [(width * height).min(), (width * height).max()] == pytest.approx([0.1, 1], abs=0.01)
    assert [(width / height).min(), (width / height).max()] == pytest.approx([0.5, 2], abs=0.05)
    assert windows[height < 1, 1].min() == 0
    assert windows[height < 1, 3].max() == 1


@pytest.mark.parametrize("count", [700, 70_000])
def test_a_patch_gets_fifty_tries_however_many_are_sampled(count):
    # A free patch of a 1000 px square holds the point (3.5, 3.5) in 1.52% of tries, by a
    # separate simulation of the authors' sampler, and 0.9848 ** 50 is 0.465.
    crops = sample_crops([[3, 3, 4, 4]], 1000, count)
    free = crops.fallback[crops.min_iou == 0]
    assert free.mean() == pytest.approx(0.465, abs=1.5 / len(free) ** 0.5)


def test_a_small_object_cannot_reach_any_minimum_iou():
    crops = sample_crops([[100, 100, 110, 110]], 300, 200)
    assert crops.fallback.tolist() == [crop.mode == "min-iou" for crop in crops]


def test_a_small_neighbor_fails_a_patch_only_with_every_object():
    boxes = [[0, 0, 100, 100], [49, 49, 51, 51]]
    lenient, strict = (sample_crops(boxes, 100, 300, every_object=each) for each in (False, True))
    assert not lenient.fallback[lenient.min_iou == 0.5].any()
    assert strict.fallback[strict.min_iou == 0.5].all()


def test_a_seed_repeats_and_another_differs():
    first, again, other = (sample_crops(BOXES, (300, 400), seed=seed) for seed in (5, 5, 6))
    for column in ("min_iou", "windows", "flipped", "boxes"):
        np.testing.assert_array_equal(getattr(first, column), getattr(again, column))
    assert first.windows.tolist() != other.windows.tolist()
    assert first[-1].window == tuple(first.windows[11])


def test_augment_keeps_shapes_and_classes_and_counts_what_it_loses():
    dataset = random_dataset(200)
    cropped, crops = augment(dataset, seed=3), crop_dataset(dataset, shape=1, seed=3)
    assert cropped.shapes.tolist() == dataset.shapes.tolist()
    sides = np.tile(dataset.shapes[cropped.image, ::-1], 2)
    np.testing.assert_allclose(cropped.boxes / sides, crops.boxes)
    assert cropped.label.tolist() == (crops.objects % 3).tolist()
    assert cropped.skipped == {"cropped-out": len(dataset.boxes) - len(cropped.boxes)}
    assert cropped.notes[-1].startswith(f"{crops.fallback.sum()} of 200 crops")


def test_augment_takes_a_dataset_without_images():
    assert len(augment(random_dataset(3).subset(np.zeros(3, bool))).boxes) == 0


def test_a_dataset_needs_its_image_sizes():
    dataset = random_dataset(5)
    dataset = replace(dataset, shapes=0 * dataset.shapes)
    with pytest.raises(InputError, match="image_shape"):
        augment(dataset)


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        (BOXES, {"count": 0}, "1 to 100,000"),
        (BOXES * 1000, {"count": 5000}, "1 to 3,333"),
        (BOXES, {"seed": -1}, "negative"),
        ([[5, 5, 5, 9]], {}, "not a box"),
    ],
)
def test_bad_requests_are_refused(boxes, options, message):
    with pytest.raises(InputError, match=message):
        sample_crops(boxes, 400, **options)
