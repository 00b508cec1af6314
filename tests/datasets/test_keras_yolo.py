import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

LINE = "a.jpg 10,20,40,60,1 1,2,3,4,0"


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        f"\ufeff\r\n{LINE} \r\n\r\n",
        LINE.replace(" ", "\t").encode("utf-16"),
        LINE.replace("10,", "10.0,").replace(",", ", "),
        "a.jpg 10,20,40,60,1\na.jpg 1,2,3,4,0",
    ],
)
def test_a_line_is_an_image_and_its_boxes(read, text):
    dataset = read(text)
    assert (dataset.format, dataset.names) == ("keras-yolo", ["a.jpg"])
    assert dataset.boxes.tolist() == [[10, 20, 40, 60], [1, 2, 3, 4]]
    assert [dataset.classes[k] for k in dataset.label] == ["1", "0"]


def test_a_list_may_start_with_images_without_objects_and_have_spaces_in_its_paths(tree):
    lines = "".join(f"my photos/{k}.jpg\n" for k in range(9)) + f"my photos/{LINE}"
    folder = tree({"2007_train.txt": lines, "my photos/a.jpg": (70, 80)})
    for path in (folder, folder / "2007_train.txt"):
        dataset = read_dataset(path)
        assert (dataset.image.tolist(), dataset.shapes[9].tolist()) == ([9, 9], [70, 80])


def test_roboflows_folders_are_splits_with_their_own_classes(tree):
    files = {"train/_annotations.txt": LINE, "valid/_annotations.txt": "b.jpg 1,2,3,4,0"}
    files |= {"train/_classes.txt": "dog\ncat", "valid/_classes.txt": "cat"}
    dataset = read_dataset(folder := tree(files))
    assert [dataset.classes[k] for k in dataset.label] == ["cat", "dog", "cat"]
    assert read_dataset(folder, split="val").names == ["b.jpg"]


def test_a_copy_of_a_list_is_refused_even_if_its_images_were_renamed(tree):
    def lines(folder):
        return "".join(f"{folder}/{k}.jpg {k},2,30,40,0\n" for k in range(5))

    assert len(read_dataset(tree({"train.txt": lines("a"), "val.txt": lines("b")})).boxes) == 10
    with pytest.raises(InputError, match="repeats 5 images"):
        read_dataset(tree({"train_old.txt": lines("c")}))


def test_of_a_trainers_class_lists_only_the_one_that_fits_is_used(tree):
    stock = {"model_data/coco_classes.txt": "a\nb\nc", "model_data/my_classes.txt": "dog\ncat"}
    folder = tree({"train.txt": LINE, **stock})
    assert read_dataset(folder / "train.txt").classes == ["dog", "cat"]
    assert read_dataset(tree({"model_data/old_classes.txt": "x\ny"})).classes == ["0", "1"]


@pytest.mark.parametrize("line", ["b.jpg 1,2,3,4", "b.jpg 1,2,3,4,5,6", "b.jpg 1,2,3,4,0.5", "b 1"])
def test_a_broken_line_is_named(read, line):
    with pytest.raises(InputError, match="line 3: it is not an image followed by its boxes"):
        read(f"{LINE}\n\n{line}")
