import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

KITTI = "Car 0 0 0 10 20 40 60 1 1 1 1 1 1 1"


def test_voc_splits_are_lists(tree, voc):
    files = {f"Annotations/{name}.xml": voc(name) for name in "abc"}
    lists = {"Main/val": "b\r\nc\r\nz", "Main/cat_val": "b -1\nc  1", "Segmentation/val": "a"}
    folder = tree(files | {f"ImageSets/{name}.txt": text for name, text in lists.items()})
    for path in (folder, folder / "Annotations"):
        dataset = read_dataset(path, split="validation")
        assert dataset.names == ["b", "c"]
        assert "no annotation file for 1 image" in dataset.notes[0]
    assert read_dataset(folder, split="cat_val").names == ["c"]
    assert read_dataset(folder).names == ["a", "b", "c"]


def test_each_year_has_its_own_lists(tree, voc):
    files = {f"{year}/Annotations/{name}.xml": voc(year + name) for year in "12" for name in "ab"}
    folder = tree(files | {"1/ImageSets/Main/val.txt": "a", "2/ImageSets/Main/val.txt": "b"})
    assert read_dataset(folder, split="val").names == ["1a", "2b"]


def test_a_list_outranks_a_folders_name(tree):
    files = {f"training/label_2/{name}.txt": KITTI for name in "01"}
    folder = tree(files | {"ImageSets/train.txt": "1"})
    assert read_dataset(folder, split="train").names == ["training/label_2/1.txt"]
    assert read_dataset(folder / "training/label_2", split="train").names == ["1.txt"]


def test_a_lists_numbers_are_part_of_a_name_only_where_a_file_has_them(tree, voc):
    files = {f"{name}.xml": voc(name) for name in ("a", "a 1", "b 2", "c", "d")}
    folder = tree(files | {"ImageSets/val.txt": "a 1\nb 2  1\nc 12 1 3\nd 5"})
    assert read_dataset(folder, split="val").names == ["a 1", "b 2", "c"]


def test_files_that_were_copied_into_splits_are_read_once(tree, voc):
    pool = {f"all/{name}.xml": voc(name) for name in "abc"}
    dataset = read_dataset(tree(pool | {"train/a.xml": voc("a"), "val/b.xml": voc("other")}))
    assert dataset.names == ["b", "c", "a", "other"]
    assert "left out 1 file" in dataset.notes[0]


def test_cvats_subsets_are_splits(tree, coco):
    labels = {f"y/labels/{name}/a.txt": "0 .5 .5 .1 .1" for name in ("Train", "day")}
    lists = {f"y/{name}.txt": f"data/images/{name}/a.jpg" for name in ("Train", "day")}
    config = {"y/data.yaml": "Train: Train.txt\nday: day.txt\nnames: [cat]"}
    files = {f"c/instances_{name}.json": coco({}, name=name) for name in ("Train", "day")}
    folder = tree(labels | lists | config | files)
    assert len(read_dataset(folder / "y/data.yaml").names) == 2
    assert read_dataset(folder / "y", split="day").names == ["labels/day/a.txt"]
    assert read_dataset(folder / "c", split="day").names == ["day"]


def test_folders_name_splits(tree, voc):
    folder = tree({"train/a.xml": voc("t"), "valid/a.xml": voc("v"), "valid/train_1.xml": voc("w")})
    assert read_dataset(folder, split="val").names == ["v", "w"]
    assert read_dataset(folder / "train", split="train").names == ["t"]
    with pytest.raises(InputError, match=r"no split named 'test'\.\nChoose from train, valid"):
        read_dataset(folder, split="test")


def test_files_name_splits(tree, coco):
    folder = tree(
        {f"x_{name}.json": coco({}, name=name) for name in ("train2014", "val2014", "val2017")}
    )
    assert read_dataset(folder, split="val").names == ["val2014", "val2017"]
    assert read_dataset(folder, split="VAL2017").names == ["val2017"]
    with pytest.raises(InputError, match="no split named"):
        read_dataset(folder, split="train2017")


def test_a_column_names_splits(read):
    assert read("set,image,x1,y1,x2,y2\nTRAIN,a,1,2,3,4\nday,b,1,2,3,4", split="day").names == ["b"]


def test_a_split_of_a_file_that_has_none_is_refused(read, coco):
    with pytest.raises(InputError, match="leave out `split`"):
        read(coco({}), split="val")


def test_several_splits_add_up(tree, voc, coco):
    parts = ("train", "val", "test")
    files = {f"v/{name}/a.xml": voc(name) for name in parts}
    files |= {f"c/{name}.json": coco({}, name=name) for name in parts}
    files |= {
        f"t/{i}.csv": f"split,image,x1,y1,x2,y2\n{n},{n},1,2,3,4" for i, n in enumerate(parts)
    }
    folder = tree(files)
    for kind in "vct":
        assert read_dataset(folder / kind, split=["train", "val", "val"]).names == ["train", "val"]
        with pytest.raises(InputError, match="no split named 'day'"):
            read_dataset(folder / kind, split=["train", "day"])
