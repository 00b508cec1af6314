import json

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset
from anchorcli.io import json_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_alike_in_each_encoding(read, coco, encoding):
    text = json.dumps(coco({}), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    dataset = read(text.encode(encoding))
    assert (dataset.format, dataset.names, dataset.classes) == ("coco", ["a.jpg"], ["dog", "café"])
    assert dataset.shapes.tolist() == [[100, 200]]
    assert dataset.boxes.tolist() == [[10, 20, 40, 60]]
    assert dataset.label.tolist() == [1]


@pytest.mark.parametrize(
    "change",
    [
        {"image_id": "7", "category_id": "3"},
        {"image_id": 7.0},
        {"bbox": ["10", "20", "30.0", "40"]},
        {"area": float("nan"), "score": float("-inf")},
        {"iscrowd": False, "ignore": None},
        {"iscrowd": "0", "ignore": 0.0},
        {"segmentation": {"counts": "abc", "size": [1, 2]}, "original_width": 3},
    ],
)
def test_what_converters_write_is_the_same_box(read, coco, change):
    dataset = read(coco(change))
    assert (dataset.boxes.tolist(), dataset.label.tolist()) == ([[10, 20, 40, 60]], [1])


def test_every_box_left_out_is_counted_once(read, coco):
    flat = [1, 1, 0, 5]
    dataset = read(
        coco(
            {"bbox": [190, 90, 30, 30]},
            {"iscrowd": 1, "bbox": flat},
            {"ignore": 1},
            {"image_id": 8},
            {"bbox": flat},
            {"bbox": [1, float("nan"), 2, 2]},
            {"bbox": [1e308, 0, 1e308, 2]},
            {"bbox": [200, 0, 5, 5]},
            {"bbox": [-5, 0, 5, 5]},
            {"bbox": []},
        )
    )
    assert dataset.boxes.tolist() == [[190, 90, 220, 120]]
    assert dataset.skipped == {"crowd": 1, "ignored": 1, "orphan": 1, "degenerate": 3, "outside": 2}
    assert dataset.notes == ("left out 1 annotation without a bbox.",)


def test_boxes_are_grouped_by_image_in_the_files_order(read, coco):
    rows = [{"image_id": image, "bbox": [x, 0, 5, 5]} for x, image in enumerate("baba")]
    dataset = read(coco(*rows, images=[{"id": "a"}, {"id": "b", "coco_url": "x/b.jpg"}]))
    assert dataset.names == ["a", "b.jpg"]
    assert (dataset.image.tolist(), dataset.boxes[:, 0].tolist()) == ([0, 0, 1, 1], [1, 3, 0, 2])


def test_a_category_that_is_not_listed_is_named_by_its_id(read, coco):
    dataset = read(coco({"category_id": 9}, {}, {"category_id": None}))
    assert [dataset.classes[i] for i in dataset.label] == ["9", "café", "object"]


def test_fractions_become_pixels(read, coco):
    assert read(coco({"bbox": [0.25, 0.5, 0.5, 0.25]})).boxes.tolist() == [[50, 50, 150, 75]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [],\n"annotations": [\n{"id": 1,}]}', "line 3: it is not valid JSON"),
        ('{"images": [],\n"annotations": [', "line 2: .* cut short"),
        ('{"images": [],\n"annotations": [{},\n{"bbox": "x"}]}', r"line 3: .*annotations\[1\]"),
        ('{"images": [], "annotations": [{"bbox": [1, 2, 3]}]}', "3 numbers"),
        ('{"images": [{"id": 1}, {"id": 1, "file_name": "b"}]}', "have the id 1"),
        ('{"images": [{"id": 1, "width": 2e6, "height": 9}]}', "1,000,000"),
        ('{"images": [], "annotations": [{"segments_info": [{}]}]}', "panoptic"),
        ('{"name": "x"}', "not COCO"),
        ('{"info": ' + "[" * 3_000_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_named_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_folder_joins_its_files_and_their_classes(tree, coco):
    other = coco({"bbox": [1, 2, 3, 4]}, categories=[{"id": 3, "name": "dog"}])
    dataset = read_dataset(tree({"train/a.json": coco({}), "valid/a.json": other, "x.json": "{}"}))
    assert [dataset.classes[i] for i in dataset.label] == ["café", "dog"]
    assert dataset.image.tolist() == [0, 1]


def test_cocos_own_folder_gives_its_instances(tree, coco):
    folder = tree({"instances_val.json": coco({}), "person_keypoints_val.json": coco({})})
    assert len(read_dataset(folder).boxes) == 1


def test_files_that_repeat_each_other_are_not_added_up(tree, coco):
    with pytest.raises(InputError, match=r"trainval\.json: it repeats 1 image of .*train\.json"):
        read_dataset(tree({"train.json": coco({}), "trainval.json": coco({}, {})}))


def test_exact_copies_of_a_file_are_read_once(tree, coco):
    files = {"train.json": coco({}), "train (1).json": coco({}), "val.json": coco({}, name="b")}
    dataset = read_dataset(tree(files))
    assert len(dataset.boxes) == 2
    assert "left out 1 file: the same as another." in dataset.notes


@pytest.mark.parametrize("large", [90, 2**40, 2**70])
def test_ids_may_be_any_size_and_in_any_order(read, coco, large):
    rows = [{"image_id": image} for image in (5, large + 1, large, -1, 5)]
    dataset = read(coco(*rows, images=[{"id": large}, {"id": 0}, {"id": 5}]))
    assert (dataset.image.tolist(), dataset.skipped) == ([0, 2, 2], {"orphan": 2})


def test_corners_written_as_a_bbox_are_refused(read, coco):
    with pytest.raises(InputError, match="x1, y1, x2, y2"):
        read(coco(*[{"bbox": [100, 50, 180, 90]}] * 5))
    for bbox in ([100, 50, 80, 90], [20, 10, 181, 91]):
        assert len(read(coco(*[{"bbox": bbox}] * 5)).boxes) == 5


@pytest.mark.parametrize("order", ["iac", "aic", "cia"])
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("extra", [{}, {"tags": [{}, {}]}, {"note": "},{"}, {"area": float("nan")}])
def test_a_file_read_in_batches_gives_every_box(read, coco, monkeypatch, order, indent, extra):
    monkeypatch.setattr(json_files, "_BATCH_BYTES", 700)
    tables = coco(*({"bbox": [x, 0, 5, 5], **(extra if x > 20 else {})} for x in range(60)))
    text = json.dumps(
        {key: tables[key] for k in order for key in tables if key[0] == k}, indent=indent
    )
    assert read(text).boxes[:, 0].tolist() == list(range(60))


def test_annotations_deeper_in_the_file_are_not_its_own(read, coco, monkeypatch):
    monkeypatch.setattr(json_files, "_BATCH_BYTES", 400)
    assert len(read({"info": coco(*[{}] * 30)} | coco({})).boxes) == 1
