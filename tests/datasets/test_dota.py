import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

HEADER, ROW = "imagesource:GoogleEarth\r\ngsd:null\r\n", "10 30 30 20 40 50 20 60 ship"


def test_headers_and_flags_are_optional_and_sizes_come_from_the_images(tree):
    labels = {"a": f"{HEADER}{ROW} 0", "b": ROW, "c": HEADER}
    files = {f"val/labelTxt/{name}.txt": text for name, text in labels.items()}
    dataset = read_dataset(tree(files | {"val/images/a.png": (70, 80)}))
    assert (dataset.names[0], dataset.classes) == ("val/a.png", ["ship"])
    assert dataset.boxes.tolist() == [[10, 20, 40, 60]] * 2
    assert dataset.shapes.tolist() == [[70, 80], [0, 0], [0, 0]]


@pytest.mark.parametrize("row", ["10 30 30 20 ship 0", ROW.replace("40", "4.0.")])
def test_a_broken_row_is_named_by_its_line(read, row):
    with pytest.raises(InputError, match="line 4"):
        read(f"{HEADER}{ROW}\n{row}")
