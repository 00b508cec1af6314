"""`coverage` and `match` against torchvision's dense matcher, and against pycocotools' loading."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from anchorcli.analysis.coverage import coverage
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.anchors import Anchors
from anchorcli.loading import load
from anchorcli.matching import Inputs, match
from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process, seconds
from benchmarks.inputs import TRAIN2017, coco_file, synthetic

PRESET = "torchvision-retinanet"
PEER = "box_iou and Matcher"
SAMPLE = 200

RULES = (
    PRESET,
    "torchvision-fasterrcnn",
    "keras-retinanet",
    "mmdet-retinanet",
    "py-faster-rcnn",
    "efficientdet-d0",
    "ssd300",
    "yolov5",
    "yolov3",
    "scrfd",
    "yolov8",
)
"""A preset for each kind of matcher."""


def dense_seconds(anchors: Anchors, boxes: np.ndarray, repeats: int = 2) -> float:
    """The time that torchvision takes to match one image, with its anchors already built."""
    import torch
    from torchvision.models.detection._utils import Matcher
    from torchvision.ops import box_iou

    matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)
    theirs, objects = torch.from_numpy(anchors.boxes), torch.from_numpy(boxes).float()
    return seconds(lambda: matcher(box_iou(objects, theirs)), repeats)


def dense_estimate(dataset: Dataset) -> float:
    """The same for a whole dataset: timed on evenly spaced images, and scaled by their boxes."""
    detector = load(PRESET)
    inputs = Inputs.of_dataset(detector, dataset)
    images = np.linspace(0, len(inputs.shapes) - 1, SAMPLE).astype(int)
    spent = sum(
        dense_seconds(detector.anchors(inputs.shapes[i]), inputs.boxes[inputs.image == i])
        for i in images
    )
    return spent * len(inputs.boxes) / int(np.isin(inputs.image, images).sum())


def whole_process() -> Iterator[Comparison]:
    path, job = coco_file(*TRAIN2017), "`coverage` process, 860,000 boxes"
    ours = process(ANCHORCLI, "coverage", path, "-p", PRESET, repeats=3)
    estimate = dense_estimate(synthetic(*TRAIN2017))
    yield Comparison(job, ours.seconds, f"{PEER}, scaled from {SAMPLE} images", estimate, 300)
    page = SCRATCH / "report.html"
    shared = process(ANCHORCLI, "coverage", path, "-p", PRESET, "--report", page, repeats=3)
    yield Comparison(f"{job}, with `--report`", shared.seconds, "without it", ours.seconds, 1 / 2)
    script = "import sys; from pycocotools.coco import COCO; COCO(sys.argv[1])"
    theirs = process(sys.executable, "-c", script, path, repeats=1)
    yield Comparison(job, ours.seconds, "pycocotools, loading only", theirs.seconds, 2)
    yield Comparison(job, ours.mebibytes, "pycocotools, loading only", theirs.mebibytes, 3, "MiB")


def one_image() -> Iterator[Comparison]:
    anchors = load(PRESET).anchors()
    for count in (7, 300):
        boxes = Inputs.of_dataset(anchors.detector, synthetic(1, count), anchors.shape).boxes
        ours = seconds(lambda boxes=boxes: match(anchors, boxes).labels)
        theirs = dense_seconds(anchors, boxes)
        yield Comparison(f"`match()`, {count} boxes", ours, PEER, theirs, 2)


def growth() -> Iterator[Comparison]:
    """Each job beside ten times the time of a tenth of it, so that 1 means in proportion."""
    shapes = {
        "2 million boxes": (275_000, 2_000_000, {}),
        "100,000 boxes, 1,000 classes, no two images of one size": (
            14_000,
            100_000,
            {"classes": 1000, "distinct_sizes": True},
        ),
        "10,000 boxes in one image": (1, 10_000, {}),
    }
    for title, (images, boxes, options) in shapes.items():
        large = synthetic(images, boxes, **options)
        small = synthetic(max(images // 10, 1), boxes // 10, **options)
        for name in RULES if boxes < 1_000_000 else [PRESET]:
            whole, tenth = (seconds(partial(coverage, load(name), d), 2) for d in (large, small))
            job = f"`coverage()`, {name}, {title}"
            yield Comparison(job, whole, "a tenth of it, times ten", 10 * tenth)


def copies() -> Iterator[Comparison]:
    """Copies of one box all want the same anchors, which is the worst case for Caffe's pairing."""
    anchors = load("ssd300").anchors()
    whole, tenth = (
        seconds(partial(match, anchors, np.tile([100, 100, 160, 180], (count, 1))))
        for count in (20_000, 2000)
    )
    yield Comparison(
        "`match()`, ssd300, 20,000 copies of a box", whole, "a tenth of it, times ten", 10 * tenth
    )


def run() -> Iterator[Comparison]:
    yield from whole_process()
    yield from one_image()
    yield from growth()
    yield from copies()
