"""Which of a dataset's images each prediction is for."""

from collections.abc import Sequence

import numpy as np

from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.files import NameIndex, split_path, stem
from anchorcli.datasets.formats import TITLES, load_format
from anchorcli.datasets.predictions import Predictions

_FEW = 5


def image_rows(predictions: Predictions, dataset: Dataset) -> tuple[Ints, list[str]]:
    """(P,) each prediction's image, and a note if some images with boxes have none."""
    keys = [str(key) for key in predictions.images.distinct]
    ways = [_by_id, _by_name] if predictions.format == "coco" and dataset.image_ids else [_by_name]
    tried = []
    for way in ways:
        tried.append(found := way(keys, dataset))
        if all(len(rows) == 1 for rows in found):
            break
    else:
        raise _unknown(keys, max(tried, key=lambda found: sum(map(bool, found))), dataset)
    rows = np.array(found)[:, 0]
    if predictions.format == "yolo" and np.bincount(rows).max() > 1:
        first, second = (keys[k] for k in np.flatnonzero(rows == np.bincount(rows).argmax())[:2])
        raise InputError(f"{first} and {second} are for one image.", "Give the folder of one run.")
    seen = np.zeros(len(dataset.names), bool)
    seen[rows] = True
    return rows[predictions.images.place], _check_extent(seen, dataset)


def _by_id(keys: Sequence[str], dataset: Dataset) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(dataset.image_ids):
        rows.setdefault(str(key), []).append(row)
    return [rows.get(key, []) for key in keys]


def _by_name(keys: Sequence[str], dataset: Dataset) -> list[list[int]]:
    # YOLO's trainers write the id of 000012.jpg as the number 12.
    numbered: dict[str, list[int]] = {}
    for row, word in enumerate(map(stem, dataset.names)):
        if word.isdigit():
            numbered.setdefault(word.lstrip("0") or "0", []).append(row)
    index = NameIndex(dataset.names)
    return [index.find(key) or numbered.get(key, []) for key in keys]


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


def _check_extent(seen: Bools, dataset: Dataset) -> list[str]:
    """Refuse predictions for only a part of the dataset, given the images that they are for."""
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
    whole_split = len(unvisited) >= max(_FEW, len(labeled) / 20)
    extent = f"{len(silent):,} of the {counted(len(labeled), 'image')} with boxes"
    if whole_split or len(silent) > max(_FEW, len(labeled) / 2):
        raise InputError(
            f"there is no prediction for {extent}, such as "
            f"{dataset.names[unvisited[0] if whole_split else silent[0]]}.",
            f"Choose the split that the model was run on, with {option('split')}. If it did see "
            "them all, save its predictions with a lower score threshold.",
        )
    return [f"there is no prediction for {extent}, so their boxes count as not found"]
