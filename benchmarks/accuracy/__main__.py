"""Train a small RetinaNet with stock anchors and with those that `fit` advises, and compare AP.

FOLDER holds one folder per dataset, with its images. Where stock anchors cover 45 to 75%, halved
and fitted ones are trained whatever the verdict. A training run takes about 100 s of one core.
Features and finished runs are cached, so an interrupted benchmark resumes.
"""

import argparse
import hashlib
import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torchvision.models.detection.anchor_utils import AnchorGenerator

import anchorcli
from anchorcli.analysis.remedies import edited, resized_anchors
from benchmarks.accuracy.retinanet import average_precision, frozen_features
from benchmarks.accuracy.samples import Samples, read_samples
from benchmarks.harness import SCRATCH

DOUBTFUL = (0.45, 0.75)


class Experiment:
    """One dataset, divided into training and test images."""

    def __init__(self, name: str, samples: Samples, split: int, cache: Path) -> None:
        self.name, self.split, self.samples = name, split, samples
        content = self.samples.pixels.tobytes() + np.vstack(self.samples.boxes).tobytes()
        self.cache = cache / f"{self.name}-{hashlib.sha256(content).hexdigest()[:12]}"
        self.cache.mkdir(parents=True, exist_ok=True)

    @cached_property
    def features(self) -> list[torch.Tensor]:
        """The frozen backbone's features of every image."""
        path = self.cache / "features.pt"
        if not path.exists():
            torch.save(frozen_features(self.samples), path)
        return torch.load(path)

    def ap(self, detector: anchorcli.Detector, seed: int) -> float:
        """The test AP after training with the detector's anchors."""
        sizes, ratios = detector.recipe.sizes, detector.recipe.level_ratios(5)
        key = hashlib.sha256(np.hstack([*sizes, *ratios], dtype=float).tobytes()).hexdigest()[:12]
        path = self.cache / f"{self.split}-{seed}-{self.samples.classes}-{key}.json"
        if not path.exists():
            generator = AnchorGenerator(sizes, ratios)
            scores = average_precision(self.samples, self.features, generator, self.split, seed)
            path.write_text(json.dumps(scores))
        return json.loads(path.read_text())["ap"]

    def rows(self, seeds: list[int]) -> Iterator[list[str]]:
        """A row for `fit`'s verdict, and one for `fit --add` if that is offered after a `keep`."""
        shape, (training, test) = self.samples.shape, self.samples.split(self.split)
        resize = {"resize.short": min(shape), "resize.max_long": max(shape)}
        stock = anchorcli.load("torchvision-retinanet", resize)
        dataset = self.samples.dataset(training)
        covered = anchorcli.coverage(stock, dataset).share
        doubtful = DOUBTFUL[0] <= covered <= DOUBTFUL[1]
        fits = {"": anchorcli.fit(stock, dataset)}
        if fits[""].addition and fits[""].recommendation == "keep" and not doubtful:
            fits[" with `--add`"] = anchorcli.fit(stock, dataset, add=True)
        halved = edited(stock, resized_anchors(stock, 0.5))
        for option, result in fits.items():
            row = [f"{self.name} ({len(training)} / {len(test)}){option}", result.recommendation]
            row.append(f"{covered:.0%} to {anchorcli.coverage(result.detector, dataset).share:.0%}")
            if result.recommendation != "change" and not doubtful:
                yield [*row, "", "", "", ""]
                continue
            was, now = ([self.ap(d, seed) for seed in seeds] for d in (stock, result.detector))
            half = [self.ap(halved, seed) for seed in seeds if doubtful]
            row += [", ".join(f"{ap:.1f}" for ap in each) for each in (was, half, now)]
            yield [*row, f"{np.mean(now) - np.mean(was):+.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=256, help="The images' longer side.")
    parser.add_argument("--one-class", action="store_true", help="Merge the classes.")
    parser.add_argument("--split", type=int, default=1, help="The seed that picks the test images.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11], help="For training.")
    parser.add_argument("--cache", type=Path, default=SCRATCH / "accuracy")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Dataset (training / test) | Verdict | Covered | Stock | Halved | Fitted | Gain |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for folder in sorted(path for path in options.folder.iterdir() if path.is_dir()):
        samples = read_samples(folder, options.side, options.one_class)
        for row in Experiment(folder.name, samples, options.split, options.cache).rows(
            options.seeds
        ):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
