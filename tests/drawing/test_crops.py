import numpy as np
import pytest
from PIL import Image, ImageColor

from anchorcli.drawing.overlays.training import cut_out, draw_crops
from anchorcli.drawing.style import ON_PHOTO
from anchorcli.training.crop import sample_crops


def extent(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("shape", [(16, 16), (40, 800), (320, 16), (375, 500)])
def test_boxes_follow_the_pixels_through_crop_stretch_and_flip(shape):
    fractions = [[0.1, 0.2, 0.45, 0.9], [0.3, 0.05, 1, 0.55], [0.6, 0.6, 0.85, 0.85]]
    boxes = np.rint(np.multiply(fractions, shape[::-1] * 2)).astype(int)
    pixels = np.zeros((*shape, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        pixels[y1:y2, x1:x2, channel] = 255
    crops = sample_crops(boxes, shape, 40, shape=(120, 160), seed=1)
    assert 0 < crops.flipped.sum() < 40
    for crop in crops:
        tensor = np.asarray(cut_out(Image.fromarray(pixels), crop))
        assert tensor.shape == (120, 160, 3)
        for channel, box in zip(crop.objects, crop.boxes, strict=True):
            assert extent(tensor[..., channel] > 127) == pytest.approx(box, abs=0.6)


def test_a_reduced_picture_gives_the_same_crop():
    picture = Image.radial_gradient("L").convert("RGB").resize((800, 400))
    for crop in sample_crops([[100, 100, 500, 300]], (400, 800), 8):
        whole, reduced = (np.int16(cut_out(each, crop)) for each in (picture, picture.reduce(2)))
        assert abs(whole - reduced).max() <= 4


def test_a_tile_draws_each_box_on_its_object():
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[50:150, 60:220] = (255, 0, 255)
    for seed in range(6):
        crops = sample_crops([[60, 50, 220, 150]], (200, 400), 1, seed=seed)
        page = np.asarray(draw_crops(Image.fromarray(pixels), crops))[:-40]
        drawn = extent((page == ImageColor.getrgb(ON_PHOTO[0])).all(2))
        assert drawn == pytest.approx(extent((page == (255, 0, 255)).all(2)), abs=4)


@pytest.mark.parametrize(("image_shape", "shape"), [((1, 1), 300), ((3000, 2), (1, 65536))])
def test_extreme_shapes_and_many_crops_make_a_bounded_sheet(image_shape, shape):
    boxes = [[0, 0, *image_shape[::-1]]] * 9
    crops = sample_crops(boxes, image_shape, 500, shape=shape)
    names = ["$x$", "[/bold]", "\x1b[2J", "a" * 999, "", *"abcd"]
    assert max(draw_crops(Image.new("RGB", image_shape[::-1]), crops, names).size) < 4000


def test_a_sheet_ends_with_the_sixtieth_crop():
    def height(count):
        crops = sample_crops([[0, 0, 9, 9]], (9, 9), count, shape=(3, 300))
        return draw_crops(Image.new("RGB", (9, 9)), crops).height

    assert height(40) < height(60) == height(90)
