import numpy as np
import pytest
from PIL import Image, ImageColor

from anchorcli.base.errors import InputError
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.overlays.training import draw_loss
from anchorcli.drawing.style import GREEN, ORANGE, SKY
from anchorcli.loading import load
from anchorcli.training.loss import multibox_loss


@pytest.fixture(scope="module")
def loss():
    """In image 1, a 30 px anchor about (100, 100) is positive and one about (204, 60) mined."""
    anchors = load("ssd300", {"matching.positive": 0.99, "matching.negative": 0.99}).anchors()
    logits = np.zeros((2, 8732, 2))
    logits[1, (7 * 38 + 25) * 4, 1] = 9
    boxes, deltas = [[0, 0, 300, 300], [88, 88, 112, 112]], np.zeros((2, 8732, 4))
    return multibox_loss(anchors, boxes, [1, 1], deltas, logits, image=[0, 1], negative_ratio=1)


def in_picture(panel, color):
    """The extent of `color` in a panel, as fractions of its black picture."""
    dark = (panel < 30).all(2)
    rows, columns = np.flatnonzero(dark.mean(1) > 0.5), np.flatnonzero(dark.mean(0) > 0.5)
    inside = panel[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    y, x = np.nonzero((inside == ImageColor.getrgb(color)).all(2))
    return (
        np.divide([x.min(), y.min(), x.max(), y.max()], inside.shape[1::-1] * 2) if len(x) else None
    )


def test_each_panel_shows_its_anchors_where_they_are_in_the_picture(loss):
    left, right = np.array_split(np.asarray(draw_loss(Image.new("RGB", (500, 400)), loss, 1)), 2, 1)
    assert in_picture(left, GREEN) * 300 == pytest.approx([88, 88, 112, 112], abs=2)
    assert in_picture(right, ORANGE) * 300 == pytest.approx([189, 45, 219, 75], abs=2)
    assert in_picture(left, SKY) * 300 == pytest.approx([85, 85, 115, 115], abs=2)
    assert in_picture(left, ORANGE) is None
    assert in_picture(right, SKY) is None


def test_only_the_hardest_150_are_drawn(monkeypatch):
    monkeypatch.setattr(Figure, "image", Figure.svg)
    outputs = np.zeros((1, 8732, 4)), np.zeros((1, 8732, 2))
    loss = multibox_loss(
        load("ssd300").anchors(), [[9, 9, 99, 99]], [1], *outputs, negative_ratio=99
    )
    assert "the 150 hardest" in draw_loss(Image.new("RGB", (9, 9)), loss)


def test_the_index_must_be_in_the_batch(loss):
    with pytest.raises(InputError, match="from 0 to 1"):
        draw_loss(Image.new("RGB", (9, 9)), loss, 2)
