import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.arithmetic import rounded
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load

sides = st.integers(1, 5000)


@pytest.mark.parametrize(
    ("name", "image", "shape", "expected"),
    [
        ("retinanet", (333, 501), None, (333, 501, 333, 501, 0, 0)),
        ("retinanet", (333, 501), 640, (640, 640, 640, 640, 0, 0)),
        ("ssd300", (333, 501), None, (300, 300, 300, 300, 0, 0)),
        ("torchvision-retinanet", (1080, 1920), None, (749, 1333, 768, 1344, 0, 0)),
        ("torchvision-retinanet", (1080, 1920), "768x1344", (749, 1333, 768, 1344, 0, 0)),
        ("torchvision-retinanet", (100, 200), 640, (320, 640, 640, 640, 0, 0)),
        ("pytorch-retinanet", (100, 100), None, (608, 608, 640, 640, 0, 0)),
        ("yolov5", (427, 640), None, (427, 640, 640, 640, 106, 0)),
        ("yolov5", (200, 100), 320, (320, 160, 320, 320, 0, 80)),
        ("efficientdet-d0", (100, 400), None, (128, 512, 512, 512, 0, 0)),
        ("mediapipe-face-short", (125, 256), None, (62.5, 128, 128, 128, 32.75, 0)),
    ],
)
def test_placements_worked_by_hand(name, image, shape, expected):
    assert load(name).place(*image, shape)[2:] == expected


@given(st.integers(-40, 40))
def test_half_even_is_pythons_round(quarters):
    assert rounded(quarters / 4, "half-even") == round(quarters / 4)


@given(st.sampled_from(preset_names()), st.lists(st.tuples(sides, sides), min_size=1, max_size=4))
def test_pictures_land_inside_their_tensors_together_as_apart(name, shapes):
    detector = load(name)
    together = detector.place(*np.transpose(shapes))
    apart = [detector.place(*shape) for shape in shapes]
    assert np.array_equal(np.transpose(np.broadcast_arrays(*together)), apart)

    whole = np.array([[0.0, 0, width, height] for height, width in shapes])
    placed = together.to_input(whole)
    assert placed.min() > -1e-9
    assert (placed[:, 2] < together.tensor_width + 1e-9).all()
    assert (placed[:, 3] < together.tensor_height + 1e-9).all()
    np.testing.assert_allclose(together.to_image(placed), whole, atol=1e-9)


@pytest.mark.parametrize(
    ("image", "resized_top_left"),
    [
        ((400, 440), (800, 880, 112, 72)),  # Enlarged until the short side is 800.
        ((900, 1000), (900, 1000, 62, 12)),  # Left as it is.
        ((480, 640), (768, 1024, 128, 0)),  # Stopped by the input.
        ((2000, 4000), (512, 1024, 256, 0)),
    ],
)
def test_matterports_resize_stops_enlarging(image, resized_top_left):
    placed = load("matterport-mask-rcnn").place(*image)
    assert (*placed[2:4], placed.top, placed.left, *placed.shape) == (*resized_top_left, 1024, 1024)
