"""Caffe's prototxt."""

import numpy as np
import pytest

from anchorcli.loading import load

INPUT = 'input: "x0" input_shape { dim: 1 dim: 3 dim: 300 dim: 300 }\n'
HALVING = 'type: "Convolution" convolution_param { kernel_size: 3 stride: 2 pad: 1 }'
POOL = 'type: "Pooling" pooling_param { kernel_size: 2 stride: 2 }'
UNPADDED = 'type: "Convolution" convolution_param { kernel_size: 3 }'
VARIANCES = "variance: [0.1, 0.1, 0.2, 0.2]"


def prototxt(layers, priors, start=INPUT):
    """A chain of layers, with a PriorBox on the output of some of them."""
    text = start + "".join(
        f'layer {{ {layer} bottom: "x{k}" top: "x{k + 1}" }}\n' for k, layer in enumerate(layers)
    )
    for k, options in priors.items():
        text += f'layer {{ type: "PriorBox" bottom: "x{k}" bottom: "x0" top: "p{k}"\n'
        text += f"  prior_box_param {{ {options} {VARIANCES} }} }}\n"
    return text


def ssd300(start=INPUT):
    sizes, steps = [30, 60, 111, 162, 213, 264, 315], [8, 16, 32, 64, 100, 300]
    priors = {
        k + 3: f"min_size: {sizes[k]} max_size: {sizes[k + 1]} step: {steps[k]} "
        f"aspect_ratio: {[2, 3] if 0 < k < 4 else 2}"
        for k in range(6)
    }
    return prototxt([POOL] * 4 + [HALVING] * 2 + [UNPADDED] * 2, priors, start)


def test_ssd300_gives_its_presets_anchors_and_rules(written, differences):
    output = """layer { type: "DetectionOutput" detection_output_param { code_type: CENTER_SIZE
        nms_param { nms_threshold: 0.45 top_k: 400 }
        keep_top_k: 200 confidence_threshold: 0.01 } }"""
    source = written(ssd300() + output)
    assert differences(source, "ssd300") <= {"grid", "training"}
    np.testing.assert_allclose(source.detector().anchors().boxes, load("ssd300").anchors().boxes)


@pytest.mark.parametrize(
    "start",
    [
        'input: "x0" input_dim: 1 input_dim: 3 input_dim: 300 input_dim: 300\n',
        'layer { type: "Input" top: "x0" input_param { shape { dim: [1, 3, 300, 300] } } }\n',
        'layer { type: "AnnotatedData" top: "x0" '
        "transform_param { resize_param { height: 300 width: 300 } } }\n",
    ],
)
def test_each_way_to_state_the_input(written, start):
    assert written(ssd300(start)).detector().lattice().total == 8732


def test_without_a_step_or_a_max_size_or_flipping(written):
    priors = {1: "min_size: 20.9 min_size: 40 aspect_ratio: 4 flip: false"}
    start = 'input: "x0" input_shape { dim: [1, 3, 5, 9] }\n'
    (level,) = written(prototxt([HALVING], priors, start)).detector().lattice().levels
    assert level.wh == ((20, 20), (40, 10), (40, 40), (80, 20))
    assert (level.rows, level.columns, level.x.center(0)) == (3, 5, pytest.approx(0.9))


def test_clipped_anchors_and_sliced_padding(written):
    padded = HALVING.replace("pad: 1", "pad: 2")
    slices = [
        f'type: "Slice" top: "rest{axis}" slice_param {{ axis: {axis} slice_point: 1 }}'
        for axis in (2, 3)
    ]
    boxes = (
        written(prototxt([padded, *slices], {3: "min_size: 9 clip: true"}))
        .detector()
        .anchors()
        .boxes
    )
    assert (len(boxes), boxes.min(), boxes.max()) == (150 * 150, 0, 300)


def test_a_training_file_has_the_matching_and_the_crop(written, training):
    samplers = "".join(
        f"batch_sampler {{ sample_constraint {{ min_jaccard_overlap: {iou} }} }}"
        for iou in (0.1, 0.3, 0.5, 0.7, 0.9, 0)
    )
    start = f"""layer {{ type: "AnnotatedData" top: "x0" annotated_data_param {{ {samplers} }}
        transform_param {{ resize_param {{ height: 300 width: 300 }}
            expand_param {{ max_expand_ratio: 4 }} }} }}
        layer {{ type: "MultiBoxLoss" multibox_loss_param {{ overlap_threshold: 0.35 }} }}"""
    source = written(ssd300(start))
    assert source.detector().training == load("ssd300").training
    fewer = written(ssd300(start.replace("overlap: 0.9", "overlap: 0.8")))
    assert training(fewer)["crop"]["min_ious"] == [0.1, 0.3, 0.5, 0.7, 0.8, 0]
    assert (source.detector().matching.positive, source.detector().decoding) == (0.35, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (prototxt([POOL], {}), "has no PriorBox layer"),
        (prototxt(['type: "Mine"'], {1: "min_size: 9"}), "feature map is not known"),
        (prototxt([POOL], {1: "min_size: 9 density: 2"}), "density is not understood"),
        (prototxt([POOL], {1: "min_size: 9 step: 2.5"}), "only a whole step"),
        (
            prototxt(
                [POOL, 'name: "a_loc" type: "Convolution" convolution_param { num_output: 84 }'],
                {1: "min_size: 9"},
            ),
            "num_output is 84, but 1 anchor per cell would need 4",
        ),
    ],
)
def test_refusals(written, refusal, text, message):
    assert message in refusal(written, text)
