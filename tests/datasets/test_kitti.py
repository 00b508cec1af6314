import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

REST = "0.00 0 -1.5 10.5 20 40 60 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5"


@pytest.mark.parametrize("name", ["Car", "traffic light", "4x4", "class 2 b", "猫"])
@pytest.mark.parametrize("score", ["", " 0.9"])
def test_a_row_is_a_class_and_its_numbers(read, name, score):
    dataset = read(f"{name} {REST}{score}\r\n")
    assert (dataset.format, dataset.classes) == ("kitti", [name])
    assert dataset.boxes.tolist() == [[10.5, 20, 40, 60]]


def test_dont_care_is_ignored_and_an_empty_file_is_an_image(tree):
    files = {"label_2/0.txt": "", "label_2/1.txt": f"DontCare {REST}\nVan {REST}"}
    dataset = read_dataset(tree({**files, "calib/1.txt": "P0: 1 2 3", "image_2/1.png": (90, 70)}))
    assert (dataset.classes, dataset.skipped) == (["Van"], {"ignored": 1})
    assert (dataset.image.tolist(), dataset.shapes.tolist()) == ([1], [[0, 0], [90, 70]])


def test_tracking_has_an_image_for_each_frame(tree):
    files = {
        "label_02/0000.txt": f"2 0 Car {REST}\n0 -1 DontCare {REST}\n2 1 Van {REST}",
        "label_02/0001.txt": f"2 0 Car {REST}",
        "image_02/0000/000002.png": (90, 70),
        "image_02/0001/000002.png": (80, 60),
    }
    dataset = read_dataset(tree(files) / "label_02")
    assert dataset.names == ["0000/000000.png", "0000/000002.png", "0001/000002.png"]
    assert dataset.image.tolist() == [1, 1, 2]
    assert dataset.shapes.tolist() == [[0, 0], [90, 70], [80, 60]]


@pytest.mark.parametrize("row", ["Car 0 0 0 1 2 3 4", f"Car {REST.replace('20', '2.0.0')}"])
def test_a_broken_row_is_named_by_its_line(read, row):
    with pytest.raises(InputError, match="line 2"):
        read(f"Car {REST}\n{row}")
