import re

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

ROW = "1 0.5 0.25 0.2 0.1"
BOX = [80, 20, 120, 30]  # On an image 100 high and 200 wide.


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"\ufeff# class and box\r\n\r\n  {ROW} \r\n",
        ROW.encode("utf-16"),
        ROW.replace(" ", "\t"),
        ROW.replace(".", ","),
        ROW.replace(" ", ","),
        "1.0 5e-1 .25 0.2 0.1",
        f"{ROW} 0.93",
        f"{ROW} 0.5 0.25 2 0 0 0",
        "1 0.4 0.25 0.5 0.2 0.6 0.3",
        "1 0.4 0.25 0.5 0.2 0.6 0.3 0.93",
        "1 0.4 0.25 0.5 0.2 0.6 0.25 0.5 0.3",
    ],
)
def test_each_kind_of_row_gives_its_box(read, text):
    dataset = read(text, image_shape=(100, 200))
    assert (dataset.format, dataset.classes, dataset.normalized) == ("yolo", ["1"], False)
    np.testing.assert_allclose(dataset.boxes, [BOX])


def test_boxes_and_polygons_mix(read):
    dataset = read(f"0 0 0 1 0 1 .5\n{ROW}\n0 .1 .1 .2 .9 .3 .2 .2 .2", image_shape=(100, 200))
    np.testing.assert_allclose(dataset.boxes, [[0, 0, 200, 50], BOX, [20, 10, 60, 90]])


def test_without_sizes_the_boxes_stay_fractions(read):
    dataset = read(f"{ROW}\n0 0.5 0.5 0 0.1\n0 1.2 0.5 0.1 0.1\n0 nan 0.5 0.1 0.1")
    assert dataset.normalized
    assert dataset.skipped == {"degenerate": 2, "outside": 1}
    np.testing.assert_allclose(dataset.boxes, [[0.4, 0.2, 0.6, 0.3]])
    with pytest.raises(InputError, match="image_shape"):
        dataset.sized()


def test_the_config_tells_keypoints_from_polygons(tree):
    folder = tree({"labels/train/a.txt": f"{ROW} 0.5 0.25 0.45 0.22\n" * 10})
    tree({"data.yaml": "train: images/train\nkpt_shape: [2, 2]"})
    for path in (folder, folder / "labels/train", folder / "labels/train/a.txt"):
        np.testing.assert_allclose(read_dataset(path, image_shape=(100, 200)).boxes[0], BOX)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 300 200 412 80", "the box is 412 wide"),
        ("0 0.1 0.1 300 0.5 0.2 0.2", "it has the value 300"),
        ("0 0.5 0.5 0.1", "it has 4 numbers"),
        ("cat 0.5 0.5 0.1 0.1", "'cat' is not a number"),
        ("0.5 0.5 0.1 0.1 0", "the class is 0.5"),
        (f"{ROW} {ROW}", "its 10 numbers"),
    ],
)
def test_a_broken_row_is_named_by_its_line(tree, row, message):
    with pytest.raises(InputError, match=rf"b\.txt, line 3: {message}"):
        read_dataset(tree({"a.txt": ROW, "b.txt": f"{ROW}\n\n{row}"}))


def test_a_label_folder_of_only_broken_files_is_not_passed_over(tree):
    with pytest.raises(InputError, match=r"val/b\.txt, line 1"):
        read_dataset(tree({"labels/train/a.txt": ROW, "labels/val/b.txt": "cat 1 2"}))


def test_rows_that_could_be_either_are_refused_without_a_config(read):
    assert len(read(f"{ROW} 0.5 0.25 0.45 0.22 0.5 0.2\n" * 9).boxes) == 9
    with pytest.raises(InputError, match="kpt_shape"):
        read(f"{ROW} 0.5 0.25 0.45 0.22 0.5 0.2\n" * 10)


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: images\nnames: [dog, cat]"},
        {"x.yml": "train: images\nnames: {1: cat, 7: dog}\ndownload: !!python/name:exit x"},
        {"classes.txt": "dog\r\ncat\r\n", "README.txt": "About"},
        {"labels/classes.txt": "dog\ncat"},
        {
            "obj.data": "train = data/train.txt\nnames = data/n",
            "n": "dog\ncat",
            "train.txt": "images/a.jpg",
        },
    ],
)
def test_class_names_come_from_a_config_or_a_list(tree, files):
    dataset = read_dataset(tree({"labels/a.txt": ROW, **files}))
    assert [dataset.classes[i] for i in dataset.label] == ["cat"]


@pytest.mark.parametrize(
    "config",
    [
        "train: train/images\nval: valid/images",
        "train: ../train/images\nval: ../valid/images\ntest:",
        "path: /content/gone\ntrain: [train/images]\nval: val/images",
        "train: /content/gone/train/images\nval: D:\\gone\\valid\\images",
        "train: train/images\nval: lists/held.txt",
    ],
)
def test_a_configs_paths_are_found_after_the_dataset_moved(tree, config):
    labels = {
        "train/labels/a.txt": ROW,
        "train/labels/b.txt": "",
        "valid/labels/a.txt": f"{ROW}\n" * 2,
    }
    path = tree({**labels, "lists/held.txt": "./valid/images/a.jpg", "data.yaml": config})
    for place in (path, path / "data.yaml"):
        counts = [len(read_dataset(place, split=split).boxes) for split in (None, "train", "val")]
        assert counts == [3, 1, 2]


@pytest.mark.parametrize("old", ["/srv/old/project/fruit", "C:\\old\\fruit", "../../old/fruit"])
def test_the_folder_that_path_names_is_found_after_the_dataset_moved(tree, old):
    labels = {f"fruit/labels/{split}/a.txt": ROW for split in ("train", "val")}
    config = f"path: {old}\ntrain: images/train\nval: images/val"
    dataset = read_dataset(tree(labels | {"data.yaml": config}) / "data.yaml")
    assert (len(dataset.boxes), dataset.notes) == (2, ())


def test_a_config_that_leaves_out_most_of_the_folder_must_be_named(tree):
    files = {"data.yaml": "train: images", "labels/a.txt": ROW, "x/b.txt": ROW, "x/c.txt": ROW}
    with pytest.raises(InputError, match="leave out 2 label files"):
        read_dataset(folder := tree(files))
    assert len(read_dataset(folder / "data.yaml").boxes) == 1


def test_a_config_may_be_kept_apart_and_name_one_folder_twice(tree):
    config = "path: ../datasets/d\ntrain: images\nval: images"
    folder = tree({"repo/data/d.yaml": config, "datasets/d/labels/a.txt": ROW})
    assert len(read_dataset(folder / "repo/data/d.yaml").boxes) == 1


def test_labels_in_no_split_are_left_out_and_said(tree):
    dataset = read_dataset(
        tree({"data.yaml": "train: images", "labels/a.txt": ROW, "runs/a.txt": ROW})
    )
    assert len(dataset.boxes) == 1
    assert "left out 1 label file" in dataset.notes[0]


def test_a_config_without_its_labels_says_so(tree):
    with pytest.raises(InputError, match="no label files for train"):
        read_dataset(tree({"d/data.yaml": "train: pictures", "other/a.txt": ROW}) / "d")


def test_a_darknet_list_is_a_dataset(tree):
    files = {"obj/a b.txt": ROW, "obj/c.txt": ROW, "train.txt": "data/obj/a b.jpg\ndata/obj/x.jpg"}
    dataset = read_dataset(tree(files) / "train.txt")
    assert dataset.names == ["obj/a b.txt"]
    assert "no annotation file for 1 image" in dataset.notes[0]


def test_a_config_of_too_many_paths_is_refused(read):
    with pytest.raises(InputError, match="2,000 paths"):
        read(f"train: {['a'] * 2001}")


@pytest.mark.parametrize("names", ["[no, 007, 1.10, null]", "{0: no, 1: 007, 2: 1.10, 3: null}"])
def test_class_names_are_the_text_that_was_written(tree, names):
    folder = tree({"labels/a.txt": ROW, "data.yaml": f"train: images\nnames: {names}"})
    assert read_dataset(folder).classes == ["no", "007", "1.10", "null"]


def test_the_files_that_training_would_drop_or_misread_are_named(tree):
    odd = {
        "low": "0 -0.02 .5 .2 .2",
        "wide": "0 .5 .5 1.3 .2",
        "edge": "0 .99 .5 1 .2",
        "mixed": "0 .1 .1 .3 .1 .3 .4",
    }
    notes = read_dataset(tree({f"{name}.txt": f"{ROW}\n{row}" for name, row in odd.items()})).notes
    assert re.search(r"drops 2 files whole.*low\.txt, .*wide\.txt\.$", notes[1])
    assert re.search(r"misreads the boxes of 1 file.*mixed\.txt\.$", notes[2])


def test_each_image_knows_how_far_its_label_file_leaves_the_unit_range(tree):
    rows = {"a": "0 .99 .5 1 .2", "b": "0 -0.02 .5 .2 1.01", "c": "0 .5 .5 1.3 .2"}
    dataset = read_dataset(tree({f"{name}.txt": f"{ROW}\n{row}" for name, row in rows.items()}))
    assert dataset.overshoot == pytest.approx([0, 0.02, 0.3])
    assert dataset.subset([True, False, True]).overshoot == pytest.approx([0, 0.3])


def test_a_track_before_the_box_is_refused(read):
    with pytest.raises(InputError, match="seems to be a track"):
        read("0 -1 0.5 0.25 0.2 0.1")


def test_of_a_trainers_many_configs_only_one_that_leads_to_labels_is_used(tree):
    stock = {
        f"data/{name}.yaml": f"train: ../{name}/train\nnames: [a, b]" for name in ("coco", "voc")
    }
    folder = tree(stock | {"mine/labels/a.txt": ROW})
    assert read_dataset(folder).classes == ["1"]
    tree({"data/mine.yaml": "train: ../mine/images\nnames: [dog, cat]"})
    assert read_dataset(folder).classes == ["dog", "cat"]


def test_class_names_that_notepad_saved_keep_their_accents(tree):
    folder = tree({"a.txt": "0 .5 .5 .2 .2", "classes.txt": "café".encode("cp1252")})
    assert read_dataset(folder).classes == ["café"]


@pytest.mark.parametrize(
    "text", ["{names: [a, b], val: images}", "{nc: 2, names: [a, b],\n val: images}"]
)
def test_a_config_may_be_in_yamls_flow_style(tree, text):
    folder = tree({"data.yaml": text, "labels/a.txt": ROW})
    assert read_dataset(folder / "data.yaml").classes == ["a", "b"]


@pytest.mark.parametrize(("lost", "read_whole"), [(2, False), (3, True)])
def test_a_few_label_files_whose_images_are_gone_are_left_out(tree, lost, read_whole):
    images = {f"images/{k}.png": (100, 200) for k in range(lost, 20)}
    folder = tree({f"labels/{k}.txt": ROW for k in range(20)} | images)
    dataset = read_dataset(folder)
    assert (len(dataset.names), dataset.normalized) == (20 if read_whole else 18, read_whole)
    if not read_whole:
        assert np.allclose(dataset.sized().boxes, BOX)
        assert dataset.notes == ("left out 2 label files without an image, such as labels/0.txt.",)
    assert len(read_dataset(folder, image_shape=50).names) == 20
