"""Protobuf text, and the TensorFlow and MediaPipe configs that are written in it."""

from math import sqrt
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.protobuf_text import parse_message
from anchorcli.loading import load

TF, GRAPH = "pipeline.config", "palms.pbtxt"

names = st.from_regex(r"[a-z_][a-z_0-9]{0,5}", fullmatch=True)
scalars = (
    st.integers(-(10**9), 10**9)
    | st.floats(allow_nan=False)
    | st.booleans()
    | st.text("ab #{}<>[]:,é", max_size=6)
)
messages = st.recursive(
    st.dictionaries(names, scalars | st.lists(scalars, min_size=2, max_size=3), max_size=3),
    lambda inner: st.dictionaries(
        names, inner | st.lists(inner, min_size=2, max_size=3), max_size=3
    ),
    max_leaves=6,
)


def spelled(message, pick):
    """`message` in one of the many ways that the format allows."""

    def value(item):
        if isinstance(item, dict):
            opener, closer = pick(["{}", "<>"])
            return f"{opener}{spelled(item, pick)}{closer}"
        if isinstance(item, str):
            return pick([f'"{item}"', f"'{item[:1]}' \"{item[1:]}\""])
        return pick([str(item), str(item).lower()])

    fields = []
    for name, item in message.items():
        items = [value(one) for one in (item if isinstance(item, list) else [item])]
        if isinstance(item, list) and pick([True, False]):
            items = [f"[{', '.join(items)}]"]
        for text in items:
            colon = pick([":", " : ", " "] if text[0] in "{<" else [":", " :\n"])
            fields.append(name + colon + text + pick([" ", ",", ";", "\n", ' # } "\n']))
    return "".join(fields)


@given(messages, st.randoms(use_true_random=False))
def test_every_spelling_of_a_message_reads_the_same(message, random):
    assert parse_message(spelled(message, random.choice), "f") == message


@given(st.text("ab1.-{}<>[]:,;\"'\\# \n", max_size=30))
def test_any_text_is_a_message_or_an_error_on_one_of_its_lines(text):
    try:
        line = parse_message(text, "f").line("a").number or 1
    except InputError as error:
        line = error.line
    assert 1 <= line <= text.count("\n") + 1


def test_numbers_are_written_as_in_c():
    assert parse_message("a: [0x10, 010, 1.5f, .5, -2e1, 0]", "f") == {
        "a": [16, 8, 1.5, 0.5, -20, 0]
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a {\nb: 1", "line 1: this block is never closed"),
        ("a: 1\n}", "line 2: expected a field's name"),
        ("a: 0,5", "expected a field's name, but found '5'"),
        ("a = 1", "expected : or {"),
        ("a: [1 2]", "expected , or ]"),
        ("a {" * 100, "nested more than 64 deep"),
    ],
)
def test_syntax_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_message(text, "f")


def model(generator, resizer="fixed_shape_resizer { height: 320 width: 320 }", more="", kind="ssd"):
    key = "anchor_generator" if kind == "ssd" else "first_stage_anchor_generator"
    return f"model {{ {kind} {{ {key} {{ {generator} }} image_resizer {{ {resizer} }} {more} }} }}"


def test_tensorflows_defaults_complete_an_ssd(edited, differences):
    assert differences(edited(TF), "tf-ssd-mobilenet") == set()


def test_multiscale_anchors(written, differences):
    generator = "multiscale_anchor_generator { aspect_ratios: [1, 2, 0.5] }"
    source = written(model(generator, more="feature_extractor { fpn {} }"))
    assert differences(source, "tf-ssd-fpnlite") == {"matching", "decoding", "scores"}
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
    ("name", "old", "new", "table"),
    [
        (TF, "argmax_matcher", "bipartite_matcher", "matching"),
        (TF, "faster_rcnn_box_coder", "square_box_coder", "decoding"),
        (TF, "SIGMOID", "SIGMOID logit_scale: 2", "scores"),
        (TF, "score_threshold", "soft_nms_sigma", "nms"),
        (GRAPH, "num_coords: 18", "flip_vertically: true", "decoding"),
        (GRAPH, "num_coords: 18", "ignore_classes: 3", "scores"),
        (GRAPH, "INTERSECTION_OVER_UNION", "JACCARD", "nms"),
        (GRAPH, "keep_aspect_ratio: true", "scale_mode: FILL_AND_CROP", "resize"),
    ],
)
def test_a_rule_that_is_not_modeled_is_left_out_and_said(edited, name, old, new, table):
    source = edited(name, old, new)
    assert getattr(source.detector(), table) is None
    assert any(note.startswith("nothing about") for note in source.assumed)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (TF, "min_scale", "min_scales", "line 10: min_scales is not understood"),
        (TF, "min_scale: 0.2", "min_scale: 0.2 min_scale: 0.3", "min_scale cannot be [0.2, 0.3]"),
        (TF, "min_scale: 0.2", "min_scale: 0.99", "line 10: the scales fall"),
        (TF, "ssd_anchor", "flexible_grid_anchor", "line 8: flexible_grid_anchor_generator is not"),
        (TF, "num_layers: 6", "num_layers: 5", "line 9: num_layers is 5, but the feature"),
        (TF, "mobilenet_v2_keras", "inception_v3", "unpadded convolutions"),
        (TF, '_keras"', '_keras" pad_to_multiple: 32', "padding 300 px to 320"),
        (TF, "num_layers: 6", "height_stride: 8 width_stride: 4", "differ"),
        (TF, "model {", "mine {", "only part of a config"),
        (GRAPH, "num_layers: 4", "num_layers: 3", "line 19: num_layers is 3, but 4 layers"),
        (GRAPH, "fixed_anchor_size: true", "fixed_anchors {}", "line 24: fixed_anchors is not"),
        (GRAPH, "fixed_anchor_size: true", "", "min_scale is missing"),
        (GRAPH, '"SsdAnchorsCalculator"', '"MyAnchors"', "builds on my_anchors.pbtxt"),
        (GRAPH, '"SsdAnchorsCalculator"', '""', "has no SsdAnchorsCalculator"),
    ],
)
def test_refusals(edited, refusal, name, old, new, message):
    assert message in refusal(edited, name, old, new)


def test_a_graph_gives_the_whole_detector(edited, differences):
    source = edited(GRAPH)
    assert differences(source, "mediapipe-palm") == set()
    assert source.assumed == source.findings == ()


def test_merged_layers_keep_their_own_scales(edited):
    scales = "min_scale: 0.25 max_scale: 1"
    source = edited(GRAPH, "fixed_anchor_size: true", scales, "t_ratio: 1.0", "t_ratio: 0")
    sizes = [level.wh for level in source.detector().lattice().levels]
    assert sizes == [((48, 48),), ((96, 96), (144, 144), (192, 192))]


def test_feature_maps_outrank_strides(edited):
    maps = "num_layers: 4 feature_map_width: [5, 3, 3, 3] feature_map_height: [5, 3, 3, 3]"
    assert edited(GRAPH, "num_layers: 4", maps).detector().lattice().total == 25 * 2 + 9 * 6


def test_several_classes_compete_with_each_other(edited):
    detector = edited(GRAPH, "num_classes: 1", "num_classes: 91 ignore_classes: 0").detector()
    assert (detector.scores.background, detector.scores.best_class) == ("first", True)
    assert detector.nms.across_classes


def test_two_detectors_in_a_graph_keep_their_own_nodes(edited, written, refusal):
    palms = Path(GRAPH).read_text()
    faces = palms.replace("192", "128").replace("2016", "896")
    for stream in ("palms", "picture", "raw", "found"):
        faces = faces.replace(f'{stream}"', f'{stream}2"')
    assert "config#palms. They are palms, palms2" in refusal(written, palms + faces)
    assert load("config#palms") == load(GRAPH)
    assert load("config#palms2").decoding.weights == (128,) * 4


def test_a_subgraph_gets_its_options_from_the_graph_that_uses_it(edited, written, refusal):
    whole = edited(GRAPH).detector()
    handed = '"palms" option_value: "strides:options/steps"'
    changes = ("strides: [8, 16, 16, 16]", "", '"palms"', handed)
    assert "it leaves strides to another graph" in refusal(edited, GRAPH, *changes)
    user = 'node { calculator: "Palms" node_options { [a/b] { steps: [8, 16, 16, 16] } } }'
    source = written(user)
    assert (source.detector(), source.files) == (whole, ("config", GRAPH))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [("t_ratio: 1.0", "t_ratio: 0", 33), ("tensor_height: 192", "tensor_height: 256", 6)],
)
def test_counts_that_disagree_are_found_on_their_lines(edited, old, new, line):
    assert [(f.rule, f.line) for f in edited(GRAPH, old, new).findings] == [("counts", line)]
