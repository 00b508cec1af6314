"""Tables of presets that were read from their frameworks' sources."""

import numpy as np
import pytest

import anchorcli


@pytest.mark.parametrize(
    ("preset", "white"),
    [
        ("caffe-mobilenet-ssd", (255 - 127.5) * 0.007843),
        ("efficientdet-lite0", (255 - 127) / 128),
        ("mediapipe-model-maker", (1 - 0.5) / 0.5),
        ("yolact", (255 - 123.68) / 58.40),
    ],
)
def test_a_white_pixels_first_channel(preset, white):
    rule = anchorcli.load(preset).normalization
    assert np.ravel((255 - np.array(rule.mean)) / rule.std)[0] == pytest.approx(white, abs=1e-4)
    assert rule.channels == ("bgr" if preset.startswith("caffe") else "rgb")


@pytest.mark.parametrize("preset", ["pytorch-ssd-mobilenet", "yolact"])
def test_crops_that_never_test_their_iou(preset):
    """The figures are from 2,500 draws of pytorch-ssd's own transforms, which YOLACT shares."""
    boxes = [[30, 40, 120, 160], [200, 100, 260, 150], [300, 200, 480, 360], [10, 300, 40, 330]]
    detector = anchorcli.load(preset)
    crops = anchorcli.sample_crops(boxes, (375, 500), 2500, detector=detector)
    sides = (crops.boxes[:, 2:] - crops.boxes[:, :2]) * 300 / detector.input.width
    sizes = np.sqrt(sides.prod(1))
    assert len(sizes) / 2500 == pytest.approx(2.66, rel=0.05)
    assert np.percentile(sizes, [10, 50, 90]) == pytest.approx([13.2, 46.3, 117.6], rel=0.05)


def test_model_makers_320_px_model_stops_at_stride_64():
    detector = anchorcli.load("mediapipe-model-maker", strides=[8, 16, 32, 64])
    assert detector.lattice(320).total == 9 * (40**2 + 20**2 + 10**2 + 5**2)
    assert detector.input.multiple_of == 64


def test_fewer_levels_never_need_less_than_the_backbone():
    assert anchorcli.load("mediapipe-model-maker", strides=[8, 16]).input.multiple_of == 32
    stated = {"strides": [8, 16], "input.multiple_of": 128}
    assert anchorcli.load("mediapipe-model-maker", stated).input.multiple_of == 128
