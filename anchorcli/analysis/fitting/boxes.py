"""The boxes that a fit works on: a dataset as training and as inference show it to the network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from anchorcli.analysis.counts import class_groups, size_groups
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.matching import Inputs
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.words import which_dropped
from anchorcli.training.draws import draw_training

View: TypeAlias = Literal["training", "augmented", "inference"]
"""As in `coverage`: resized for training, drawn by its loader, or resized for inference."""
Grouping: TypeAlias = Literal["size", "class"]

_MOST_DRAWN = 16_000
"""The boxes in the loader's random draws, which bounds the time. It is twice a search's sample."""
_RARE_CLASS = 30
"""A class with fewer boxes than this counts for less than the others, in proportion,
since its share is mostly luck."""


class BoxGroup(NamedTuple):
    """The positions of some appearances, and how many different boxes they are of."""

    by: Grouping | None
    name: str | None
    rows: Ints
    boxes: int


@dataclass(frozen=True, eq=False)
class Boxes:
    """M appearances of a dataset's boxes in network inputs, in each view that differs."""

    inputs: Inputs
    views: Mapping[View, int]
    """Each view's number. `inference` shares that of `training` if the two are the same."""
    groupings: Mapping[Grouping, tuple[Sequence[str], Ints]]
    """The names of the groups, and the group of each of the dataset's boxes."""
    view: Ints
    """(M,) the number of each appearance's view."""
    row: Ints
    """(M,) its row among the dataset's boxes."""
    image: Ints
    """(M,) its image in the dataset."""
    dropped: Ints
    """(M,) why the training loader drops it, or -1. It then has an input apart, and no weight."""
    weight: Floats
    """(M,) training weighs as much as inference, and each class as much as any other, as in AP."""

    @classmethod
    def of(cls, detector: Detector, dataset: Dataset, shape: ShapeLike | None, seed: int) -> Self:
        """All the views of a dataset."""
        inference = Inputs.of_dataset(detector, dataset, shape)
        training = Inputs.of_dataset(detector, dataset, shape, training=True)
        drops = training.dropped(detector, dataset=dataset)
        kept, lost = np.flatnonzero(drops < 0), np.flatnonzero(drops >= 0)
        if not len(kept):
            which = " or ".join(which_dropped(detector, DROPS[code]) for code in np.unique(drops))
            raise InputError(
                f"this detector's training drops every box, since it leaves out those {which}.",
                "No anchors can mend that. `anchorcli coverage --what-if` tries other remedies.",
            )
        apart = _joined([training.subset(kept), training.subset(lost)])
        parts: dict[View, tuple[Inputs, Ints]] = {"training": (apart, np.hstack([kept, lost]))}
        if detector.training and detector.training.is_random:
            draws = draw_training(detector, dataset, shape, seed=seed, most_boxes=_MOST_DRAWN)
            if len(draws.objects):
                parts["augmented"] = draws.inputs, draws.objects
        if len(lost) or not training.same_as(inference):
            parts["inference"] = inference, np.arange(len(dataset.boxes))
        views: dict[View, int] = {name: number for number, name in enumerate(parts)}
        views.setdefault("inference", 0)

        inputs, rows = zip(*parts.values(), strict=True)
        view, row = np.repeat(np.arange(len(rows)), list(map(len, rows))), np.hstack(rows)
        groupings: dict[Grouping, tuple[Sequence[str], Ints]]
        groupings = {"size": size_groups(dataset), "class": class_groups(dataset)}
        label = groupings["class"][1]
        dropped = np.where(view == 0, drops[row], -1)
        weight = (dropped < 0) / np.maximum(np.bincount(label), _RARE_CLASS)[label[row]]
        halves = np.bincount([views.get("augmented", 0), views["inference"]])
        weight *= (halves / np.bincount(view, weight))[view]
        return cls(
            _joined(inputs), views, groupings, view, row, dataset.image[row], dropped, weight
        )

    def subset(self, keep: Bools) -> Self:
        """The appearances for which `keep`, (M,), is true."""
        rows = np.flatnonzero(keep)
        keys = ("view", "row", "image", "dropped", "weight")
        columns = {key: getattr(self, key)[rows] for key in keys}
        return replace(self, inputs=self.inputs.subset(rows), **columns)

    def in_view(self, view: View) -> Ints:
        """The positions of a view's appearances."""
        return np.flatnonzero(self.view == self.views[view])

    def groups(self, view: View, by: Grouping) -> Iterator[tuple[str, Ints]]:
        """The name of each group that appears in a view, and the positions of its appearances."""
        (names, group), shown = self.groupings[by], self.in_view(view)
        group = group[self.row[shown]]
        ends = np.bincount(group, minlength=len(names)).cumsum()[:-1]
        parts = np.split(shown[np.argsort(group, kind="stable")], ends)
        return ((name, part) for name, part in zip(names, parts, strict=True) if len(part))

    @cached_property
    def all_groups(self) -> dict[View, list[BoxGroup]]:
        """For each view that differs, all of its appearances, and then each size and class."""
        found = {}
        for view, number in self.views.items():
            if view == "training" or number != self.views["training"]:
                groups = [(by, *group) for by in self.groupings for group in self.groups(view, by)]
                found[view] = [
                    BoxGroup(by, name, rows, len(np.unique(self.row[rows])))
                    for by, name, rows in [(None, None, self.in_view(view)), *groups]
                ]
        return found


def _joined(parts: Sequence[Inputs]) -> Inputs:
    firsts = np.cumsum([0, *(len(part.shapes) for part in parts)])
    return Inputs(
        np.vstack([part.boxes for part in parts]),
        np.hstack([part.image + first for part, first in zip(parts, firsts, strict=False)]),
        np.vstack([part.shapes for part in parts]),
        np.vstack([part.filled for part in parts]),
    )
