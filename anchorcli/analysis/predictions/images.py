"""Which of a dataset's images each prediction is for."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import FEW
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.files import NameIndex, split_path
from anchorcli.datasets.formats import TITLES, load_format, named_image
from anchorcli.datasets.image_files import image_places
from anchorcli.datasets.predictions import Keys, Predictions

_NUMBERED = re.compile(r"(?:.*/)?+([0-9]++)(?:\.\w+)?")
_SMALLEST_SPLIT = 1 / 20
"""People hold out at least about this share. A smaller folder may just have no detections."""


def image_rows(
    predictions: Predictions, dataset: Dataset, fit: Callable[[Ints], float]
) -> tuple[Ints, list[str]]:
    """(P,) each prediction's image, and notes on the choice and on images without any.

    An `image_id` may be the dataset's id or, as YOLO's trainers write it, a number from the file's
    name. Where both are possible, `fit` says how well the boxes bear out each choice of images.
    """
    names = predictions.file_names
    by_name = names and _rows(_by_name(_texts(names), dataset))
    if names and by_name is not None:
        return by_name[names.place], _check_extent(by_name, dataset)
    keys, place = _texts(predictions.images), predictions.images.place
    has_ids = predictions.format == "coco" and dataset.image_ids
    tried = [_by_id(keys, dataset)] if has_ids else []
    are_ids = has_ids and _rows(tried[0]) is not None
    tried.append(_by_number(keys, dataset.names) if are_ids else _by_name(keys, dataset))
    readings = [rows for rows in map(_rows, tried) if rows is not None]
    if not readings:
        raise _unknown(keys, max(tried, key=lambda found: sum(map(bool, found))), dataset)
    rows, notes = readings[0], []
    if not np.array_equal(rows, readings[-1]) and fit(readings[-1][place]) > fit(rows[place]):
        rows, notes = readings[-1], ["took each image_id for a file's name, which fits the boxes"]
    if predictions.format == "yolo" and np.bincount(rows).max() > 1:
        first, second = (keys[k] for k in np.flatnonzero(rows == np.bincount(rows).argmax())[:2])
        raise InputError(f"{first} and {second} are for one image.", "Give the folder of one run.")
    return rows[place], notes + _check_extent(rows, dataset)


def _texts(keys: Keys) -> list[str]:
    return list(map(str, keys.distinct))


def _rows(found: list[list[int]]) -> Ints | None:
    """The image of each key, if each has exactly one."""
    return np.array([rows[0] for rows in found]) if set(map(len, found)) == {1} else None


def _by_id(keys: Sequence[str], dataset: Dataset) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(dataset.image_ids):
        rows.setdefault(str(key), []).append(row)
    return [rows.get(key, []) for key in keys]


def _by_name(keys: Sequence[str], dataset: Dataset) -> list[list[int]]:
    tried = []
    for names in _spellings(dataset):
        find, numbered = NameIndex(names).find, _by_number(keys, names)
        tried.append([find(key) or rows for key, rows in zip(keys, numbered, strict=True)])
        if _rows(tried[-1]) is not None:
            return tried[-1]
    return tried[0]


def _by_number(keys: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """YOLO's trainers write the id of 000012.jpg as the number 12."""
    rows: dict[str, list[int]] = {}
    for row, match in enumerate(map(_NUMBERED.fullmatch, names)):
        if match:
            rows.setdefault(match[1].lstrip("0") or "0", []).append(row)
    return [rows.get(key, []) for key in keys]


def _spellings(dataset: Dataset) -> Iterator[Sequence[str]]:
    """The images' names, and then any others that their files may have, as after an upload."""
    yield dataset.names
    if dataset.format in TITLES and load_format(dataset.format).image_paths is not named_image:
        yield from zip(*image_places(dataset), strict=True)


def _unknown(keys: Sequence[str], found: list[list[int]], dataset: Dataset) -> InputError:
    if missing := [key for key, rows in zip(keys, found, strict=True) if not rows]:
        return InputError(
            f"the dataset lacks {len(missing):,} of the {counted(len(keys), 'image')} that the "
            f"predictions are for, such as {split_path(missing[0])[1]}. Its first image is "
            f"{dataset.names[0]}"
            + (f", with the id {dataset.image_ids[0]}." if dataset.image_ids else "."),
            "Give the dataset, and the split, that the model was run on.",
        )
    key, rows = next(each for each in zip(keys, found, strict=True) if len(each[1]) > 1)
    return InputError(
        f"the predictions for {split_path(key)[1]} could be for {dataset.names[rows[0]]} or for "
        f"{dataset.names[rows[1]]}.",
        f"Choose the split that the model was run on, with {option('split')}.",
    )


def _check_extent(rows: Ints, dataset: Dataset) -> list[str]:
    """Refuse predictions for only a part of the dataset, given the images that they are for."""
    seen = np.bincount(rows, minlength=len(dataset.names)) > 0
    labeled = np.flatnonzero(np.bincount(dataset.image))
    silent = labeled[~seen[labeled]]
    if not len(silent):
        return []
    homes = [split_path(name)[0] for name in dataset.names]
    if dataset.sources and dataset.format in TITLES:
        per_image = load_format(dataset.format).per_image
        homes = [split_path(path)[0] if per_image else path for path in dataset.sources]
    # A split is a file or a folder. One without a single prediction was not shown to the model.
    visited = {homes[row] for row in np.flatnonzero(seen).tolist()}
    unvisited = [row for row in silent.tolist() if homes[row] not in visited]
    whole_split = len(unvisited) > max(FEW, _SMALLEST_SPLIT * len(labeled))
    extent = f"{len(silent):,} of the {counted(len(labeled), 'image')} with boxes"
    if whole_split or len(silent) > max(FEW, len(labeled) / 2):
        raise InputError(
            f"there is no prediction for {extent}, such as "
            f"{dataset.names[unvisited[0] if whole_split else silent[0]]}.",
            f"Choose the split that the model was run on, with {option('split')}. If it did see "
            "them all, save its predictions with a lower score threshold.",
        )
    return [f"there is no prediction for {extent}, so their boxes count as not found"]
