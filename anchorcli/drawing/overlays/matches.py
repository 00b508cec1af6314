"""The `matches` view: each object with the anchors that training gives it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import GOLDEN, Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes, box_area
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import is_stream
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.image_files import one_image
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.framing import OUTWARD, bounds
from anchorcli.drawing.layout import SMALL_SIDE, Caption, Surround, Swatch
from anchorcli.drawing.overlays.boxes import BoxLayer, draw_layers, legend, window_around
from anchorcli.drawing.overlays.close_ups import Strip, Subject
from anchorcli.drawing.projection import Projection
from anchorcli.drawing.style import BLUE, GRAY, ORANGE, PAPER, PURPLE, SKY, STATUS, shortened
from anchorcli.io.images import ImageLike, LazyImage
from anchorcli.matching import REASONS, Match, rule_of
from anchorcli.matching.inputs import box_notes, rejected_images
from anchorcli.matching.match import match_placed
from anchorcli.matching.words import iou_text, pair_noun

CROWD = 12
"""With more objects than this, labels and anchors would hide them."""

_TANGLE = 0.15  # Anchors are a tangle if their hairlines would cover this share of a figure.
_UNTANGLED = 3  # How many positives of each object are drawn instead.
_LABELED = 1 / 6  # An object this large, as a share of the figure, may lie under a label.
_BEST = "best anchor, if not covered"
_THRONG = 150  # With more objects than this, even one anchor each is only noise.

# A status's most common reason has the status's own color, and other reasons take these.
_SPARE_COLORS = (ORANGE, PAPER, BLUE)


class Group(NamedTuple):
    """The objects that share a status and a reason, and so a color."""

    status: str
    reason: str | None
    color: str
    rows: Ints

    @property
    def verdict(self) -> str:
        """The status, and the reason if there is one."""
        return f"{self.status} ({self.reason})" if self.reason else self.status


@dataclass(frozen=True, eq=False)
class Matches:
    """An image's M objects, matched on every level."""

    projection: Projection
    levels: Sequence[Level]
    """The levels whose anchors are drawn."""
    boxes: Floats
    """(M, 4) xyxy, in the image's pixels."""
    names: Sequence[str]
    rejected: int = 0
    """How many of the first objects come from a label file that the loader rejects."""

    @classmethod
    def of(
        cls,
        projection: Projection,
        levels: Sequence[Level],
        boxes: ArrayLike | None,
        dataset: Dataset | None,
        picture: ImageLike | None,
    ) -> Self:
        """The objects that `dataset` has for the file `picture`, and then the given `boxes`."""
        given = as_boxes([] if boxes is None else boxes)
        if dataset is None:
            return cls(projection, levels, given, [""] * len(given))
        if not isinstance(picture, str | os.PathLike) or is_stream(picture):
            raise InputError(
                "a dataset's boxes are found by the image's file name.",
                f"Name the image's file, or give its boxes with {option('boxes', flag='--box')}.",
            )
        image = one_image(dataset, picture, projection.shape)
        names = [image.classes[label] for label in image.label] + [""] * len(given)
        rejected = len(image.boxes) * rejected_images(projection.lattice.detector, image).any()
        return cls(projection, levels, np.concatenate([image.boxes, given]), names, int(rejected))

    @cached_property
    def found(self) -> Match:
        """What the detector's matcher makes of the objects."""
        anchors = Anchors.of(self.projection.lattice)
        return match_placed(anchors, self.boxes, self.projection.placement, self.rejected)

    def notes(self) -> list[str]:
        """What the figure alone does not say."""
        rule = rule_of(self.projection.lattice.detector)
        notes = [] if len(self.boxes) else ["this image has no objects to match"]
        notes += [*box_notes(self.boxes, self.projection.shape, "image"), *rule.notes(self.found)]
        return [f"{note}." for note in notes]

    @cached_property
    def groups(self) -> list[Group]:
        """The objects by status, and within each status by reason, the most common first."""
        found, groups = self.found, []
        if not found.has_statuses:
            inside, outside = np.flatnonzero(found.covered), np.flatnonzero(~found.covered)
            groups = [
                Group("with a candidate", None, STATUS["covered"], inside),
                Group("without a candidate", None, STATUS["unmatched"], outside),
            ]
            return [group for group in groups if len(group.rows)]
        spare = iter(_SPARE_COLORS)
        for status, color in STATUS.items():
            own = found.status == status
            codes, counts = np.unique(found.reason_code[own], return_counts=True)
            for nth, code in enumerate(codes[np.argsort(-counts, kind="stable")]):
                rows = np.flatnonzero(own & (found.reason_code == code))
                reason = REASONS[code] if code >= 0 else None
                groups.append(Group(status, reason, next(spare, color) if nth else color, rows))
        return groups

    def object_layers(self) -> list[BoxLayer]:
        """A layer for each group, in which each object is labeled with its class and reason."""
        alike = len(self.boxes) > 1 and len(set(self.names)) == 1
        layers = []
        for group in self.groups:
            # Small objects need their label nearest, so their labels are placed first.
            rows = group.rows[np.argsort(box_area(self.boxes[group.rows]))]
            names = ("" if alike else shortened(self.names[row], 24) for row in rows)
            labels = [": ".join(filter(None, (name, group.reason))) for name in names]
            name = f"{counted(len(rows), 'object')} {group.verdict}"
            layers.append(BoxLayer(name, self.boxes[rows], group.color, labels))
        return layers

    def anchor_layers(self) -> list[BoxLayer]:
        """The objects' anchors: all of them, or fewer the more they would hide."""
        found, count = self.found, len(self.boxes)
        if count > _THRONG:
            return []
        if not found.known:
            # In a crowd the dots pass behind the objects, which hide all but the forced ones' own.
            among = ~found.covered[found.pairs[:, 1]] | (count <= CROWD)
            dots = self._candidates(found.pairs[among, 0])
            name = self.close_up_key.name if count > CROWD else counted(len(dots), self._noun)
            layer = BoxLayer(name, self.boxes[:0], SKY, points=dots, thin=True)
            return [layer] if len(dots) else []
        positives = self._drawn(found.pairs[:, 0])
        name = counted(len(positives), self._noun)
        best = self._drawn(found.best_anchor[~found.covered])
        ignored = self._drawn(found.ignored[:, 0])
        if count > CROWD:
            strongest = self._strongest(1, found.covered[found.pairs[:, 1]])
            layers = [BoxLayer("best positive anchor", strongest, SKY, thin=True)]
        elif self._is_tangle(np.concatenate([ignored, positives])):
            name = f"each object's best {_UNTANGLED} of {name}"
            layers = [BoxLayer(name, self._strongest(_UNTANGLED), SKY, thin=True)]
        else:
            layers = [
                BoxLayer(counted(len(ignored), "ignored anchor"), ignored, GRAY, thin=True),
                BoxLayer(name, positives, SKY, thin=True),
            ]
        layers.append(BoxLayer(_BEST, best, PURPLE, thin=count > CROWD, dashed=True))
        return [layer for layer in layers if len(layer.boxes)]

    @property
    def close_up_key(self) -> Swatch:
        """What a close-up shows beside its object."""
        if self.found.known:
            return Swatch(_BEST, PURPLE, "dashed")
        return Swatch(f"{self._noun}, if not covered", SKY, "dot")

    def uncovered(self) -> list[Subject]:
        """The objects that are not covered, in an order whose first few are a fair sample.

        The groups take turns. Each starts with its lowest IoU, then skips about over its range.
        """
        found, ranked = self.found, []
        for group in self.groups:
            rows = group.rows[~found.covered[group.rows]]
            rows = rows[np.argsort(found.best_iou[rows], kind="stable")]
            sample = np.argsort(np.arange(len(rows)) * GOLDEN % 1)
            ranked += [(turn, row, group) for turn, row in enumerate(rows[sample])]
        anchors = self._on_image(found.best_anchor)
        return [self._subject(row, group, anchors[row]) for _, row, group in sorted(ranked)]

    def _subject(self, row: int, group: Group, anchor: Floats) -> Subject:
        box, name, found = self.boxes[row], self.names[row], self.found
        if found.best_anchor[row] < 0:
            dots = self._candidates(found.pairs[found.pairs[:, 1] == row, 0])
            return Subject(
                box, None, group.color, name, group.reason or group.status, candidates=dots
            )
        verdict = f"{group.reason}, IoU {iou_text(found.best_iou[row])}"
        return Subject(box, anchor, group.color, name, verdict)

    @property
    def _noun(self) -> str:
        return pair_noun(self.projection.lattice.detector)

    def _candidates(self, indices: Ints) -> Floats:
        """(K, 2) the points by which the rule tested these cells, in the image's pixels."""
        points = []
        for level in self.levels:
            own = np.unique(indices[(level.start <= indices) & (indices < level.stop)])
            (x, y), (rows, columns, _) = self.projection.tested_axes(level), level.position(own)
            points.append(np.c_[x.center(columns), y.center(rows)])
        return self.projection.placement.to_image(np.concatenate(points))

    def _is_tangle(self, anchors: Floats) -> bool:
        room = SMALL_SIDE, SMALL_SIDE
        canvas = Canvas.fitting(bounds(self.projection.shape), room, Pen.suiting(SMALL_SIDE))
        return canvas.crowding(anchors) > _TANGLE

    def _strongest(self, most: int, among: Bools | bool = True) -> Floats:
        """The `most` positives with the highest IoUs for each object, `among` the (P,) pairs."""
        rows = self._on_levels(self.found.pairs[:, 0]) & among
        anchor, box = self.found.pairs[rows].T
        order = np.lexsort((-self.found.pair_iou[rows], box))
        rank = np.arange(len(box)) - np.searchsorted(box[order], box[order])
        return self._drawn(anchor[order[rank < most]])

    def _on_levels(self, indices: Ints) -> Bools:
        within = [(level.start <= indices) & (indices < level.stop) for level in self.levels]
        return np.asarray(np.any(within, 0))

    def _drawn(self, indices: Ints) -> Floats:
        return self._on_image(np.unique(indices[self._on_levels(indices)]))

    def _on_image(self, indices: Ints) -> Floats:
        corners = self.found.anchors.boxes[indices]
        corners[:, 2:] += self.projection.lattice.detector.recipe.inclusive
        return self.projection.placement.to_image(corners)


def draw_matches(
    matches: Matches, image: LazyImage | None, title: str, details: str, side: int | None
) -> Figure:
    """The objects on their image, with close-ups of the small ones that are not covered."""
    shape = matches.projection.shape
    anchors, objects = matches.anchor_layers(), matches.object_layers()
    caption = Caption(title, details, legend([*objects, *anchors]))
    # Close-ups have their mark even if the overview has not.
    has_key = any(key[1:] == matches.close_up_key[1:] for key in caption.keys)
    keys = caption.keys if has_key else [*caption.keys, matches.close_up_key]
    frame = Surround.of(caption._replace(keys=keys), shape, side)
    window = window_around(shape, [*anchors, *objects])
    strip = Strip.plan(matches.uncovered(), frame, window)
    if not strip.subjects:
        frame = frame._replace(caption=caption)
    canvas = strip.overview
    photo = image.pixels(strip.scale) if image else None
    if len(matches.boxes) > CROWD:
        # The objects keep their own colors, and the rest of the image steps back.
        canvas.backdrop(photo, shape)
        with canvas.behind(matches.boxes):
            canvas.shade(bounds(shape)[None])
            for layer in anchors:
                layer.draw(canvas)
            strip.outline_sources()
        for layer in objects:
            _surround(canvas, layer)
        canvas.keep_clear(matches.boxes)
    else:
        canvas.backdrop(photo, shape, muted=True)
        strip.outline_sources()
        sides = np.sqrt(box_area(matches.boxes)) * canvas.scale
        canvas.keep_clear(matches.boxes[sides < _LABELED * frame.side])
        draw_layers(canvas, [*anchors, *(replace(layer, bold=True) for layer in objects)])
    strip.number_sources()
    return frame.around(strip.beside_overview(photo, shape, objects))


def _surround(canvas: Canvas, layer: BoxLayer) -> None:
    """Outline a layer's boxes from the outside, more finely the smaller they are."""
    typical = np.median(np.sqrt(box_area(layer.boxes))) * canvas.scale
    width = int(np.clip(round(typical**0.5 / 2.5), canvas.pen.thin, canvas.pen.line))
    canvas.outline(layer.boxes + OUTWARD * (width / 2 + 1) / canvas.scale, layer.color, width)
