"""Choosing some of a large dataset's images, for a job that does not need them all."""

from math import ceil

import numpy as np
from numpy.random import Generator

from anchorcli.base.arrays import Ints
from anchorcli.base.errors import InputError
from anchorcli.datasets.dataset import Dataset


def generator(seed: int) -> Generator:
    """The random numbers for a caller's seed."""
    if seed < 0:
        raise InputError(f"the seed {seed} is negative.", "Use 0 or a larger whole number.")
    return np.random.default_rng(seed)


def choose_images(counts: Ints, boxes: int, rng: Generator, least_images: int = 1) -> Ints:
    """Images that hold about `boxes` boxes together, from the emptiest to the most crowded.

    `counts`, (I,), is each image's number of boxes, and an image with none is never chosen. The
    others are all as likely, and the sample has the dataset's mix of sparse and crowded images.
    """
    images = np.flatnonzero(counts)
    wanted = max(ceil(len(images) * boxes / max(counts.sum(), 1)), least_images)
    if wanted >= len(images):
        return images[np.argsort(counts[images], kind="stable")]
    # Without the shuffle, even steps could meet only one of several cameras that take turns.
    images = rng.permutation(images)
    ranks = (np.arange(wanted) + rng.random()) * len(images) / wanted
    return images[np.argsort(counts[images], kind="stable")[ranks.astype(np.intp)]]


def sample_images(dataset: Dataset, boxes: int, *, seed: int = 0, least_images: int = 1) -> Dataset:
    """Whole images with about `boxes` boxes in all, or `dataset` itself if it has no more."""
    counts = dataset.boxes_per_image
    chosen = choose_images(counts, boxes, generator(seed), least_images)
    if len(chosen) == np.count_nonzero(counts):
        return dataset
    return dataset.subset(np.isin(np.arange(len(counts)), chosen))
