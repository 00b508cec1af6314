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
      RPN: {IN_FEATURES: [p2, p3, p4, p5, p6], BBOX_REG_WEIGHTS: "(1.0, 1.0, 1.0, 1.0)",
            PRE_NMS_TOPK_TEST: 1000}
      ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}"""
    assert differences(written(text), "detectron2-rpn") == {"training"}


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
    assert "MODEL.WEIGHT is from maskrcnn-benchmark" in refusal(written, benchmark)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SIZES", "SIZE", "line 7: MODEL.ANCHOR_GENERATOR.SIZE is not understood"),
        ("  FPN", "  fpn", "line 4: MODEL.fpn is not understood"),
        ("range(5, 10)", "range(5, 11)", "line 7: MODEL.ANCHOR_GENERATOR.SIZES has 6 groups"),
        ("apply:eval", "apply:os.system", "line 7: only running the tag"),
        ("    SIZES", "    NAME: RotatedAnchorGenerator\n    SIZES", "line 7: MODEL.ANCHOR_GE"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, D2, old, new)


RPN = "RPN: {IN_FEATURES: [p2, p3, p4, p5, p6]}, ANCHOR_GENERATOR: {SIZES: [32]}"


def test_a_subclass_of_an_architecture_is_read_if_the_config_shows_its_head(written, refusal):
    text = "MODEL: {META_ARCHITECTURE: Mine, PROPOSAL_GENERATOR: {NAME: MyRPN}, %s}"
    source = written(text % RPN)
    assert source.detector().lattice().total == load("detectron2-rpn").lattice().total
    assert sum("Mine" in note or "MyRPN" in note for note in source.assumed) == 2
    assert "does not show" in refusal(written, text.replace("Mine", "SemanticSegmentor") % RPN)
    anchor_free = "MODEL: {META_ARCHITECTURE: SparseRCNN, FPN: {IN_FEATURES: [res5]}, %s}"
    for rest in ("", "RPN: {IN_FEATURES: [res4]}, RETINANET: {IN_FEATURES: [p3]}"):
        assert "does not show that it uses anchors" in refusal(written, anchor_free % rest)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {}),
        ("MIN_SIZE_TRAIN: '(640, 800)'", {"sizes": [640, 800]}),
        (
            "MIN_SIZE_TRAIN: [640, 800], MIN_SIZE_TRAIN_SAMPLING: range",
            {"sizes": {"min": 640, "max": 800}},
        ),
        ("CROP: {ENABLED: True}", {"unmodeled": ["INPUT.CROP"]}),
        ("MIN_SIZE_TRAIN: [0]", {"resize": {"kind": "none"}}),
        ("MIN_SIZE_TRAIN: !!python/name:os.name ''", None),
    ],
)
def test_the_training_table(written, training, keys, expected):
    assert training(written(f"MODEL: {{{RPN}}}\nINPUT: {{{keys}}}")) == expected


def test_training_keeps_its_own_size_when_the_test_size_changes(written, training):
    resize = training(
        written(f"MODEL: {{{RPN}}}\nINPUT: {{MIN_SIZE_TEST: 1200, MAX_SIZE_TEST: 2000}}")
    )["resize"]
    assert (resize["short"], resize["max_long"]) == (800, 1333)


def test_the_caps_before_nms(written):
    nms = (
        written("MODEL: {RPN: {PRE_NMS_TOPK_TEST: 50}, PROPOSAL_GENERATOR: {MIN_SIZE: 4}}")
        .detector()
        .nms
    )
    assert (nms.max_candidates, nms.candidates_per, nms.min_size) == (50, "level", 4)
