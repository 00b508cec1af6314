"""`fit`: its quality on six public datasets beside two peers' recorded figures, and its speed.

The datasets come from a `shared` folder beside the checkout. Images are sorted by name, and every
fifth, starting with the first, is the test split. Each figure is the mean of three seeds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from anchorcli.analysis.fitting.fit import fit
from anchorcli.analysis.fitting.verdict import Figures
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.reading import read_dataset
from anchorcli.loading import load
from benchmarks.harness import ANCHORCLI, SHARED, Comparison, process, seconds
from benchmarks.inputs import coco_file, synthetic

DATASETS = SHARED / "datasets"
SEEDS = range(3)

# The file; anchor-optimization ea21e60's miss rate and IoU; kmean_anchors' fitness, at yolov5
# 5081342. Both ran with their defaults on the same split.
RECORDED = {
    "coco2017-subset": ("instances.json", 5.0, 67.6, 69.7),
    "voc2007-test": ("pascal_test2007.json", 1.0, 74.6, 74.5),
    "visdrone-50": ("instances.json", 23.3, 58.2, 75.3),
    "chess-roboflow": ("_annotations.coco.json", 0.0, 77.2, 94.0),
    "sroie-text-lines": ("labels.csv", 34.7, 54.8, 80.0),
    "raccoon": ("raccoon_labels.csv", 0.0, 79.5, 87.2),
}
YOLO9000 = {5: 61.0, 9: 67.2}


def held_out_figures(preset: str, dataset: Dataset) -> tuple[Figures, list[Figures]]:
    """A preset's figures on the test split, and those of its fit to the rest with each seed."""
    tested = np.argsort(np.argsort(dataset.names)) % 5 == 0
    training, test = dataset.subset(~tested), dataset.subset(tested)
    fits = [fit(load(preset), training, test=test, seed=seed) for seed in SEEDS]
    return fits[0].inference.before, [result.inference.after for result in fits]


def print_quality(preset: str, datasets: dict[str, Dataset], **peers: int | None) -> None:
    """A table of each figure named in `peers`, whose value is the peer's place in `RECORDED`."""
    rows = {}
    for name, dataset in datasets.items():
        before, afters = held_out_figures(preset, dataset)
        rows[name] = row = {}
        for key, peer in (peers | {"positives_per_box": None}).items():
            scale = 1 if key == "positives_per_box" else 100
            row[f"{key} before"] = scale * getattr(before, key)
            if peer:
                row[f"{key} peer"] = RECORDED[name][peer]
            row[f"{key} fit"] = scale * np.mean([getattr(after, key) for after in afters])
    rows["mean"] = {key: np.mean([row[key] for row in rows.values()]) for key in row}
    lines = [f"\n{preset}\n", f"| Dataset | {' | '.join(row)} |", "|---|" + "--:|" * len(row)]
    for name, row in rows.items():
        lines.append(f"| {name} | {' | '.join(f'{value:.2f}' for value in row.values())} |")
    print(*lines, sep="\n")


def print_paper_figures(voc: Dataset) -> None:
    """Concentric IoU on all of VOC 2007's test set, of anchors fitted to all of it."""
    settings = {"resize": {"kind": "stretch"}, "grid.strides": [32], "anchors.wh": [[[32, 32]]]}
    settings["training"] = {}
    # The paper's figure is a mean over all boxes, whatever their class.
    voc = replace(voc, label=np.zeros_like(voc.label))
    for count, paper in YOLO9000.items():
        fits = [fit(load("yolov3", settings), voc, test=voc, per_cell=count, seed=s) for s in SEEDS]
        ours = ", ".join(f"{100 * result.after.mean_concentric_iou:.2f}" for result in fits)
        print(f"\n{count} shapes: {ours}; YOLO9000 has {paper}")


def run() -> Iterator[Comparison]:
    path = coco_file(27_000, 200_000)
    for preset in ("torchvision-retinanet", "keras-retinanet", "ssd300", "yolov5"):
        ours, theirs = (process(ANCHORCLI, job, path, "-p", preset) for job in ("fit", "coverage"))
        job = f"`fit` process, {preset}, 200,000 boxes"
        yield Comparison(job, ours.seconds, "`coverage` process", theirs.seconds)
    for preset in ("torchvision-retinanet", "py-faster-rcnn"):
        command = (ANCHORCLI, "coverage", path, "-p", preset)
        ours, theirs = process(*command, "--what-if"), process(*command)
        job = f"`coverage --what-if` process, {preset}, 200,000 boxes"
        yield Comparison(job, ours.seconds, "`coverage` process", theirs.seconds)
    # One small test set for both sizes leaves little to time but the search.
    fitting = partial(fit, load("torchvision-retinanet"), test=synthetic(20, 140, seed=1))
    large, small = (seconds(partial(fitting, synthetic(n // 7, n)), 3) for n in (200_000, 20_000))
    yield Comparison("`fit()` with a fixed test set, 200,000 boxes", large, "20,000 boxes", small)
    few, many = (seconds(partial(fitting, synthetic(500, 3500), per_cell=n), 1) for n in (9, 64))
    yield Comparison("`fit()`, 64 anchors per cell", many, "9 per cell", few)


def report() -> None:
    if not DATASETS.is_dir():
        print(f"\nThe quality tables are skipped: there is no {DATASETS}.")
        return
    datasets = {name: read_dataset(DATASETS / name / row[0]) for name, row in RECORDED.items()}
    print_quality("keras-retinanet", datasets, miss_rate=1, mean_best_iou=2)
    print_quality("yolov5", datasets, fitness=3)
    print_paper_figures(datasets["voc2007-test"])
