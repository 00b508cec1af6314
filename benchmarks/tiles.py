"""`coverage` on tiles, against SAHI's slicing of the same annotations.

SAHI only cuts the boxes to the tiles, and reads no image. We also match them, in every view.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anchorcli import Dataset, coverage, load, read_dataset
from anchorcli.base.boxes import box_area, from_xyxy
from benchmarks.harness import ANCHORCLI, SHARED, Comparison, process, seconds
from benchmarks.inputs import synthetic

PRESET = "yolov5"


def sahi_areas(dataset: Dataset, side: int) -> list[float]:
    """The area of each box's largest piece, among the pieces that SAHI keeps."""
    from sahi.slicing import get_slice_bboxes, process_coco_annotations
    from sahi.utils.coco import CocoAnnotation

    grids = [get_slice_bboxes(*shape, side, side) for shape in dataset.shapes.tolist()]
    # A piece keeps its box's category, so the category is used for the box's row.
    images, areas = [[] for _ in grids], [0.0] * len(dataset.boxes)
    for row, box in enumerate(from_xyxy(dataset.boxes, "xywh").tolist()):
        images[dataset.image[row]].append(CocoAnnotation(bbox=box, category_id=row))
    for boxes, grid in zip(images, grids, strict=True):
        for tile in grid:
            for piece in process_coco_annotations(boxes, tile, 0.1):
                areas[piece.category_id] = max(areas[piece.category_id], piece.area)
    return areas


def compare(title: str, dataset: Dataset, side: int) -> Comparison:
    ours = partial(coverage, load(PRESET), dataset, tile=side)
    theirs, tiles = partial(sahi_areas, dataset, side), ours().tiles
    areas = np.where(tiles.lost, 0, box_area(tiles.dataset.boxes))
    # SAHI rounds an area down to whole pixels.
    np.testing.assert_allclose(areas, np.take(theirs(), tiles.order), atol=1.01)
    job = f"`coverage(tile={side})`, {title}, {len(dataset.boxes):,} boxes"
    return Comparison(job, seconds(ours, 3), "SAHI, slicing only", seconds(theirs, 2))


def page() -> Iterator[Comparison]:
    if SHARED.is_dir():
        yield compare("NWPU VHR-10", read_dataset(SHARED / "aerial/nwpu.json"), 512)


def run() -> Iterator[Comparison]:
    yield compare("synthetic", synthetic(500, 3_700), 320)
    for name in ("visdrone-50/instances.json", "sroie-text-lines/labels.csv"):
        if (path := SHARED / "datasets" / name).exists():
            command = ANCHORCLI, "coverage", path, "-p", PRESET
            tiled, whole = process(*command, "--tile", 512), process(*command)
            job = f"`coverage --tile 512`, {path.parent.name}"
            yield Comparison(job, tiled.seconds, "without it", whole.seconds)
