import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset


@pytest.mark.parametrize(
    ("separator", "end"),
    [(",", "\n"), (", ", "\r\n"), (",", ",\n"), (";", "\n,,,,,,,\n"), ("\t", "\n"), (".0,", "\n")],
)
def test_random_rows_are_read_back(read, separator, end):
    rows = np.random.default_rng(0).integers(
        [0, 0, 1, 1, 0, 0, 0, 0], [999, 999, 99, 99, 2, 12, 2, 3], (99, 8)
    )
    dataset = read("".join(separator.join(map(str, row)) + end for row in rows))
    kept = [row for row in rows.tolist() if row[4] and row[5]]
    assert dataset.boxes.tolist() == [[x, y, x + w, y + h] for x, y, w, h, *_ in kept]
    assert dataset.label.tolist() == [row[5] - 1 for row in kept]
    assert (dataset.format, dataset.skipped) == ("visdrone", {"ignored": 99 - len(kept)})


def test_the_folders_as_they_are_downloaded(tree):
    files = {
        f"VisDrone2019-DET-{name}/annotations/{name}.txt": "1,2,3,4,1,4,0,0"
        for name in ("train", "val")
    }
    dataset = read_dataset(
        tree(files | {"VisDrone2019-DET-val/images/val.jpg": (30, 40)}), split="val"
    )
    assert (dataset.shapes.tolist(), dataset.classes[dataset.label[0]]) == ([[30, 40]], "car")


@pytest.mark.parametrize("row", ["1,2,3,4,1,4,0", "1,2,3,4,1,12,0,0", "#N/A,2,3,4,1,4,0,0"])
def test_a_broken_row_is_named_by_its_line(read, row):
    with pytest.raises(InputError, match="line 3: it is not a VisDrone row"):
        read(f"1,2,3,4,1,4,0,0\n\n{row}")
