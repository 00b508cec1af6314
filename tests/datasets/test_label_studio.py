import json

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.image_files import one_image
from anchorcli.datasets.reading import read_dataset

BOX = {"x": 5, "y": 20, "width": 15, "height": 40}  # 10, 20, 40, 60 on 100x200.


def result(kind, **value):
    return {"id": "r", "type": kind, "value": value, "original_height": 100, "original_width": 200}


def task(*results, image="/data/upload/3/0a1b2c3d-a.jpg", **more):
    return {"data": {"note": "x", "img": image}, "annotations": [{"result": results, **more}]}


@pytest.mark.parametrize(
    "results",
    [
        [result("rectanglelabels", **BOX, rectanglelabels=["cat"])],
        [result("rectangle", **BOX), result("labels", **BOX, labels=["cat"])],
        [result("rectanglelabels", **BOX, rectanglelabels=["cat"]), result("choices", **BOX)],
        [result("polygonlabels", points=[[5, 20], [20, 30], [9, 60]], polygonlabels=["cat"])],
    ],
)
def test_each_kind_of_region_is_one_box(read, results):
    dataset = read(json.dumps([task(*results)]))
    assert (dataset.boxes.tolist(), dataset.classes) == ([pytest.approx([10, 20, 40, 60])], ["cat"])


@pytest.mark.parametrize(
    "url",
    ["/data/upload/3/0a1b2c3d-a.jpg", "/data/local-files/?d=cars/a.jpg", "https://h/a.jpg?t=1"],
)
def test_an_image_is_found_by_the_name_in_its_url(read, url):
    dataset = read(json.dumps([task(result("rectangle", **BOX), image=url)]))
    assert len(one_image(dataset, "a.jpg", (100, 200)).boxes) == 1


def test_tasks_that_nobody_labeled_are_not_empty_images(read):
    box = result("rectangle", **BOX)
    dataset = read(json.dumps([task(box), task(), task(box, was_cancelled=True), {"id": 4}]))
    assert (len(dataset.names), len(dataset.boxes)) == (2, 1)
    assert dataset.notes == ("left out 2 tasks that nobody labeled.",)


@pytest.mark.parametrize(
    ("marks", "kept"),
    [
        ([{}, {"ground_truth": True}, {"updated_at": "2024-05-01T10:00:00Z"}], 1),
        ([{"updated_at": f"2024-0{month}-01T10:00:00Z"} for month in (9, 5, 7)], 0),
        ([{}, {}, {"was_cancelled": True}], 1),
    ],
)
def test_a_task_gives_its_ground_truth_or_else_its_latest_annotation(read, marks, kept):
    drawn = [
        {"result": [result("rectanglelabels", **BOX, rectanglelabels=[str(k)])], **mark}
        for k, mark in enumerate(marks)
    ]
    dataset = read(json.dumps([task() | {"annotations": drawn}]))
    assert (len(dataset.boxes), dataset.classes) == (1, [str(kept)])


def test_a_file_may_start_with_a_large_embedded_image(tree):
    embedded = task(result("rectangle", **BOX), image="data:image/png;base64," + "A" * 200_000)
    dataset = read_dataset(tree({"export.json": json.dumps([embedded])}))
    assert (dataset.format, len(dataset.boxes)) == ("label-studio", 1)


def test_the_minimal_export_is_refused_with_the_one_to_choose(read):
    with pytest.raises(InputError, match="JSON-MIN"):
        read(json.dumps([{"image": "a.jpg", "label": [BOX | {"original_width": 200}]}]))


@pytest.mark.parametrize(
    ("data", "places"),
    [
        ({"left": "a.jpg", "right": "b.jpg"}, [{"to_name": "left"}, {"to_name": "right"}]),
        ({"pages": ["a.jpg", "b.jpg"]}, [{"item_index": 0}, {"item_index": 1}]),
    ],
)
def test_each_image_of_a_task_has_its_own_size(read, data, places):
    first, second = (result("rectangle", **BOX) | place for place in places)
    dataset = read(json.dumps([task(first, second | {"original_width": 400}) | {"data": data}]))
    assert dataset.names == ["a.jpg", "b.jpg"]
    assert dataset.boxes.round().tolist() == [[10, 20, 40, 60], [20, 20, 80, 60]]


def test_the_csv_export_is_refused_with_the_one_to_choose(read):
    with pytest.raises(InputError, match="not its JSON export"):
        read('id,image,label\n1,a.jpg,"[{""x"": 5, ""rectanglelabels"": [""cat""]}]"')
