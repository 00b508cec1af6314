import numpy as np
import pytest

from anchorcli import Dataset
from anchorcli.training.sampling import choose_images, generator, sample_images


def dataset(counts):
    return Dataset.from_arrays([[[0, 0, 9, 9]] * count for count in counts], (20, 20))


def test_a_small_dataset_is_its_own_sample():
    data = dataset([3, 0, 5])
    assert sample_images(data, 8) is data
    assert sample_images(data, 1, least_images=2) is data


def test_a_sample_keeps_whole_images_and_the_mix_of_sparse_and_crowded_ones():
    data = dataset([1] * 90 + [0] * 50 + [91] * 10)
    for seed in range(5):
        sample = sample_images(data, 200, seed=seed)
        assert sorted(np.bincount(sample.image).tolist()) == [1] * 18 + [91] * 2


def test_a_sample_does_not_fall_into_step_with_the_order_of_the_images():
    # Two cameras take turns, and every tenth image is wanted.
    chosen = choose_images(np.full(10_000, 3), 3000, generator(0))
    assert len(set(chosen)) == 1000
    assert np.mean(chosen % 2) == pytest.approx(0.5, abs=0.05)
