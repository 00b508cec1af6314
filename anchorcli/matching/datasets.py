"""Matching any number of images, a batch at a time, so that memory stays small."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.progress import Progress, unreported
from anchorcli.detector.model import Detector
from anchorcli.matching.batch import Batch, TooManyPairsError
from anchorcli.matching.outcomes import Outcomes
from anchorcli.matching.rules.registry import matching_rule, run_rule
from anchorcli.matching.scenes import Scenes

T = TypeVar("T")

_BATCH_BOXES = 4096
_BATCH_TRIALS = 1 << 18
_THREADS = 4


@dataclass(frozen=True, eq=False)
class Tally(Outcomes):
    """Each box's outcome, and sums over the K base anchors of the L levels."""

    base_positives: Ints
    """(K,) the positives on each base anchor."""
    level_boxes: Ints
    """(L,) the boxes that have a positive on each level."""
    anchors: int
    """The anchors of all the images together."""


def match_scenes(detector: Detector, scenes: Scenes, progress: Progress = unreported) -> Tally:
    """Run the detector's matcher on every image, and keep the counts but not the labels."""

    def count(batch: Batch) -> Tally:
        outcomes, usage, _, _ = run_rule(batch, listed=False)
        on_level = np.add.reduceat(usage, batch.lattices.level_starts, 1)
        return Tally(
            **vars(outcomes),
            base_positives=usage.sum(0),
            level_boxes=np.count_nonzero(on_level, 0),
            anchors=int(batch.totals.sum()),
        )

    parts, per_cell = in_batches(count, detector, scenes, progress), detector.per_cell
    return Tally(
        **vars(gathered(detector, parts)),
        base_positives=sum((p.base_positives for p in parts), np.zeros(sum(per_cell), int)),
        level_boxes=sum((part.level_boxes for part in parts), np.zeros(len(per_cell), int)),
        anchors=sum(part.anchors for part in parts),
    )


def in_batches(
    work: Callable[[Batch], T], detector: Detector, scenes: Scenes, progress: Progress = unreported
) -> list[T]:
    """The results of `work` on batches of whole images, in order."""

    def attempt(part: Scenes) -> Iterator[T]:
        try:
            yield work(Batch(detector, part))
        except TooManyPairsError:
            middle = int(np.searchsorted(part.image, len(part.shapes) // 2))
        else:
            return
        yield from attempt(part.subset(slice(middle)))
        yield from attempt(part.subset(slice(middle, None)))

    def run(rows: slice) -> list[T]:
        return list(attempt(scenes.subset(rows)))

    bases = sum(detector.per_cell)
    chunks = scenes.chunks(min(_BATCH_BOXES, _BATCH_TRIALS // bases))
    results: list[T] = []
    # NumPy releases the interpreter's lock, so batches run side by side.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        finished = (pool.map if len(chunks) > 1 else map)(run, chunks)
        for rows, parts in zip(chunks, finished, strict=True):
            results += parts
            progress(rows.stop, len(scenes.boxes))
    return results


def gathered(detector: Detector, parts: Sequence[Outcomes]) -> Outcomes:
    """The outcomes of several batches as one."""
    none = np.empty(0, np.int8)
    return Outcomes(
        matching_rule(detector) is not None,
        np.concatenate([np.empty(0), *(part.best_iou for part in parts)]),
        np.concatenate([none, *(part.best_anchor for part in parts)]),
        np.concatenate([none, *(part.positives for part in parts)]),
        np.concatenate([none, *(part.reason_code for part in parts)]),
    )
