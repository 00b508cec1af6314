"""Which of a dataset's objects get an anchor that passes the detector's test, and why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchorcli.analysis.counts import size_groups
from anchorcli.analysis.views import Augmented, Study, View
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.training import Training
from anchorcli.matching import REASONS, rule_of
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
        return int(np.count_nonzero(np.diff(self.dataset.image))) + 1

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
    def advice(self) -> tuple[str, ...]:
        """Sentences on what no choice of anchors can mend: lost boxes, and a change of scale."""
        table, sentences = self.detector.training or Training(), []
        causes = {
            "cropped-out": "that no tile shows a tenth of",
            "under-min-side": f"with a side of {table.min_side:g} px or less",
            "over-max-boxes": f"past an image's first {table.max_boxes}",
        }
        if lost := [f"{counted(n, 'box')} {causes[why]}" for why, n in self.dropped.items() if n]:
            sentences.append(f"Training never sees {' and '.join(lost)}.")
        if self.tiles and self.tiles.cut:
            sentences.append(f"No tile holds the whole of {counted(self.tiles.cut, 'box')}.")
        return (*sentences, self.size_gap) if self.size_gap else tuple(sentences)

    @cached_property
    def size_gap(self) -> str:
        """A sentence, if training and inference show a typical image at very different sizes."""
        matched, table = self.tiles.dataset if self.tiles else self.dataset, self.detector.training
        shapes = matched.shapes[np.bincount(matched.image, minlength=len(matched.names)) > 0]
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
        matched = self.tiles.dataset if self.tiles else self.dataset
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
