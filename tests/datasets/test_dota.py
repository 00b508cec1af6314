import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

HEADER, ROW = "imagesource:GoogleEarth\r\ngsd:null\r\n", "10 30 30 20 40 50 20 60 ship"


def test_headers_and_flags_are_optional_and_sizes_come_from_the_images(tree):
    labels = {"a": f"{HEADER}{ROW} 0", "b": ROW, "c": HEADER}
    files = {f"val/labelTxt/{name}.txt": text for name, text in labels.items()}
    dataset = read_dataset(tree(files | {"val/images/a.png": (70, 80)}))
    assert (dataset.names[0], dataset.classes) == ("val/images/a.png", ["ship"])
    assert dataset.boxes.tolist() == [[10, 20, 40, 60]] * 2
    assert dataset.shapes.tolist() == [[70, 80], [0, 0], [0, 0]]


@pytest.mark.parametrize("row", ["10 30 30 20 ship 0", ROW.replace("40", "4.0.")])
def test_a_broken_row_is_named_by_its_line(read, row):
    with pytest.raises(InputError, match="line 4"):
        read(f"{HEADER}{ROW}\n{row}")


def test_two_versions_of_the_labels_are_not_added_up(tree):
    row = "10 10 50 12 48 40 8 38 plane 0"
    versions = "labelTxt-v1.0/labelTxt", "labelTxt-v1.5/DOTA-v1.5_val"
    folder = tree(
        {f"{v}/P1.txt": f"gsd:{v}\n{row}" for v in versions} | {"images/P1.png": (60, 80)}
    )
    with pytest.raises(InputError, match="both label the same image"):
        read_dataset(folder)
    assert read_dataset(folder / versions[1]).shapes.tolist() == [[60, 80]]


@pytest.mark.parametrize(("flag", "kept"), [("", 1), ("0", 1), ("1", 0), ("2", 0)])
def test_an_object_that_a_tile_cuts_is_difficult_too(read, flag, kept):
    assert len(read(f"{ROW} {flag}", skip_difficult=True).boxes) == kept


def test_a_sequence_whose_images_are_missing_is_no_second_version(tree):
    row = "10 10 50 12 48 40 8 38 plane 0"
    files = {"labelTxt/a/1.txt": row, "labelTxt/b/1.txt": row, "images/a/1.png": (60, 80)}
    assert len(read_dataset(tree(files)).names) == 2
