import numpy as np
import pytest

from anchorcli.drawing.framing import close_up


def test_a_close_up_is_a_square_around_a_box_and_its_anchors():
    box, anchors = np.array([100.0, 100, 120, 110]), np.array([[60.0, 90, 160, 130]] * 2)
    assert close_up(box, anchors) == pytest.approx([45, 45, 175, 175])


def test_a_tiny_object_is_shown_with_its_surroundings():
    assert close_up(np.array([99.0, 49, 101, 51])) == pytest.approx([84, 34, 116, 66])
