import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.loading import load


@pytest.mark.parametrize(
    ("name", "overrides", "first_level"),
    [
        ("retinanet", {"scales": "1", "ratios": "4"}, [(16, 64)]),
        ("retinanet", {"scales": "1", "ratios": "[[4]]"}, [(16, 64)]),
        ("retinanet", {"scales": "1", "ratios": "4:1"}, [(64, 16)]),
        ("retinanet", {"scales": "1/2, 1", "ratios": "1/4"}, [(32, 8), (64, 16)]),
        ("retinanet", {"scales": np.array([2.0]), "ratios": (1,)}, [(64, 64)]),
        ("retinanet", {"scales": list(np.ones(1)), "ratios": [np.float32(1)]}, [(32, 32)]),
        ("retinaface", {"strides": "8,16", "sizes": "8,16;32,64"}, [(8, 8), (16, 16)]),
        ("retinaface", {"strides": "8,16", "sizes": "((8, 16), (32,))"}, [(8, 8), (16, 16)]),
        ("retinaface", {"strides": "8", "sizes": "[[8, 16]]"}, [(8, 8), (16, 16)]),
        ("retinanet", {"scales": "1", "ratios": "[[4], [1, 2], [1], [1], [1]]"}, [(16, 64)]),
        ("retinaface", {"strides": "8,16", "sizes": "8,16"}, [(8, 8)]),
        ("retinaface", {"strides": "8", "sizes": "8,16;"}, [(8, 8), (16, 16)]),
        ("efficientdet-d0", {"scales": "1", "ratios": "4:1"}, [(64, 16)]),
        ("tf-ssd-fpnlite", {"scales": "1", "ratios": "4:1;1;1;1;1"}, [(64, 16)]),
        ("yolov5", {"anchors": "10,20 30,40; 50,60; 70,80"}, [(10, 20), (30, 40)]),
        ("yolov5", {"anchors": "[10,20, 30,40]; [50,60]; [70,80]"}, [(10, 20), (30, 40)]),
    ],
)
def test_shorthands_edit_the_base_anchors(name, overrides, first_level):
    np.testing.assert_allclose(load(name, **overrides).lattice().levels[0].wh, first_level)


def test_set_takes_toml_bare_words_and_fractions():
    settings = {"grid.order": "base,row,column", "grid.step": "side/grid", "grid.offset": "1/4"}
    detector = load("retinanet", settings | {"anchors.ratios": ".5,4/2", "nms": ""})
    assert (detector.grid.order, detector.grid.step) == ("base,row,column", "side/grid")
    assert (detector.grid.offset, detector.recipe.ratios, detector.nms) == (0.25, (0.5, 2), None)


@pytest.mark.parametrize("text", ['{ kind = "points" }', '{size = 0, kind = "points"}'])
def test_set_replaces_a_whole_table(text):
    assert load("retinanet", {"anchors": text}).lattice().total == 99_765 // 9


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("yolov5", {"ratios": "1"}, "`ratios`: it does not apply to anchors of kind table"),
        ("ssd", {"sizes": "1"}, "`sizes`: it does not apply"),
        ("retinanet", {"anchors": "1,2"}, "`anchors`: it does not apply"),
        ("yolov8", {"anchors": "1,2"}, "`anchors`: it does not apply"),
        ("efficientdet-d0", {"ratios": "2"}, "has no direction"),
        ("yolov5", {"anchors": "1,2,3"}, "do not pair up"),
        ("retinanet", {"scales": "1,inf"}, "`scales`: 'inf' is not a number"),
        ("retinanet", {"ratios": "1/0"}, "not a number"),
        ("retinanet", {"strides": ""}, "not a number"),
        ("retinanet", {"ratios": ""}, "ratios cannot be"),
        ("retinanet", {"sizes": "1,2,3,4,5,6"}, "6 groups, but grid.strides has 5 levels"),
    ],
)
def test_an_override_that_does_not_apply_is_an_error(name, overrides, message):
    with pytest.raises(InputError, match=message):
        load(name, **overrides)
