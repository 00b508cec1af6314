"""Which of a dataset's objects get an anchor that passes the detector's test, and why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchorcli.analysis import limits
from anchorcli.analysis.counts import size_groups
from anchorcli.analysis.views import Augmented, Study, View
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted, percent
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.training import Mosaic, Training
from anchorcli.matching import REASONS, rule_of
from anchorcli.matching.words import release_of, which_dropped
from anchorcli.training.draws import Loader
from anchorcli.training.tiles import DEFAULT_OVERLAP, Tiles, slice_images


@dataclass(frozen=True, eq=False)
class Coverage(View):
    """The training view, with a row for each of `dataset.boxes`, and the two other views.

    A box that the loader drops is unmatched here, and its reason says why.
    """

    detector: Detector
    shape: Shape | None
    dataset: Dataset
    """What was matched: in the order of the tiles with `tile`."""
    tiles: Tiles | None
    inference: View
    augmented: Augmented | None
    """None if nothing in training is random."""
    seed: int

    @property
    def lattice(self) -> Lattice:
        """The detector at the given shape, or at its default one."""
        return self.detector.lattice(self.shape, skip_empty=True)

    @property
    def images(self) -> int:
        """The number of images that have boxes."""
        return int(np.count_nonzero(self.dataset.boxes_per_image))

    @property
    def inference_differs(self) -> bool:
        """Whether inference resizes differently from training, or keeps boxes that it drops."""
        return self.inference.boxes is not self.boxes

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures assume or leave out."""
        notes, table = rule_of(self.detector).notes(self.boxes), self.detector.training
        if table is None:
            notes.append("how training resizes is not known, so this uses the resize of inference")
        return (*notes, *(table.notes if table else ()))

    @property
    def release(self) -> str | None:
        """The releases of Ultralytics whose candidate cells these figures assume."""
        return release_of(self.detector)

    @cached_property
    def over_max_detections(self) -> int:
        """The boxes beyond the detector's caps on the detections in their image or tile."""
        return limits.over_max_detections(self.detector, self.matched)

    @cached_property
    def autoanchor(self) -> limits.Autoanchor | None:
        """What YOLOv5's check of the anchors finds, or None if training makes no such check."""
        return limits.autoanchor(self.detector, self.matched, self.shape)

    @property
    def advice(self) -> tuple[str, ...]:
        """Sentences on what no choice of anchors can mend, such as lost boxes and caps."""
        sentences = [
            self._dropping(reason, count) for reason, count in self.dropped.items() if count
        ]
        table, drawn = self.detector.training or Training(), self.augmented
        if drawn and isinstance(table.crop, Mosaic) and drawn.over_cap:
            sentences.append(
                f"A mosaic of four images keeps only its first {table.max_boxes:,} boxes, "
                f"so {percent(drawn.over_cap)} of the boxes in mosaics are lost."
            )
        if self.tiles and self.tiles.cut:
            sentences.append(f"No tile holds the whole of {counted(self.tiles.cut, 'box')}.")
        if over := self.over_max_detections:
            needed = max(limits.needed_caps(self.detector, self.matched).values())
            sentences.append(
                f"The detector's cap on detections per {'tile' if self.tiles else 'image'} leaves "
                f"no room for {counted(over, 'box')} ({percent(over / self.evaluated)}). "
                f"Raise it to at least {needed:,}."
            )
        if self.autoanchor and self.autoanchor.replaces:
            sentences.append(
                "Training will replace these anchors: autoanchor finds a best possible recall of "
                f"{self.autoanchor.best_possible_recall:.3f}, and wants more than "
                f"{limits.AUTOANCHOR_RECALL}."
            )
        return (*sentences, self.size_gap) if self.size_gap else tuple(sentences)

    def _dropping(self, reason: str, count: int) -> str:
        """A sentence on the boxes that the loader drops for `reason`."""
        boxes = f"{counted(count, 'box')} {which_dropped(self.detector, reason)}"
        if not self.augmented or reason in ("cropped-out", "rejected-file"):
            return f"Training never sees {boxes}."
        if (share := self.augmented.passing.get(reason)) is None:
            return f"The loader drops {boxes}."
        return (
            f"The loader drops {boxes}. After its random zoom and crop, such a box gets through "
            f"{percent(share, 0)} of the time."
        )

    @property
    def matched(self) -> Dataset:
        """What the detector takes for images: the tiles, or else `dataset`."""
        return self.tiles.dataset if self.tiles else self.dataset

    @cached_property
    def size_gap(self) -> str:
        """A sentence, if training and inference show a typical image at very different sizes."""
        matched, table = self.matched, self.detector.training
        shapes = matched.shapes[matched.boxes_per_image > 0]
        typical = Shape(*shapes[np.argsort(shapes.prod(1))[len(shapes) // 2]].tolist())
        loader = Loader.of(self.detector, self.shape)
        gap = table and table.size_gap(loader.resize, loader.default, typical, loader.shape)
        return f"{gap.capitalize()}. Use one size for both." if gap else ""

    def typical_size(self, reason: str) -> float:
        """The median size, in input pixels, of the boxes that are not covered for `reason`."""
        boxes = self.inputs.boxes[self.boxes.reason_code == REASONS.index(reason)]
        return float(np.median(np.sqrt(box_area(boxes))))

    def best_anchor_box(self, row: int) -> Floats | None:
        """The best anchor of one of `dataset.boxes`, as xyxy in its image's pixels."""
        if self.boxes.best_anchor[row] < 0:
            return None
        matched = self.matched
        height, width = matched.shapes[matched.image[row]]
        placed = self.detector.place(height, width, self.shape, training=True)
        lattice = self.detector.at_any_shape().lattice(placed.shape, skip_empty=True)
        box = placed.to_image(np.array(lattice.locate(int(self.boxes.best_anchor[row])).box))
        return box + np.tile(self.tiles.origins[matched.image[row]], 2) if self.tiles else box


@checked
def coverage(
    detector: Detector,
    dataset: Dataset,
    shape: ShapeLike | None = None,
    *,
    tile: ShapeLike | None = None,
    overlap: float = DEFAULT_OVERLAP,
    seed: int = 0,
    progress: Progress = unreported,
) -> Coverage:
    """Match every image of `dataset` as the detector's training does, on its real grid.

    `shape` fixes the input size. `tile` first slices each image into tiles of that size, which
    share `overlap` of their side. `seed` fixes all that is random.
    """
    if not len(dataset.boxes):
        raise InputError(
            "the dataset has no boxes to match.", "`anchorcli stats` shows what was read."
        )
    fixed = detector.stated_shape(shape)
    tiles = None if tile is None else slice_images(dataset, as_shape(tile), overlap)
    study = Study.of(detector.sized(), dataset, fixed, tiles, size_groups(dataset))
    training, inference, augmented = study.all_views(seed, progress)
    return Coverage(
        **vars(training),
        detector=detector,
        shape=fixed,
        dataset=study.dataset,
        tiles=tiles,
        inference=inference,
        augmented=augmented,
        seed=seed,
    )
