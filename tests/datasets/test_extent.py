import json

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

STRAY = {"test/try.txt": "0 .5 .5 .2 .2", "test/try.png": (9, 9)}
PHOTOS = {f"train/p{k}.png": (9, 9) for k in range(6)}
UNREAD = {
    "a list": {"wider.txt": "".join(f"p{k}.png\n1\n1 2 3 4\n" for k in range(6))},
    "one file": {"via.json": {f"p{k}.png": {"regions": [1, 2, 3, 4]} for k in range(6)}},
    "a file each": {f"train/p{k}.xml": "<outputs/>" for k in range(6)} | PHOTOS,
    "no images": {f"boxes/p{k}.txt": "cat 10 20 40 60" for k in range(6)},
    "not text": {"train.tfrecord": b"\0\1", **PHOTOS},
    "by its name": {"annotations.mat": b"\0\1", **PHOTOS},
}


@pytest.mark.parametrize("unread", UNREAD.values(), ids=UNREAD)
def test_a_stray_label_is_not_taken_for_a_dataset_that_cannot_be_read(tree, unread):
    folder = tree(STRAY | unread)
    with pytest.raises(InputError, match="label 1 image, but more images seem to be labeled"):
        read_dataset(folder)
    assert len(read_dataset(folder, format="yolo").boxes) == 1


def test_the_start_of_a_long_file_stands_for_the_rest(tree):
    labels = {f"labels/{k}.txt": "0 .5 .5 .2 .2" for k in range(20)}
    listed = "".join(f"p{k}.png\n" + "10 20 30 40\n" * 1000 for k in range(30))
    with pytest.raises(InputError, match=r"such as wider\.txt"):
        read_dataset(tree(labels | {"wider.txt": listed}))


def test_a_broken_dataset_is_not_passed_over_for_a_stray_label(tree):
    lines = "".join(f"p{k}.png 1,2,3,4,0\n" for k in range(6)) + "p7.png 1,2"
    with pytest.raises(InputError, match=r"list\.txt, line 7"):
        read_dataset(tree(STRAY | {"list.txt": lines}))


def test_images_that_nothing_labels_get_a_note(tree):
    assert read_dataset(tree(STRAY | {"a.png": (9, 9)})).notes == ()
    notes = read_dataset(tree(PHOTOS)).notes
    assert notes == ("found no annotations for 7 other images in the folder.",)


def labelme(*kinds):
    return {"shapes": [{"shape_type": kind, "points": [[1, 2], [30, 40]]} for kind in kinds]}


def test_a_file_whose_objects_are_mostly_not_boxes_is_refused(read, coco, voc):
    assert len(read(labelme("rectangle", "circle")).boxes) == 1
    for content in (
        labelme("rectangle", "circle", "circle"),
        coco({}, {"bbox": None}, {"bbox": []}),
        coco({}, {"image_id": 8}, {"image_id": 9}),
        voc().replace("<size>", "<object/><object/><size>"),
    ):
        with pytest.raises(InputError, match="1 box, but most of its objects cannot be read: 2"):
            read(content)


def test_points_are_objects_only_in_images_without_boxes(tree):
    folder = tree({"a.json": labelme("rectangle", "point", "point", "linestrip")})
    assert len(read_dataset(folder).boxes) == 1
    with pytest.raises(InputError, match="2 point"):
        read_dataset(tree({"b.json": json.dumps(labelme("point", "point"))}))


def test_naming_the_format_reads_the_few_objects_that_are_boxes(read):
    content = labelme("rectangle", "circle", "circle")
    with pytest.raises(InputError, match="read only the others with"):
        read(content)
    dataset = read(content, format="labelme")
    assert len(dataset.boxes) == 1
    assert "2 circle" in dataset.notes[0]
