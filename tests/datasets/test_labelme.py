import json

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset


def shape(kind, *points, label="cat", group=None):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group}


def test_a_rectangle_may_be_drawn_from_any_corner(read):
    dataset = read({"shapes": [shape("rectangle", [40, 20], [10, 60]), shape("point", [1, 2])]})
    assert dataset.boxes.tolist() == [[10, 20, 40, 60]]
    assert dataset.notes == ("left out shapes that are not boxes: 1 point.",)


def test_polygons_of_one_label_and_group_are_one_object(read):
    pieces = [shape("polygon", [x, 0], [x + 5, 9], [x, 9], group=0) for x in (0, 20, 40, 60)]
    pieces[2]["label"], pieces[3]["label"] = "dog", "__ignore__"
    dataset = read({"shapes": pieces})
    assert dataset.boxes.tolist() == [[0, 0, 25, 9], [40, 0, 45, 9]]
    assert dataset.skipped == {"merged": 1, "ignored": 1}


def test_an_old_file_starts_with_its_image_and_has_no_size(tree):
    old = {
        "imageData": "A" * 99_000,
        "imagePath": "..\\b.jpg",
        "shapes": [{"label": "café", "points": [[1, 2], [5, 6]]}],
    }
    text = json.dumps(old, ensure_ascii=False).encode("cp1252")
    dataset = read_dataset(tree({"a.json": text, "a.jpg": (30, 40)}))
    assert (dataset.names, dataset.classes, dataset.shapes.tolist()) == (
        ["b.jpg"],
        ["café"],
        [[30, 40]],
    )


def test_a_coco_copy_among_many_files_is_read_only_on_request(tree, coco):
    folder = tree({f"{i}.json": {"shapes": []} for i in range(12)} | {"all.json": coco({})})
    assert len(read_dataset(folder).names) == 12
    assert read_dataset(folder, format="coco").names == ["a.jpg"]


def test_a_broken_shape_is_named(read):
    with pytest.raises(InputError, match=r"shapes\[0\]\.points"):
        read({"shapes": [shape("polygon", [1, 2, 3])]})
