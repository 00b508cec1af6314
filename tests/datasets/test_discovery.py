import os

import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets import files
from anchorcli.datasets.discovery import FORMATS as READERS
from anchorcli.datasets.discovery import find_in_folder
from anchorcli.datasets.formats import Format
from anchorcli.datasets.reading import read_dataset

ROW = "0 0.5 0.5 0.2 0.2"
FORMATS = "COCO, Pascal VOC, YOLO, KITTI, VisDrone, DOTA, CVAT, LabelMe, Label Studio, Keras YOLO"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '[{"image_id": 1, "bbox": [], "score": 1}]', "scored detections"),
        ("a.json", '{"a.jpg": {"regions": [{"shape_attributes": {}}]}}', "VGG"),
        ("a.txt", "1,3,794,247,71,174,1,1,0.8\n", "video tracks"),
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
    assert read_dataset(folder).notes == ("it also holds csv, which `format` reads.",)
    assert read_dataset(folder, format="CSV").names == ["b.jpg"]
    with pytest.raises(InputError, match="no kitti annotations"):
        read_dataset(folder, format="kitti")
    with pytest.raises(InputError, match="Choose from coco, voc"):
        read_dataset(folder, format="vgg")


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
    parts = {"train.csv": ("", "a"), "SampleSubmission.csv": ("", "b"), "m.csv": (",MaskPath", "c")}
    dataset = read_dataset(tree({name: table.format(*rest) for name, rest in parts.items()}))
    assert dataset.names == ["a.jpg"]
    assert "left out 2 files" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("b.xml", "<dataset><images/>"), ("b.json", '{"shape_attributes": 1}'), ("b.new", "x")],
)
def test_a_line_in_the_table_adds_a_format(tree, read, coco, monkeypatch, name, content):
    dataset = read(coco({}))
    new = Format((name[1:],), content.__eq__, lambda _: dataset, per_image=False)
    monkeypatch.setitem(READERS, "new", new)
    folder = tree({name: content})
    for path in (folder, folder / name):
        for wanted in (None, "new"):
            assert read_dataset(path, format=wanted).boxes.tolist() == [[10, 20, 40, 60]]


def test_a_new_format_cannot_ignore_a_split(tree, read, coco, monkeypatch):
    dataset, given = read(coco({})), []
    new = Format((".new",), "x".__eq__, lambda r: given.extend(r.files) or dataset, per_image=False)
    monkeypatch.setitem(READERS, "new", new)
    folder = tree({"train.new": "x", "val.new": "x"})
    read_dataset(folder, split="val")
    assert given == [(folder / "val.new").as_posix()]
    with pytest.raises(InputError, match="no split named 'test'"):
        read_dataset(folder, split="test")


def test_discovery_reads_the_start_of_a_file_once(tree, coco, monkeypatch):
    folder = tree({"a.json": coco({}), "b.json": {}, "train.txt": "a.jpg", "c/notes.txt": "Hello"})
    opened, first_bytes = [], files.first_bytes
    monkeypatch.setattr(files, "first_bytes", lambda path: opened.append(path) or first_bytes(path))
    find_in_folder(folder.as_posix(), None)
    assert len(opened) == len(set(opened)) == 4


def test_strays_that_come_first_in_a_folder_are_outvoted(tree):
    kitti = {f"0_{i}.txt": "Car 0 0 0 10 20 40 60 1 1 1 1 1 1 1" for i in range(12)}
    labels = {
        f"a{i}.{end}": what for i in range(30) for end, what in [("txt", ROW), ("png", (9, 9))]
    }
    dataset = read_dataset(tree(kitti | labels))
    assert (dataset.format, len(dataset.boxes)) == ("yolo", 30)


@pytest.mark.parametrize(("copied", "read_as"), [(18, "voc"), (17, "yolo")])
def test_the_earlier_format_is_read_if_it_has_nearly_all_the_images(tree, voc, copied, read_as):
    labels = {f"labels/{i}.txt": ROW for i in range(20)}
    assert read_dataset(tree(labels | {f"{i}.xml": voc() for i in range(copied)})).format == read_as


def test_notes_do_not_tell_of_the_folders_above_the_dataset(tree):
    litter = {"labels/b.txt": "0 .5 .5 1.2 .2", "labels/x.txt": "Hi", "images/a.jpg": "broken"}
    folder = tree({"labels/a.txt": ROW, **litter})
    for path in (folder, folder / "labels"):
        notes = read_dataset(path).notes
        assert len(notes) == 3
        assert "set/" not in " ".join(notes)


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
    folder = tree({f"{i}.txt": ROW for i in range(150)})
    dataset = read_dataset(folder, progress=lambda *call: calls.append(call))
    assert calls == [(done, 150) for done in range(0, 150, 2)]
    assert dataset.image.tolist() == list(range(150))


def test_labels_may_be_named_much_like_other_files(tree):
    folder = tree({"license_plate.txt": ROW, "readme_1.txt": ROW, "LICENSE.txt": "MIT"})
    assert read_dataset(folder).names == ["license_plate.txt", "readme_1.txt"]


def test_files_of_the_same_ending_that_are_not_read_are_counted(tree):
    dataset = read_dataset(tree({"train/a.txt": ROW, "val/a.txt": "cat 1 2"}))
    assert dataset.notes[0].startswith("left out 1 file, such as")


@pytest.mark.parametrize("stray", ["xml", "json", "labelme"])
def test_a_stray_file_of_another_format_does_not_outrank_the_dataset(tree, voc, coco, stray):
    strays = {
        "xml": {"3.xml": voc()},
        "json": {"x.json": coco({})},
        "labelme": {"3.json": {"shapes": []}},
    }
    dataset = read_dataset(tree({f"{i}.txt": ROW for i in range(5)} | strays[stray]))
    assert (dataset.format, len(dataset.names)) == ("yolo", 5)


def test_a_broken_file_of_an_earlier_format_is_not_passed_over(tree):
    with pytest.raises(InputError, match="cut short"):
        read_dataset(tree({"a.txt": ROW, "b.txt": ROW, "all.json": '{"images": [{"id": 1}'}))


@pytest.mark.parametrize("text", ["a.jpg\nb.jpg", "Labeled in May 2021.", "cat\ndog", b"\0\1"])
@pytest.mark.parametrize("images", [{}, {"a.jpg": (9, 9)}])
def test_text_files_that_are_not_labels_are_left_out_and_counted(tree, text, images):
    dataset = read_dataset(tree({"a.txt": ROW, "full1.txt": text, **images}))
    assert len(dataset.names) == 1
    assert dataset.notes[0].startswith("left out 1 file, such as")


def test_a_label_file_is_recognized_under_a_few_other_lines(tree):
    def folder(lines):
        return tree({"a.txt": "Notes\n" * lines + ROW})

    with pytest.raises(InputError, match="line 1: 'Notes' is not a number"):
        read_dataset(folder(4))
    with pytest.raises(InputError, match="no annotations"):
        read_dataset(folder(5))


def test_a_label_file_past_the_limit_is_refused(read):
    assert len(read(ROW.ljust(16 << 20)).boxes) == 1
    with pytest.raises(InputError, match="16,777,216 bytes"):
        read(ROW.ljust((16 << 20) + 1))


def test_a_file_of_numbers_is_a_broken_label_only_if_an_image_has_its_name(tree):
    folder = tree(
        {"labels/a.txt": ROW, "images/a.jpg": (9, 9), "labels/anchors.txt": "10,13 16,30"}
    )
    assert len(read_dataset(folder).names) == 1
    with pytest.raises(InputError, match=r"anchors\.txt, line 1"):
        read_dataset(tree({"images/anchors.jpg": (9, 9)}))


def test_other_xml_among_voc_files_is_left_out(tree, voc):
    dataset = read_dataset(
        tree({"a.xml": voc(), "b.xml": voc("b.jpg"), "project.xml": "<project/>"})
    )
    assert (dataset.names, len(dataset.notes)) == (["a.jpg", "b.jpg"], 1)


def test_converted_labels_are_read_beside_their_originals(tree):
    folder = tree({"labels/a.txt": ROW, "annotations/a.txt": "100,100,50,90,1,4,0,0"})
    assert read_dataset(folder).notes == ("it also holds visdrone, which `format` reads.",)
    assert read_dataset(folder, format="visdrone").boxes.tolist() == [[100, 100, 150, 190]]


def test_a_models_saved_detections_are_not_labels_unless_they_are_named(tree):
    folder = tree({"labels/a.txt": ROW, "runs/detect/exp/labels/b.txt": ROW})
    assert read_dataset(folder).names == ["labels/a.txt"]
    assert read_dataset(folder / "runs/detect/exp").names == ["labels/b.txt"]


def test_our_own_outputs_are_not_read_as_data(tree, cli):
    folder = tree({"a.csv": "image,width,height,x1,y1,x2,y2\na.jpg,90,90,1,2,30,40"})
    before = read_dataset(folder)
    for name in ("out.csv", "out.json") * 2:
        assert cli("coverage", folder, "-p", "ssd300", "--per-box", folder / name).code == 0
    after = read_dataset(folder)
    assert (after.boxes.tolist(), after.notes) == (before.boxes.tolist(), before.notes)
    with pytest.raises(InputError, match="anchorcli wrote"):
        read_dataset(folder / "out.csv")
    tree({"anchors.csv": "level,x1,y1,x2,y2\n3,0,0,8,8"})
    assert len(read_dataset(folder).boxes) == 1


def test_our_own_table_among_label_files_needs_no_note(tree):
    table = "detector,image,class,x1,y1,x2,y2\nssd,a.jpg,0,1,2,3,4"
    assert read_dataset(tree({"a.txt": "0 .5 .5 .2 .2", "out.txt": table})).notes == ()


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_is_recognized_wherever_its_start_is_cut(tree, shift):
    text = '\ufeff{"shapes": [], "imagePath": "' + "a" * shift + "猫" * 30_000 + '"}'
    assert read_dataset(tree({"a.json": text})).format == "labelme"
