"""`coverage --predictions` against COCO's evaluators, which must find the same boxes."""

import contextlib
import io
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import anchorcli
from benchmarks.harness import SCRATCH, Comparison, seconds
from benchmarks.inputs import coco_file, synthetic
from tests.analysis.predictions.plain import in_dataset_order, tied_scene

VAL2017 = (5_000, 37_000)
DETECTIONS = 500_000
PRESET = "torchvision-retinanet"


def results_file() -> Path:
    """Detections near the boxes. A surer one lies closer, and more often has the right class."""
    path, dataset = SCRATCH / f"results-{DETECTIONS}.json", synthetic(*VAL2017)
    if not path.exists():
        rng = np.random.default_rng(0)
        row, score = np.sort(rng.integers(VAL2017[1], size=DETECTIONS)), rng.random(DETECTIONS) ** 4
        corner, sides = dataset.boxes[row, :2], dataset.boxes[row, 2:] - dataset.boxes[row, :2]
        corner = corner + sides * rng.normal(0, 1, sides.shape) * (0.6 - 0.55 * score[:, None])
        boxes = np.hstack([corner, sides * rng.lognormal(0, 0.15, sides.shape)]).round(3)
        right = rng.random(DETECTIONS) < 0.5 + score / 2
        label = np.where(right, dataset.label[row], rng.integers(80, size=DETECTIONS))
        columns = (c.tolist() for c in (dataset.image[row] + 1, label + 1, boxes, score.round(5)))
        keys = "image_id", "category_id", "bbox", "score"
        rows = zip(*columns, strict=True)
        path.write_text(json.dumps([dict(zip(keys, row, strict=True)) for row in rows]))
    return path


def ours(annotations: Path, results: Path) -> np.ndarray:
    result = anchorcli.coverage(anchorcli.load(PRESET), anchorcli.read_dataset(annotations))
    return anchorcli.recall(result, results, max_predictions=100).found


def evaluated(peer: str, annotations: Path, results: Path) -> object:
    """A peer's evaluation, cut down to one IoU, one range of areas and one cap."""
    if peer == "hotcoco":
        from hotcoco import COCO, COCOeval
    else:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(annotations))
        evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        params = evaluation.params
        params.iouThrs, params.maxDets = [0.5], [100]
        params.areaRng, params.areaRngLbl = [[0, 1e10]], ["all"]
        evaluation.params = params
        evaluation.evaluate()
    return evaluation


def theirs(peer: str, annotations: Path, results: Path) -> set[int]:
    """The ids of the annotations that a peer finds, crowds aside."""
    return {
        key
        for each in filter(None, evaluated(peer, annotations, results).evalImgs)
        for key, hit, crowd in zip(
            each["gtIds"], each["gtMatches"][0], each["gtIgnore"], strict=True
        )
        if hit and not crowd
    }


def check_agreement(peer: str, annotations: Path, results: Path) -> None:
    ids = np.array(in_dataset_order(json.loads(annotations.read_text())))
    differing = set(ids[ours(annotations, results)]) ^ theirs(peer, annotations, results)
    if differing:
        sys.exit(f"{peer} differs on {len(differing)} boxes of {annotations}.")


def compare(peer: str) -> Comparison:
    """The peer is timed without listing the boxes that it found, which it does slowly."""
    files = coco_file(*VAL2017), results_file()
    check_agreement(peer, *files)
    return Comparison(
        f"`coverage()` and `recall()`, {VAL2017[1]:,} boxes and {DETECTIONS:,} detections",
        seconds(partial(ours, *files), 3),
        peer,
        seconds(partial(evaluated, peer, *files), 3 if peer == "hotcoco" else 1),
    )


def without_coverage() -> Comparison:
    """Only the work that hotcoco does too: reading both files, and finding the boxes."""
    annotations, results = coco_file(*VAL2017), results_file()
    result = anchorcli.coverage(anchorcli.load(PRESET), anchorcli.read_dataset(annotations))

    def read_and_recall() -> None:
        anchorcli.read_dataset(annotations)
        anchorcli.recall(result, results, max_predictions=100)

    peer = seconds(partial(evaluated, "hotcoco", annotations, results), 3)
    return Comparison("The same without `coverage()`", seconds(read_and_recall, 3), "hotcoco", peer)


def page() -> Iterator[Comparison]:
    yield compare("hotcoco")
    yield without_coverage()


def run() -> Iterator[Comparison]:
    tied = SCRATCH / "tied.json", SCRATCH / "tied-results.json"
    for seed in range(60):
        for path, content in zip(tied, tied_scene(seed), strict=True):
            path.write_text(json.dumps(content))
        check_agreement("pycocotools", *tied)
    yield compare("pycocotools")
