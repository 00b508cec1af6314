"""A dataset's annotations, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted


@dataclass(frozen=True, eq=False)
class Dataset:
    """I images and the M boxes in them that training would use.

    Boxes are grouped by image, in ascending order, and keep the file's order within one.
    """

    format: str
    names: Sequence[str]
    """(I,) each image's file name."""
    shapes: Ints
    """(I, 2) height and width; zeros where they are not known."""
    boxes: Floats
    """(M, 4) float64 xyxy, in image pixels unless `normalized`."""
    image: Ints
    """(M,) each box's image."""
    label: Ints
    """(M,) each box's index in `classes`."""
    classes: Sequence[str]
    normalized: bool = False
    """The boxes are still fractions, because some image's size is not known."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """How many boxes were left out, by cause."""
    notes: tuple[str, ...] = ()
    """What the reader inferred or assumed."""
    sources: Sequence[str] = ()
    """(I,) the file that holds each image's annotations; empty if they were not read from files."""

    def sized(self) -> Self:
        """This dataset, once every image that has a box is known to have a size."""
        unknown = np.unique(self.image[self.shapes.min(1)[self.image] <= 0])
        if len(unknown):
            raise InputError(
                f"the size of {counted(len(unknown), 'image')}, such as "
                f"{self.names[unknown[0]]}, is not known.",
                "Point --images at the pictures, or give --image-shape HxW if they are all alike.",
            )
        return self

    def subset(self, keep: Bools) -> Self:
        """The images for which `keep`, (I,), is true, with their boxes."""
        rows, kept = keep[self.image], np.flatnonzero(keep).tolist()
        return replace(
            self,
            names=[self.names[i] for i in kept],
            sources=[self.sources[i] for i in kept] if self.sources else (),
            shapes=self.shapes[keep],
            boxes=self.boxes[rows],
            image=(np.cumsum(keep) - 1)[self.image[rows]],
            label=self.label[rows],
            skipped={},
        )

    def skip(self, **causes: Bools) -> Self:
        """Without the boxes that `causes`, each (M,), mark. The first to mark a box counts it."""
        skipped, keep = dict(self.skipped), np.ones(len(self.boxes), bool)
        for cause, marked in causes.items():
            if count := int(np.count_nonzero(marked & keep)):
                skipped[cause] = skipped.get(cause, 0) + count
                keep &= ~marked
        if keep.all():
            return self
        boxes, image, label = self.boxes[keep], self.image[keep], self.label[keep]
        return replace(self, boxes=boxes, image=image, label=label, skipped=skipped)

    def marks(self) -> list[tuple[str, bytes]]:
        """The name and first box of each image with boxes, which tell it in another dataset."""
        images, firsts = np.unique(self.image, return_index=True)
        names = (self.names[i] for i in images.tolist())
        return list(zip(names, map(bytes, self.boxes[firsts]), strict=True))

    def noting(self, *notes: str) -> Self:
        """This dataset with more notes."""
        return replace(self, notes=(*self.notes, *notes))
