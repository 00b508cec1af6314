"""A detector saved with a shape gives what the detector and that shape gave."""

import zlib

import numpy as np
import pytest

import anchorcli
from anchorcli.cli.app import main


def dataset(rng, images=6):
    shapes = rng.integers(200, 1500, (images, 2))
    shapes[0] = 750, 1333  # A short-side resize pads this one on both sides.
    low = rng.uniform(0, 0.7, (images, 5, 2))
    boxes = np.concatenate([low, low + rng.uniform(0.01, 0.3, low.shape)], 2)
    boxes *= np.tile(shapes[:, None, ::-1], 2)
    return anchorcli.Dataset.from_arrays(list(boxes), shapes)


def results(detector, data, shape=None):
    found = anchorcli.coverage(detector, data, shape)
    views = filter(None, (found, found.inference, found.augmented))
    placed = [detector.place(*data.shapes.T, shape, training=t) for t in (False, True)]
    return (
        detector.lattice(shape).levels,
        [np.broadcast_arrays(*placement) for placement in placed],
        [(view.evaluated, view.covered, view.mean_best_iou) for view in views],
    )


@pytest.mark.parametrize("preset", anchorcli.preset_names())
def test_config_saves_what_its_options_gave(preset, tmp_path):
    rng = np.random.default_rng(zlib.crc32(preset.encode()))
    detector, data = anchorcli.load(preset, offset=0.25), dataset(rng)
    step = detector.input.multiple_of
    shape = rng.integers(300 // step + 1, 700 // step, 2) * step
    shape = "x".join(map(str, detector.input.shape if detector.input.fixed else shape))
    path = tmp_path / "saved.toml"
    assert (
        main(["config", "-p", preset, "--offset", "0.25", "--shape", shape, "-o", str(path)]) == 0
    )
    np.testing.assert_equal(results(anchorcli.load(path), data), results(detector, data, shape))


def test_a_saved_shape_resizes_every_image_to_it_and_still_allows_others(tmp_path):
    anchorcli.save(anchorcli.load("torchvision-retinanet").with_shape(512), tmp_path / "c.toml")
    saved = anchorcli.load(tmp_path / "c.toml")
    assert saved.place(1000, 2000)[2:6] == (256, 512, 512, 512)
    assert saved.place(1000, 2000, 1024)[2:6] == (512, 1024, 1024, 1024)


def test_the_detectors_own_padded_shape_keeps_its_resize():
    saved = anchorcli.load("torchvision-retinanet").with_shape((768, 1344))
    assert saved.place(750, 1333)[2:6] == (750, 1333, 768, 1344)


def test_a_fitted_detector_keeps_the_shape_that_it_was_fitted_at():
    data = dataset(np.random.default_rng(0), 20)
    fitted = anchorcli.fit(anchorcli.load("retinaface"), data, shape=(320, 480)).detector
    np.testing.assert_equal(results(fitted, data), results(fitted, data, (320, 480)))
