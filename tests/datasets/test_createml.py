import json

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset


def cat(x=25, y=40):
    return {"label": "cat", "coordinates": {"x": x, "y": y, "width": 30, "height": 40}}


@pytest.mark.parametrize("keys", [("imagefilename", "annotation"), ("image", "annotations")])
def test_a_box_is_its_center_and_size(read, keys):
    items = [dict(zip(keys, item, strict=True)) for item in (["a.jpg", []], ["b.jpg", [cat()]])]
    dataset = read(json.dumps(items))
    assert (dataset.format, dataset.names) == ("createml", ["a.jpg", "b.jpg"])
    assert (dataset.boxes.tolist(), dataset.classes) == ([[10, 20, 40, 60]], ["cat"])


def test_labelimg_writes_a_file_for_each_image(tree):
    items = [{"image": f"{k}.jpg", "verified": False, "annotations": [cat()] * k} for k in range(3)]
    files = {f"{k}.json": json.dumps([item]) for k, item in enumerate(items)}
    dataset = read_dataset(tree(files | {"2.jpg": (70, 80)}))
    assert (dataset.image.tolist(), dataset.shapes[2].tolist()) == ([1, 2, 2], [70, 80])


def test_normalized_units_are_fractions(read):
    box = {"coordinates": {"x": 0.5, "y": 0.25, "width": 0.2, "height": 0.1}}
    dataset = read(json.dumps([{"image": "a.jpg", "annotations": [box]}]), image_shape=(100, 200))
    assert dataset.boxes.tolist() == [pytest.approx([80, 20, 120, 30])]


def test_corners_in_place_of_centers_are_refused(read):
    def file(count, x):
        objects = [cat(x)] * count + [cat()] * (100 - count)
        return json.dumps([{"image": "a.jpg", "annotations": objects}])

    assert len(read(file(100, x=12.5)).boxes) == len(read(file(10, x=0)).boxes) == 100
    with pytest.raises(InputError, match="11 of its 100 boxes pass"):
        read(file(11, x=11.5))


def test_an_item_without_an_image_is_refused(read):
    with pytest.raises(InputError, match="item 1 names no image"):
        read(json.dumps([{"annotations": [cat()]}]))
