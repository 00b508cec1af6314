import os

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.discovery import FORMATS as READERS
from anchorcli.datasets.formats import Format
from anchorcli.datasets.reading import read_dataset

ROW = "0 0.5 0.5 0.2 0.2"
FORMATS = "COCO, Pascal VOC, YOLO, KITTI or CSV"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("a.json", '[{"annotations": [{"result": [{"from_name": "x"}]}]}]', "Label Studio"),
        ("a.json", '[{"image_id": 1, "bbox": [], "score": 1}]', "scored detections"),
        ("a.xml", "<annotations>\n<version>1.1</version></annotations>", "CVAT"),
        ("a.txt", "10 20 40 20 40 60 10 60 small-vehicle 0\r\n", "DOTA"),
        ("a.txt", "a.jpg 10,20,40,60,0 1,2,3,4,0\nb.jpg 1,2,3,4,0", "Keras YOLO"),
        ("a.xml", "<svg/>", "<svg>|no annotations"),
        ("a.txt", "Some notes, on the data.\nAnd more.", "not a table|no annotations"),
        ("a.csv", "", "empty|no annotations"),
        ("a.xlsx", b"PK\x03\x04\x14\0\0\0\x08\0", "not text|no annotations"),
    ],
)
def test_other_files_get_the_list_of_formats(tree, name, content, cause):
    folder = tree({name: content})
    for path in (folder, folder / name):
        with pytest.raises(InputError, match=cause) as caught:
            read_dataset(path)
        assert FORMATS in caught.value.remedy


def test_a_folder_of_two_formats_reads_one_and_names_the_other(tree, voc):
    folder = tree({"xml/a.xml": voc(), "all.csv": "b.jpg,1,2,3,4,x", "classes.csv": "x,0"})
    assert read_dataset(folder).notes == ("it also holds csv, which --dataset-format reads.",)
    assert read_dataset(folder, format="CSV").names == ["b.jpg"]
    with pytest.raises(InputError, match="no kitti annotations"):
        read_dataset(folder, format="kitti")
    with pytest.raises(InputError, match="Choose from coco, voc"):
        read_dataset(folder, format="cvat")


@pytest.mark.parametrize(
    "beside",
    [
        {"notes.json": {"categories": [{"id": 0, "name": "cat"}], "info": {}}},
        {"labels/Train.txt": "images/a.jpg", "5k.txt": "images/a.jpg"},
        {"labels/class_names.txt": "cat"},
    ],
)
def test_what_tools_write_beside_yolo_labels_is_passed_over(tree, beside):
    dataset = read_dataset(tree({"labels/a.txt": ROW, **beside}))
    assert (dataset.format, dataset.names, dataset.notes) == ("yolo", ["labels/a.txt"], ())


def test_submissions_and_masks_are_no_annotations(tree):
    table = "image,xmin,ymin,xmax,ymax{}\n{}.jpg,1,2,3,4"
    files = {"train.csv": ("", "a"), "SampleSubmission.csv": ("", "b"), "m.csv": (",MaskPath", "c")}
    dataset = read_dataset(tree({name: table.format(*rest) for name, rest in files.items()}))
    assert dataset.names == ["a.jpg"]
    assert "left out 2 files" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("b.xml", "<annotations><version/>"), ("b.json", '{"shapes": "points"}'), ("b.new", "x")],
)
def test_a_line_in_the_table_adds_a_format(tree, read, coco, monkeypatch, name, content):
    dataset = read(coco({}))
    new = Format((name[1:],), content.__eq__, lambda _: dataset, per_image=False)
    monkeypatch.setitem(READERS, "new", new)
    folder = tree({name: content})
    for path in (folder, folder / name):
        for wanted in (None, "new"):
            assert read_dataset(path, format=wanted).boxes.tolist() == [[10, 20, 40, 60]]


def test_hidden_files_and_lists_are_no_labels(tree):
    litter = {"._a.txt": b"\0\5", ".ipynb_checkpoints/a.txt": ROW, "__MACOSX/a.txt": ROW}
    folder = tree({"a.txt": ROW, "train.txt": "a.jpg", "empty/b.txt": "", **litter})
    assert read_dataset(folder).names == ["a.txt", "empty/b.txt"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs links and named pipes")
def test_a_loop_of_links_and_a_pipe_do_not_hang_it(tree):
    folder = tree({"a.txt": ROW})
    (folder / "again").symlink_to(folder)
    os.mkfifo(folder / "b.txt")
    assert read_dataset(folder).names == ["a.txt"]


def test_progress_is_reported_on_many_files(tree):
    calls = []
    folder = tree({f"{i}.txt": ROW for i in range(1001)})
    dataset = read_dataset(folder, progress=lambda *call: calls.append(call))
    assert calls == [(0, 1001), (1000, 1001)]
    assert dataset.image.tolist() == list(range(1001))


def test_labels_may_be_named_much_like_other_files(tree):
    folder = tree({"license_plate.txt": ROW, "readme_1.txt": ROW, "LICENSE.txt": "MIT"})
    assert read_dataset(folder).names == ["license_plate.txt", "readme_1.txt"]


def test_files_of_the_same_ending_that_are_not_read_are_counted(tree):
    dataset = read_dataset(tree({"train/a.txt": ROW, "val/a.txt": "cat 1 2"}))
    assert dataset.notes[0].startswith("left out 1 file, such as")
