"""Boxes as files state them, before the unusable ones are left out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self, TypeAlias
from unicodedata import normalize

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_IMAGE_SIDE
from anchorcli.base.text import counted
from anchorcli.datasets.files import split_in

Id: TypeAlias = int | float | str | None
"""What a file calls an image or a class, other than its name."""

UNNAMED = "object"
"""The class of a box that has none."""
FEW = 4
"""Up to this many odd boxes or images prove nothing, however small the dataset."""
_SMALLEST_PHOTO = 100
"""A smaller side with a fraction, such as 1.024, is a number with a thousands mark."""


@dataclass(frozen=True, eq=False)
class Annotations:
    """I images and M boxes, as a format's reader returns them. A `Dataset` is the checked form."""

    format: str
    names: Sequence[str]
    """(I,) each image's file name."""
    shapes: Ints
    """(I, 2) height and width, or zeros where they are not known."""
    boxes: Floats
    """(M, 4) float64 xyxy, in image pixels unless `normalized`."""
    image: Ints
    """(M,) each box's index in `names`."""
    label: Ints
    """(M,) each box's index in `classes`."""
    classes: Sequence[str]
    normalized: bool = False
    """The boxes are fractions of their images, because some image's size is not known."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """How many boxes were left out, by cause."""
    notes: tuple[str, ...] = ()
    """What the reader inferred or assumed."""
    sources: Sequence[str] = ()
    """(I,) the file that holds each image's annotations. Empty if they are not from files."""
    image_ids: Sequence[Id] = ()
    """(I,) each image's id. Empty if the format has none."""
    class_ids: Mapping[Id, int] = field(default_factory=dict)
    """The index in `classes` of each id that the files declare a class for."""
    overshoot: Sequence[float] = ()
    """(I,) how far the numbers in each YOLO label file leave 0 to 1. Empty for other formats."""

    def skip(self, **causes: Bools) -> Self:
        """Leave out the boxes that `causes`, each (M,), mark. A box counts under its first."""
        skipped, keep = dict(self.skipped), np.ones(len(self.boxes), bool)
        for cause, marked in causes.items():
            if count := int(np.count_nonzero(marked & keep)):
                skipped[cause] = skipped.get(cause, 0) + count
                keep &= ~marked
        if keep.all():
            return self
        boxes, image, label = self.boxes.compress(keep, 0), self.image[keep], self.label[keep]
        return replace(self, boxes=boxes, image=image, label=label, skipped=skipped)

    def noting(self, *notes: str) -> Self:
        """A copy with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def marks(self) -> list[tuple[str, bytes]]:
        """The name and first box of each image with boxes, to recognize it in another dataset."""
        images, firsts = np.unique(self.image, return_index=True)
        names = (self.names[i] for i in images.tolist())
        return list(zip(names, map(bytes, self.boxes[firsts]), strict=True))


def indexed(values: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct `values` in order of appearance, and each value's position among them.

    An accent may be stored with its letter or after it. Both spellings are one value.
    """
    distinct: dict[str, int] = {}
    positions = {
        v: distinct.setdefault(normalize("NFC", v), len(distinct)) for v in dict.fromkeys(values)
    }
    return list(distinct), np.fromiter(map(positions.__getitem__, values), np.intp, len(values))


def are_set(flags: Sequence[str]) -> Bools:
    """Whether each of `flags`, such as `1`, `TRUE` or `no`, is set."""
    words, position = indexed(flags)
    yes = ("1", "1.0", "1,0", "true", "yes", "y")
    is_set: Bools = np.array([word.strip().lower() in yes for word in words], bool)[position]
    return is_set


def stated_shapes(sides: Floats, sources: Sequence[str]) -> Ints:
    """(I, 2) heights and widths in whole pixels, or zeros where either is missing or below 1."""
    sides = np.where((sides >= 1).all(1, keepdims=True), sides, 0)
    too_large = sides > MAX_IMAGE_SIDE
    grouped = (sides < _SMALLEST_PHOTO) & (np.where(too_large, 0, sides) % 1 > 0)
    for wrong, cause, remedy in (
        (too_large, f"past the limit of {MAX_IMAGE_SIDE:,} px per side", "Correct its size."),
        (grouped, "as if it had a thousands mark", "Write sizes in whole pixels, such as 1024."),
    ):
        if wrong.any():
            first = int(wrong.any(1).argmax())
            size = f"{sides[first, 0]:.10g}x{sides[first, 1]:.10g}"
            raise InputError(f"an image is {size}, {cause}.", remedy, path=sources[first])
    shapes: Ints = np.rint(sides).astype(np.intp)
    return shapes


def enclosing(outlines: Sequence[Sequence[tuple[float, float]]]) -> Floats:
    """(M, 4) the upright box around each list of points. A list without points gives NaN."""
    counts = np.fromiter(map(len, outlines), np.intp, len(outlines))
    values = np.fromiter(
        chain.from_iterable(chain.from_iterable(outlines)), float, 2 * counts.sum()
    )
    points, starts = values.reshape(-1, 2), (np.cumsum(counts) - counts)[counts > 0]
    boxes = np.full((len(outlines), 4), np.nan)
    boxes[counts > 0] = np.hstack(
        [np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)]
    )
    return boxes


def merged(parts: Sequence[Annotations]) -> Annotations:
    """Several files' images together. Classes of the same name become one class."""
    if len(parts) == 1:
        return parts[0]
    contents = [(*part.names, *part.classes, part.boxes.tobytes()) for part in parts]
    distinct = [part for k, part in enumerate(parts) if contents.index(contents[k]) == k]
    if copies := len(parts) - len(distinct):
        return merged(distinct).noting(f"left out {counted(copies, 'file')}: the same as another.")
    marks = [part.marks() for part in parts]
    _refuse_copies(parts, marks, 0)
    # Within a split, the same boxes show a copy even if its images were renamed.
    splits = [split_in(path) for part in parts for path in part.sources[:1] or [""]]
    pairs = zip(splits, marks, strict=True)
    _refuse_copies(parts, [{(split, box) for _, box in own} for split, own in pairs], FEW)
    filled = [part for part in parts if len(part.boxes)] or parts
    if odd := [part for part in filled if part.normalized != filled[0].normalized]:
        raise InputError(
            f"this file and {filled[0].sources[0]} differ: one has pixels, the other fractions.",
            "Name one file, or convert them to the same unit.",
            path=odd[0].sources[0],
        )
    classes, label = indexed([name for part in parts for name in part.classes])
    first_class = np.cumsum([0, *(len(part.classes) for part in parts)])
    first_image = np.cumsum([0, *(len(part.names) for part in parts)])
    meanings = {
        (key, int(label[index + first_class[i]]))
        for i, part in enumerate(parts)
        for key, index in part.class_ids.items()
    }
    return Annotations(
        parts[0].format,
        [name for part in parts for name in part.names],
        np.concatenate([part.shapes for part in parts]),
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.image + first_image[i] for i, part in enumerate(parts)]),
        np.concatenate([label[part.label + first_class[i]] for i, part in enumerate(parts)]),
        classes,
        filled[0].normalized,
        dict(sum((Counter(part.skipped) for part in parts), Counter())),
        (
            f"read {counted(len(parts), 'file')} as one dataset.",
            *dict.fromkeys(note for part in parts for note in part.notes),
        ),
        [source for part in parts for source in part.sources],
        [key for part in parts for key in part.image_ids],
        # Files that number their classes differently have no ids in common.
        dict(meanings) if len(dict(meanings)) == len(meanings) else {},
    )


def _refuse_copies(
    parts: Sequence[Annotations], marks: Sequence[Iterable[object]], allowed: int
) -> None:
    """Refuse a file that repeats most of another, or is mostly a repeat, as `trainval` is."""
    holder: dict[object, int] = {}
    for position, part in enumerate(parts):
        holders = Counter(holder.setdefault(mark, position) for mark in marks[position])
        for other, count in holders.items():
            smaller = min(holders.total(), len(parts[other].names))
            if other != position and count > max(allowed, smaller / 2):
                raise InputError(
                    f"it repeats {counted(count, 'image')} of {parts[other].sources[0]}.",
                    f"Name one of the files, or choose with {option('split')}.",
                    path=part.sources[0],
                )
