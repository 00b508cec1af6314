"""Detectron2's YAML."""

import numpy as np
import pytest

from anchorcli.loading import load

D2 = "d2-base.yaml"


def test_detectron2_works_out_the_eval_tag(edited, differences):
    source = edited(D2)
    assert differences(source, "detectron2-retinanet") <= {"anchors"}
    expected = load("detectron2-retinanet").anchors(64).boxes
    np.testing.assert_allclose(source.detector().anchors(64).boxes, expected, atol=1e-4)


def test_detectron2_inherits_key_by_key(edited):
    source = edited("d2-wide.yaml")
    assert source.detector().lattice().levels[0].wh[0] == (64, 16)
    assert source.lines["anchors.sizes"] == (D2, 7)
    assert source.lines["anchors.ratios"] == ("d2-wide.yaml", 4)


def test_detectron2_proposals(written, differences):
    text = """MODEL:
      FPN: {IN_FEATURES: [res2, res3, res4, res5]}
      RPN: {IN_FEATURES: [p2, p3, p4, p5, p6], BBOX_REG_WEIGHTS: "(1.0, 1.0, 1.0, 1.0)"}
      ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}"""
    assert differences(written(text), "detectron2-rpn") == set()


def test_detectron2_dilated_and_unresized(written):
    text = """MODEL:
      RESNETS: {RES5_DILATION: 2}
      RPN: {IN_FEATURES: [res5], BOUNDARY_THRESH: 0}
      ANCHOR_GENERATOR: {SIZES: !!python/tuple [32, 64], OFFSET: 0.5}\nINPUT: {MIN_SIZE_TEST: 0}"""
    detector = written(text).detector()
    assert (detector.grid.strides, detector.grid.offset, detector.matching) == ((16,), 0.5, None)
    assert (detector.lattice(16).total, detector.place(30, 50).shape) == (6, (30, 50))


def test_another_projects_model_is_not_taken_for_detectron2s_defaults(written, refusal):
    assert "none of Detectron2's settings" in refusal(written, "MODEL:\n  TYPE: swin")
    benchmark = "MODEL: {META_ARCHITECTURE: GeneralizedRCNN, WEIGHT: R-50}"
    assert "MODEL.WEIGHT is not understood" in refusal(written, benchmark)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SIZES", "SIZE", "line 7: MODEL.ANCHOR_GENERATOR.SIZE is not understood"),
        ("  FPN", "  fpn", "line 4: MODEL.fpn is not understood"),
        ("range(5, 10)", "range(5, 11)", "line 7: MODEL.ANCHOR_GENERATOR.SIZES has 6 groups"),
        ("apply:eval", "apply:os.system", "line 7: only running the tag"),
        ("    SIZES", "    NAME: RotatedAnchorGenerator\n    SIZES", "line 7: MODEL.ANCHOR_GE"),
        ("res5", "stage5", "line 5: the stride of the feature stage5"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, D2, old, new)
