import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.recipes import TfSsdRecipe


def test_tf_ssd_layers_share_a_level_and_take_listed_sizes():
    keys = {"ratios": (1,), "layers": (2, 1), "base_size": (2, 1)}
    levels = TfSsdRecipe(sizes=(1, 4, 9, 16), **keys).base_anchors(2)
    assert [[base[:2] for base in level] for level in levels] == [
        [(2, 1), (4, 2), (8, 4), (12, 6)],
        [(18, 9), (24, 12)],
    ]
    with pytest.raises(InputError, match="2 scales for 3 layers"):
        TfSsdRecipe(sizes=(1, 4), **keys).base_anchors(2)
    with pytest.raises(InputError, match="in one way"):
        TfSsdRecipe(sizes=(1, 4, 9), min_scale=1, **keys).base_anchors(2)
