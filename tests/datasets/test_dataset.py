import pickle

import numpy as np
import pytest

from anchorcli import Dataset, InputError, coverage, load

FIELDS = {
    "format": "mine",
    "names": ["a", "b"],
    "shapes": [[100, 200], [50, 50]],
    "boxes": [[0, 0, 9, 9], [1, 1, 9, 9], [2, 2, 9, 9]],
    "image": [1, 0, 1],
    "label": [0, 1, 1],
    "classes": ["cat", "dog"],
}


def test_rows_are_sorted_by_image_and_keep_their_order_within_one():
    dataset = Dataset(**FIELDS)
    assert (dataset.image.tolist(), dataset.label.tolist()) == ([0, 1, 1], [1, 0, 1])
    assert dataset.boxes[:, 0].tolist() == [1, 0, 2]
    assert repr(dataset) == "<Dataset: mine, 2 images, 3 boxes, 2 classes>"


def test_shuffled_rows_give_the_same_positives():
    rng = np.random.default_rng(0)
    corners, image = rng.uniform(0, 200, (60, 2)), np.arange(60) // 6
    boxes = np.hstack([corners, corners + rng.uniform(20, 99, (60, 2))])
    datasets = (
        Dataset("", "abcdefghij", [[300, 300]] * 10, boxes[rows], image[rows], [0] * 60, ["x"])
        for rows in (np.arange(60), rng.permutation(60))
    )
    ordered, shuffled = (coverage(load("ssd300"), d).boxes.positives.sum() for d in datasets)
    assert ordered == shuffled


def test_it_owns_its_data_and_nobody_can_edit_the_arrays():
    boxes, image, names = np.array(FIELDS["boxes"], float), np.array([0, 0, 1]), ["a", "b"]
    dataset = Dataset(**FIELDS | {"boxes": boxes, "image": image, "names": names})
    boxes[:], image[:], names[0] = 7, 1, "z"
    assert (dataset.boxes[0, 2], dataset.image[0], dataset.names[0]) == (9, 0, "a")
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        arrays = each.boxes, each.image, each.label, each.shapes
        assert not any(array.flags.writeable for array in arrays)


def test_fractions_become_pixels_once_the_sizes_are_known():
    dataset = Dataset(**FIELDS | {"boxes": [[0, 0, 0.5, 0.5]] * 3}, normalized=True)
    assert (dataset.normalized, dataset.boxes[0].tolist()) == (False, [0, 0, 100, 50])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": [0, 1, 2]}, "`image` must hold whole numbers from 0 to 1"),
        ({"image": [0, 0.5, 1]}, "`image` must hold whole"),
        ({"label": [0, -1, 0]}, "`label` must hold whole"),
        ({"label": [0]}, r"`label` has dimensions \(1,\)"),
        ({"label": ["cat"] * 3}, "`label` must be an array of numbers"),
        ({"shapes": [[100, 200]]}, "`shapes` has dimensions"),
        ({"boxes": [[0, 0, 9]] * 3}, "`boxes` has dimensions"),
        ({"boxes": [[0, 0, 9, 9], [5, 5, 2, 9], [0, 0, 9, 9]]}, "row 1 of `boxes`"),
        ({"boxes": [[0, 0, np.inf, 9], [0, 0, 9, np.nan], [0, 0, 9, 9]]}, "row 0 of `boxes`"),
        ({"names": 2}, "`names` must be a list"),
        ({"sources": ["x"]}, "one path per image"),
    ],
)
def test_a_mistake_in_a_hand_built_dataset_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Dataset(**FIELDS | change)


def test_from_arrays_takes_what_a_training_loader_yields():
    boxes = [np.array([[10, 20, 30, 40], [5, 5, 0, 9]], np.int16), [], [[1, 2, 3, 4]]]
    dataset = Dataset.from_arrays(
        boxes, (100, 200), [[1, 0], [], [0]], classes=["cat", "dog"], box_format="xywh"
    )
    assert dataset.boxes.tolist() == [[10, 20, 40, 60], [1, 2, 4, 6]]
    assert (dataset.image.tolist(), dataset.label.tolist()) == ([0, 2], [1, 0])
    assert (dataset.shapes.tolist(), dataset.skipped) == ([[100, 200]] * 3, {"degenerate": 1})


@pytest.mark.parametrize(("labels", "name"), [(None, "object"), ([["cat"]], "cat"), ([[7.0]], "7")])
def test_from_arrays_takes_fractions_and_any_kind_of_label(labels, name):
    dataset = Dataset.from_arrays(
        [[[0.5, 0.5, 0.5, 0.25]]], [[80, 40]], labels, box_format="cxcywh"
    )
    assert (dataset.boxes.tolist(), dataset.classes) == ([[10, 30, 30, 50]], [name])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [[1, 2, 3, 4]]}, r"`boxes\[0\]` has dimensions"),
        ({"boxes": [[[50, 50, 9, 9]] * 5]}, "box_format"),
        ({"shapes": [[9, 9], [9, 9]]}, "`shapes` has dimensions"),
        ({"labels": [[0, 1]]}, "one label per box"),
        ({"labels": [[2]], "classes": ["a"]}, "`labels` must hold"),
        ({"names": ["a", "b"]}, "2 names for 1 image"),
        ({"box_format": "ltrb"}, "`box_format` cannot be"),
    ],
)
def test_from_arrays_refuses_what_does_not_fit_together(change, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**{"boxes": [[[1, 2, 3, 4]]], "shapes": (99, 99)} | change)


def test_classes_may_be_a_dict_by_id_as_ultralytics_has_them():
    boxes = [[[1, 2, 30, 40]] * 2]
    dataset = Dataset.from_arrays(boxes, (50, 50), [[5, 1]], classes={1: "cat", 5: "dog"})
    assert [dataset.classes[k] for k in dataset.label] == ["dog", "cat"]
