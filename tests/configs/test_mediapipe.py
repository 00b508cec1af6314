"""MediaPipe's graphs."""

from pathlib import Path

import pytest

from anchorcli.loading import load

GRAPH = "palms.pbtxt"


@pytest.mark.parametrize(
    ("old", "new", "table"),
    [
        ("num_coords: 18", "flip_vertically: true", "decoding"),
        ("num_coords: 18", "ignore_classes: 3", "scores"),
        ("INTERSECTION_OVER_UNION", "JACCARD", "nms"),
        ("output_tensor_height", "other_height", "resize"),
        ("keep_aspect_ratio: true", "scale_mode: FILL_AND_CROP", "resize"),
    ],
)
def test_a_rule_that_is_not_modeled_is_left_out_and_said(edited, old, new, table):
    source = edited(GRAPH, old, new)
    assert getattr(source.detector(), table) is None
    assert any(note.startswith("nothing about") for note in source.assumed)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_layers: 4", "num_layers: 3", "line 19: num_layers is 3, but 4 layers"),
        ("fixed_anchor_size: true", "fixed_anchors {}", "line 24: fixed_anchors is not"),
        ("fixed_anchor_size: true", "", "min_scale is missing"),
        ('"SsdAnchorsCalculator"', '"MyAnchors"', "builds on my_anchors.pbtxt"),
        ('"SsdAnchorsCalculator"', '""', "has no SsdAnchorsCalculator"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, GRAPH, old, new)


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


@pytest.mark.parametrize(("count", "message"), [(100, "has no Ssd"), (101, "over 100 options")])
def test_a_node_may_have_100_options(written, refusal, count, message):
    fields = " ".join(f"key_{number}: 1" for number in range(count))
    assert message in refusal(
        written, f'node {{ calculator: "A" options {{ [a] {{ {fields} }} }} }}'
    )
