"""`coverage` and `match` against torchvision's dense matcher, and how they grow.

torchvision's `box_iou` and `Matcher` get their anchors already built. For a dataset they are timed
on a sample of its images, and the time is scaled by the number of boxes.

`ssd300` pairs boxes and anchors one to one, so it slows in images that are crowded. The augmented
view draws a small dataset many times and samples a large one, so its time hardly follows the size.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anchorcli.analysis.coverage import coverage
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.reading import read_dataset
from anchorcli.detector.anchors import Anchors
from anchorcli.loading import load
from anchorcli.matching import Inputs, match
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    SHARED,
    Comparison,
    figure,
    process,
    seconds,
    torch_seconds,
)
from benchmarks.inputs import TRAIN2017, coco_file, synthetic

PRESET = "torchvision-retinanet"
PEER = "torchvision `Matcher`"
SAMPLE = 100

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

REAL = (
    "visdrone-50/instances.json",
    "voc2007-test/pascal_test2007.json",
    "sroie-text-lines/labels.csv",
)


def dense_seconds(anchors: Anchors, boxes: np.ndarray, repeats: int = 2) -> float:
    """The time that torchvision takes to match one image, with its anchors already built."""
    import torch
    from torchvision.models.detection._utils import Matcher
    from torchvision.ops import box_iou

    matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)
    theirs, objects = torch.tensor(anchors.boxes), torch.tensor(boxes).float()
    iou, found = box_iou(objects, theirs), match(anchors, boxes)
    np.testing.assert_allclose(found.best_iou, iou.amax(1), atol=1e-4)
    # float32 breaks ties between equally good anchors differently.
    assert np.mean(matcher(iou).numpy() != found.labels) < 0.002
    return torch_seconds(lambda: matcher(box_iou(objects, theirs)), repeats)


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


def one_image(count: int) -> Comparison:
    anchors = load(PRESET).anchors()
    boxes = Inputs.of_dataset(anchors.detector, synthetic(1, count), anchors.shape).boxes
    return Comparison(
        f"`match()`, {count} boxes and {len(anchors):,} anchors",
        seconds(lambda: match(anchors, boxes).labels, 15),
        PEER,
        dense_seconds(anchors, boxes, 15 if count < 100 else 2),
    )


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


def page() -> Iterator[Comparison]:
    yield one_image(7)
    ours = process(ANCHORCLI, "coverage", coco_file(*TRAIN2017), "-p", PRESET, repeats=3)
    peer = f"{PEER}, scaled from {SAMPLE} images"
    estimate = dense_estimate(synthetic(*TRAIN2017))
    yield Comparison("`coverage`, 860,000 boxes", ours.seconds, peer, estimate)


def run() -> Iterator[Comparison]:
    yield one_image(300)
    command = ANCHORCLI, "coverage", coco_file(*TRAIN2017), "-p", PRESET
    plain = process(*command, repeats=2).seconds
    for options in (["--report", SCRATCH / "report.html"], ["--tile", 320], ["--what-if"]):
        ours = process(*command, *options, repeats=2).seconds
        yield Comparison(f"`coverage {options[0]}`, 860,000 boxes", ours, "without it", plain)
    yield from growth()
    yield from copies()


def report() -> None:
    """The three views. No peer has them; the first preset has only one, for comparison."""
    print("\n| Dataset | Detector | Views | Process | Memory | Python |\n|---|---|" + "--:|" * 4)
    real = [SHARED / "datasets" / name for name in REAL] if SHARED.is_dir() else []
    for path in [*real, coco_file(*TRAIN2017)]:
        dataset = read_dataset(path)
        title = f"{path.parent.name if path in real else 'synthetic'}, {len(dataset.boxes):,} boxes"
        for name in (PRESET, "detectron2-retinanet", "ssd300", "yolov5", "yolov8"):
            call = partial(coverage, load(name), dataset)
            views = 1 + (result := call()).inference_differs + (result.augmented is not None)
            whole = process(ANCHORCLI, "coverage", path, "-p", name, repeats=2)
            cells = figure(whole.seconds), figure(whole.mebibytes, "MiB"), figure(seconds(call, 1))
            print(f"| {title} | `{name}` | {views} | {' | '.join(cells)} |", flush=True)
