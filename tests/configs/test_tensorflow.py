"""The TensorFlow Object Detection API's pipeline.config."""

from math import sqrt

import pytest

TF = "pipeline.config"


def model(generator, resizer="fixed_shape_resizer { height: 320 width: 320 }", more="", kind="ssd"):
    key = "anchor_generator" if kind == "ssd" else "first_stage_anchor_generator"
    return f"model {{ {kind} {{ {key} {{ {generator} }} image_resizer {{ {resizer} }} {more} }} }}"


def test_tensorflows_defaults_complete_an_ssd(edited, differences):
    assert differences(edited(TF), "tf-ssd-mobilenet") == set()


def test_multiscale_anchors(written, differences):
    generator = "multiscale_anchor_generator { aspect_ratios: [1, 2, 0.5] }"
    source = written(model(generator, more='feature_extractor { type: "mobilenet" fpn {} }'))
    assert differences(source, "tf-ssd-fpnlite") == {"matching", "decoding", "scores", "training"}
    assert "anchor_scale=4" in source.assumed[0]
    free = written(model(generator, "keep_aspect_ratio_resizer {}")).detector()
    assert (free.grid.offset, free.input.shape) == (0.5, (600, 1024))


def test_listed_scales_and_a_base_size(edited):
    scales = "scales: [0.25, 0.3, 0.4, 0.5, 0.6, 0.64] base_anchor_width: 2"
    first, *_, last = edited(TF, "min_scale: 0.2", scales).detector().lattice().levels
    assert first.wh[0] == pytest.approx((60, 30))
    assert first.wh[1] == pytest.approx((150 * sqrt(2), 75 / sqrt(2)))
    assert (*last.wh[0], *last.wh[-1]) == pytest.approx((384, 192, 480, 240))


def test_strides_and_offsets_in_pixels(edited):
    placing = "".join(
        f" {side}_stride: [16, 32, 64, 128, 256, 512] {side}_offset: [{first}, 8, 8, 8, 8, 8]"
        for side, first in (("height", 4), ("width", 0))
    )
    levels = edited(TF, "num_layers: 6", placing).detector().lattice().levels
    assert (levels[0].x.center(1), levels[0].y.center(1), levels[1].x.center(1)) == (16, 20, 40)


def test_a_grid_generator_with_an_oblong_base(written):
    generator = """grid_anchor_generator {
        height: 10 width: 40 scales: [1, 2] aspect_ratios: [1, 4] width_offset: 8 }"""
    resizer = "keep_aspect_ratio_resizer { pad_to_max_dimension: true }"
    detector = written(model(generator, resizer, kind="faster_rcnn")).detector()
    (level,) = detector.lattice().levels
    assert level.wh == ((40, 10), (80, 20), (80, 5), (160, 10))
    assert (level.x.center(0), level.y.center(0), level.rows) == (8, 0, 64)
    assert detector.place(300, 400)[2:6] == (600, 800, 1024, 1024)
    assert (detector.matching.positive, detector.matching.ignore_outside) == (0.7, "crossing")


@pytest.mark.parametrize(
    ("old", "new", "table"),
    [
        ("argmax_matcher", "bipartite_matcher", "matching"),
        ("faster_rcnn_box_coder", "square_box_coder", "decoding"),
        ("SIGMOID", "SIGMOID logit_scale: 2", "scores"),
        ("score_threshold", "soft_nms_sigma", "nms"),
    ],
)
def test_a_rule_that_is_not_modeled_is_left_out_and_said(edited, old, new, table):
    source = edited(TF, old, new)
    assert getattr(source.detector(), table) is None
    assert any(note.startswith("nothing about") for note in source.assumed)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_scale", "min_scales", "line 10: min_scales is not understood"),
        ("min_scale: 0.2", "min_scale: 0.2 min_scale: 0.3", "min_scale cannot be [0.2, 0.3]"),
        ("min_scale: 0.2", "min_scale: 0.99", "line 10: the scales fall"),
        ("ssd_anchor", "flexible_grid_anchor", "line 8: flexible_grid_anchor_generator is not"),
        ("num_layers: 6", "num_layers: 5", "line 9: num_layers is 5, but the feature"),
        ("mobilenet_v2_keras", "inception_v3", "unpadded convolutions"),
        ('_keras"', '_keras" pad_to_multiple: 32', "padding 300 px to 320"),
        ("num_layers: 6", "height_stride: 8 width_stride: 4", "differ"),
        ("model {", "mine {", "only part of a config"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, TF, old, new)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("random_horizontal_flip {} random_adjust_hue {}", {}),
        ("random_rotation90 {}", {"unmodeled": ["random_rotation90"]}),
        (
            "random_crop_image { min_object_covered: 0 min_area: 0.5 random_coef: 0.25 }",
            {
                "crop": {
                    "kind": "patch",
                    "area": {"min": 0.5, "max": 1},
                    "ratios": {"min": 0.75, "max": 1.33},
                    "chance": 0.75,
                },
                "min_visible": 0.3,
            },
        ),
        (
            "random_scale_crop_and_pad_to_square { scale_min: 0.6000000238418579 }",
            {
                "resize": {"kind": "letterbox", "align": "top-left", "rounding": "half-even"},
                "zoom": {"min": 0.6, "max": 2},
                "crop": {"kind": "window"},
            },
        ),
    ],
)
def test_the_training_table(written, training, step, expected):
    more = f"train_config {{ data_augmentation_options {{ {step} }} }}"
    more += " train_input_reader { max_number_of_boxes: 7 }"
    text = model("multiscale_anchor_generator { aspect_ratios: 1 }") + more
    assert training(written(text)) == expected | {"max_boxes": 7}


@pytest.mark.parametrize(
    ("extractor", "offset"), [("ssd_resnet50_v1_fpn", 0), ("ssd_resnet50_v1_fpn_keras", 0.5)]
)
def test_the_extractor_tells_which_tensorflow_places_the_anchors(written, extractor, offset):
    text = model(
        "multiscale_anchor_generator { aspect_ratios: 1 }",
        "keep_aspect_ratio_resizer {}",
        f'feature_extractor {{ type: "{extractor}" }}',
    )
    assert written(text).detector().grid.offset == offset
