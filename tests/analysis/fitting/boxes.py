"""Small datasets and a short search, for the tests of `fit`."""

import numpy as np

from anchorcli.analysis.fitting import sample, search
from anchorcli.datasets.dataset import Dataset


def shorten_search(monkeypatch, times=10):
    """Every round, with a fraction of its steps: for tests that do not need the best anchors."""
    rounds = [stage._replace(steps=stage.steps // times) for stage in search._ROUNDS]
    monkeypatch.setattr(search, "_ROUNDS", rounds)
    monkeypatch.setattr(search, "_JUDGING_BOXES", 256)
    monkeypatch.setattr(sample, "_SIZE", 1024)


def scattered(sides, per_image=5, shape=(640, 640), seed=0):
    """Boxes of these (M, 2) widths and heights, at random places in images of one shape."""
    sides = np.minimum(np.array(sides, float).reshape(-1, 2), shape[::-1])
    corners = np.random.default_rng(seed).random(sides.shape) * (shape[::-1] - sides)
    image = np.arange(len(sides)) // per_image
    names = [f"{seed}-{k}.jpg" for k in range(image.max(initial=0) + 1)]
    shapes, boxes = np.tile(shape, (len(names), 1)), np.hstack([corners, corners + sides])
    return Dataset("coco", names, shapes, boxes, image, np.zeros_like(image), ["thing"])


def about(sides, count, spread=0.2, seed=0, **options):
    """`count` boxes, log-normal about each of `sides` in turn."""
    noise = np.random.default_rng(seed).normal(0, spread, (count, 2))
    return scattered(np.resize(sides, (count, 2)) * np.exp(noise), seed=seed, **options)
