"""Testing how predictions are read against where the dataset's boxes are.

A wrong box format, unit or numbering of classes would only show as a low recall. So on a sample of
the images, the reading that the format defines competes with the usual mistakes, and with chance.
The limits here are judgments, set so that even a weak model passes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from anchorcli.analysis.predictions.found import close_pairs, past_the_cap
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import BOX_FORMATS, BoxFormat
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import FEW
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.predictions import Predictions
from anchorcli.detector.resize import Placement

Place: TypeAlias = Callable[[Floats, Floats], Placement]
"""Where images of these heights and widths land in the network's input."""

_STATED: dict[str, tuple[BoxFormat, str]] = {
    "coco": ("xywh", "pixels"),
    "yolo": ("cxcywh", "fractions"),
}
_BOXES_PER_IMAGE, _LEAST_IMAGES = 30, 8
"""A sample spreads over images, so that one crowded image does not speak for all."""
_BOX_PAIRS, _CLASS_PAIRS = 40_000, 200_000
"""The pairs of a prediction and a box that a sample has. Rare classes need the larger one."""
_ENOUGH = 30
"""With fewer boxes, no test can tell a weak model from chance."""
_CLEARLY_BETTER = 1.1
"""Another reading must fit this many times as well, since a fitted scale always gains a bit."""
_ERRORS_BY_BOX, _ERRORS_BY_IMAGE = 3, 2
"""The standard errors by which predictions beat chance, so that one lucky image is not enough."""
_TIGHT_IOU, _TIGHT_SHARE = 0.75, 0.4
"""Chance overlaps lie just over 0.5. A share of the boxes with this mean IoU are truly found."""
_SOME_SHARE, _TIMES_CHANCE = 0.15, 4
"""A few images give no standard error. There, some boxes are found far more often than chance."""
_TRADED, _NEARLY_ALL = 0.75, 0.9
"""A weak model confuses classes, but not this share of one for another, nor nearly all boxes."""


def in_pixels(predictions: Predictions, dataset: Dataset, image: Ints) -> Floats:
    """(P, 4) xywh in the image's pixels, as the predictions' format defines them."""
    if predictions.format == "coco":
        return predictions.values
    scale = dataset.shapes[:, [1, 0, 1, 0]].take(image, 0)
    return from_xyxy(to_xyxy(predictions.values, "cxcywh") * scale, "xywh")


@dataclass(frozen=True, eq=False)
class _Sample:
    """The S predictions for some of the images, and B of those images' boxes."""

    rows: Ints
    """(S,) among all the predictions."""
    image: Ints
    """(S,) counted within the sample."""
    box_rows: Ints
    boxes: Floats
    counts: Ints
    """The number of boxes of each image."""

    @classmethod
    def of(cls, dataset: Dataset, image: Ints, pairs: int) -> Self:
        boxes, predicted = (
            np.bincount(i, None, len(dataset.names)) for i in (dataset.image, image)
        )
        random, counts = np.random.default_rng(0), boxes.clip(max=_BOXES_PER_IMAGE)
        images = random.permutation(np.flatnonzero(counts * predicted))
        enough = np.searchsorted((counts * predicted)[images].cumsum(), pairs)
        chosen = np.zeros(len(counts), bool)
        chosen[images[: max(enough, _LEAST_IMAGES)]] = True
        rows, own = np.flatnonzero(chosen[image]), np.flatnonzero(chosen[dataset.image])
        own = own[~past_the_cap(dataset.image[own], random.random(len(own)), _BOXES_PER_IMAGE)]
        return cls(
            rows, (chosen.cumsum() - 1)[image[rows]], own, dataset.boxes[own], counts[chosen]
        )

    def pairs(self, xywh: Floats, shift: int = 0) -> tuple[Ints, Ints, Floats]:
        """The close pairs, with each prediction moved to the image `shift` places further on."""
        image = (self.image + shift) % max(len(self.counts), 1)
        starts = self.counts.cumsum() - self.counts
        return close_pairs(xywh, self.boxes, starts[image], self.counts[image])

    def overlap(self, corners: Floats, shift: int = 0) -> Floats:
        """(B,) each box's best IoU with a prediction of any class, or 0 if none is close."""
        _, box, iou = self.pairs(from_xyxy(corners, "xywh"), shift)
        best = np.zeros(len(self.boxes))
        np.maximum.at(best, box, iou)
        return best


def overlap(predictions: Predictions, dataset: Dataset, image: Ints) -> float:
    """The mean IoU of a sample's boxes with COCO's results, if those are for the images `image`."""
    sample = _Sample.of(dataset, image, _BOX_PAIRS)
    best = sample.overlap(to_xyxy(predictions.values[sample.rows], "xywh"))
    return float(best.sum()) / max(len(best), 1)


def check_boxes(predictions: Predictions, dataset: Dataset, image: Ints, place: Place) -> None:
    """Refuse predictions that fit the boxes better in another reading, or only by chance."""
    sample = _Sample.of(dataset, image, _BOX_PAIRS)
    if not len(sample.rows):
        raise unrelated(predictions)
    (_, corners), *others = _readings(
        predictions, sample, dataset.shapes[image[sample.rows]], place
    )
    stated = sample.overlap(corners)
    fits = {words: sample.overlap(corners).sum() for words, corners in others}
    best = max(fits, key=fits.__getitem__)
    if fits[best] > _CLEARLY_BETTER * stated.sum() + stated.any():
        raise InputError(f"the predictions fit the boxes {best}.", _convention(predictions))
    if len(stated) >= _ENOUGH and len(sample.counts) > 1:
        elsewhere = sample.overlap(corners, len(sample.counts) // 2)
        if not _beats_chance(stated, elsewhere, dataset.image[sample.box_rows]):
            raise unrelated(predictions)


def _beats_chance(stated: Floats, elsewhere: Floats, image: Ints) -> bool:
    """Whether (B,) overlaps are more than the same predictions have in other images."""
    lead, hits = stated - elsewhere, stated[stated > 0]
    needed = max(
        _ERRORS_BY_BOX * np.linalg.norm(lead),
        _ERRORS_BY_IMAGE * np.linalg.norm(np.bincount(image, lead)),
    )
    # A fixed camera makes images alike, so that predictions fit the other images too.
    are_tight = len(hits) > _TIGHT_SHARE * len(stated) and hits.mean() > _TIGHT_IOU
    finds_some = len(hits) > _SOME_SHARE * len(stated)
    is_far_ahead = finds_some and stated.sum() > _TIMES_CHANCE * elsewhere.sum()
    return bool(lead.sum() > needed or are_tight or is_far_ahead)


def unrelated(predictions: Predictions) -> InputError:
    """The error for predictions that do not lie on the boxes in any reading that was tried."""
    return InputError(
        "the predictions lie on the dataset's boxes no more often than chance would have it.",
        f"Check that they are for these images and classes. {_convention(predictions)}",
    )


def _convention(predictions: Predictions) -> str:
    box_format, unit = _STATED[predictions.format]
    form = f"{', '.join(BOX_FORMATS[box_format])}, in {unit} of the original image"
    return f"{predictions.format.upper()}'s boxes have to be {form}."


def _readings(
    predictions: Predictions, sample: _Sample, shapes: Ints, place: Place
) -> Iterator[tuple[str, Floats]]:
    """The sample's (S, 4) xyxy pixels as the format defines them, then under each mistake."""
    values, (own_format, own_unit) = predictions.values[sample.rows], _STATED[predictions.format]
    scales = {"pixels": np.ones(4), "fractions": shapes[:, [1, 0, 1, 0]].astype(np.float64)}
    yield "", (stated := to_xyxy(values, own_format) * scales[own_unit])
    for box_format, columns in BOX_FORMATS.items():
        for unit, scale in scales.items():
            if (box_format, unit) != (own_format, own_unit):
                words = f"better as {', '.join(columns)} in {unit}"
                yield words, to_xyxy(values, box_format) * scale
    placed, resized = place(*shapes.T.astype(float)), stated
    if own_unit == "fractions":
        sides = np.stack(np.broadcast_arrays(placed.tensor_width, placed.tensor_height), -1)
        resized = to_xyxy(values, own_format) * np.tile(sides, 2)
    yield f"better as {own_unit} of the network's input", placed.to_image(resized)
    # Each image's predictions weigh as much as its boxes, so that the two means are comparable.
    weights = (sample.counts / np.bincount(sample.image))[sample.image]
    middle = np.average(stated, 0, weights).reshape(2, 2).sum(0)
    x, y = factors = sample.boxes.mean(0).reshape(2, 2).sum(0) / np.abs(middle).clip(1e-9)
    yield f"better when scaled by {x:.3g} across and {y:.3g} down", stated * np.tile(factors, 2)


def class_rows(
    predictions: Predictions,
    dataset: Dataset,
    image: Ints,
    xywh: Floats,
    names: Sequence[str] | None,
) -> tuple[Ints, list[str]]:
    """(P,) each prediction's class or -1, and a note if their numbering had to be inferred.

    `names` are the model's classes by number, if the user gave them.
    """
    keys, index = predictions.classes
    sample = _Sample.of(dataset, image, _CLASS_PAIRS)
    detection, box, _ = sample.pairs(xywh[sample.rows])
    rows = sample.rows[detection]
    surest = ~past_the_cap(box, predictions.scores[rows], 1)
    said, truth = index[rows[surest]], dataset.label[sample.box_rows[box[surest]]]

    options = {
        words: [numbering.get(str(key)) for key in keys]
        for words, numbering in _numberings(predictions, dataset, names)
    }
    tables = {
        words: np.array([-1 if row is None else row for row in option])
        for words, option in options.items()
    }
    words = max(
        tables, key=lambda each: ((tables[each][said] == truth).sum(), None not in options[each])
    )
    remedy = (
        "Check that they are for this dataset, or name the model's classes in order from 0, with "
        f"{option('classes', flag='--prediction-classes')}."
    )
    if None in options[words]:
        key = keys[options[words].index(None)]
        owner = "the dataset does not have" if names is None else "has no name"
        raise InputError(f"the predictions have the class {key}, which {owner}.", remedy)
    if cause := _confusion(said, truth, tables[words], keys, dataset.classes):
        raise InputError(
            f"the predictions seem to number the classes differently: {cause}.", remedy
        )
    inferred = words and len(dataset.classes) > 1
    notes = [f"took the predictions' classes to be {words}, which fits the boxes"]
    return tables[words][index], notes if inferred else []


def _numberings(
    predictions: Predictions, dataset: Dataset, names: Sequence[str] | None
) -> Iterator[tuple[str, dict[str, int]]]:
    """What the predictions' classes may mean, in words if that is a guess. -1 is no class."""
    by_name = {name: row for row, name in enumerate(dataset.classes)}
    if names is not None:
        yield "", {str(k): by_name.get(name.strip(), -1) for k, name in enumerate(names)}
        return
    ids = {str(key): row for key, row in dataset.class_ids.items()}
    unnamed = not ids and all(name.isdigit() for name in dataset.classes)
    # Without a list of classes, a number that has no box is not a mistake.
    absent = dict.fromkeys(map(str, predictions.classes.distinct), -1) if unnamed else {}
    yield "", absent | by_name | ids
    if ids and predictions.format == dataset.format:
        return
    if unnamed:
        yield "counted from 1", absent | {str(int(n) + 1): row for n, row in by_name.items()}
        return
    rows = [ids[key] for key in sorted(ids, key=lambda key: (len(key), key))]
    order = "in the dataset's order" if ids else "in alphabetical order"
    rows = rows or [by_name[name] for name in sorted(by_name)]
    for first in (0, 1):
        yield f"{order}, from {first}", {str(k): row for k, row in enumerate(rows, first)}
    # Roboflow's COCO files begin with a class that its YOLO files leave out.
    yield f"{order}, without the first", {str(k): row for k, row in enumerate(rows[1:])}


def _confusion(
    said: Ints, truth: Ints, table: Ints, keys: Sequence[object], classes: Sequence[str]
) -> str:
    """Evidence against `table`, given the class of the surest prediction on each box, in words."""
    wrong = table[said] != truth
    if not wrong.any():
        return ""
    pairs, counts = np.unique(said[wrong] * len(classes) + truth[wrong], return_counts=True)
    key, label = np.divmod(pairs, len(classes))
    either = np.maximum(np.bincount(said)[key], np.bincount(truth)[label])
    traded = (counts > FEW) & (counts > _TRADED * either)
    if not traded.any() and wrong.mean() < _NEARLY_ALL:
        return ""
    worst = np.lexsort((counts, traded))[-1]
    boxes = f"{counted(int(counts[worst]), 'box')} of {classes[label[worst]]}"
    meant = f", which is {classes[row]}" if (row := table[key[worst]]) >= 0 else ""
    return f"in a sample, they give {boxes} the class {keys[key[worst]]}{meant}"
