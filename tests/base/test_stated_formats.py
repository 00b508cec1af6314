import numpy as np
import pytest

import anchorcli

tv_tensors = pytest.importorskip("torchvision.tv_tensors")
pytestmark = pytest.mark.frameworks

CORNERS = [[40, 60, 140, 260]]
FORMS = {"XYXY": CORNERS, "XYWH": [[40, 60, 100, 200]], "CXCYWH": [[90, 160, 100, 200]]}


@pytest.mark.parametrize("name", FORMS)
def test_torchvisions_boxes_are_read_in_their_own_format(name):
    boxes = tv_tensors.BoundingBoxes(FORMS[name], format=name, canvas_size=(300, 300))
    anchors = anchorcli.load("ssd300").anchors()
    np.testing.assert_array_equal(
        anchorcli.match(anchors, boxes).labels, anchorcli.match(anchors, CORNERS).labels
    )
    assert anchorcli.box_iou(boxes, CORNERS).tolist() == [[1]]
    assert anchorcli.Dataset.from_arrays([boxes], (300, 300)).boxes.tolist() == CORNERS
