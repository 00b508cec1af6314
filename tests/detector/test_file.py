import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.detector.file import from_tables, parse_tables, to_toml
from anchorcli.detector.presets import preset_names, preset_tables
from anchorcli.loading import load, save


@pytest.mark.parametrize("name", preset_names())
def test_a_saved_detector_reads_back_equal(name, tmp_path):
    save(load(name), tmp_path / "saved.toml")
    assert load(tmp_path / "saved.toml") == load(name)


@given(st.text())
def test_a_description_stays_text(text):
    detector = load("ssd", {"description": '"x"'})
    tables = parse_tables(to_toml(from_tables(preset_tables("ssd") | {"description": text})))
    assert from_tables(tables).grid == detector.grid
    assert tables.get("description", "") == text or not text.isprintable()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("retinanet", {"grid.ofset": 0}, "grid.ofset is not a key here.\nDid you mean offset?"),
        ("retinanet", {"anchors.wh": [[[1, 2]]]}, "anchors.wh is not a key here"),
        ("retinanet", {"grid.offset": None}, "grid.offset is missing"),
        ("retinanet", {"grid.rounding": "up"}, '"ceil" or "floor" or "half-up"'),
        ("retinanet", {"grid.strides": [8, 0]}, "whole number from 1 to 65536"),
        ("retinanet", {"grid.levels": [1, 1, 2, 3, 4]}, "a number of its own"),
        ("retinanet", {"grid.offset": [0, 0.5]}, "2 entries for 5 strides"),
        ("yolov5", {"decoding.scale_xy": [1, 2]}, "2 entries for 3 strides"),
        ("retinanet", {"anchors.kind": "magic"}, '"scaled" or "ssd"'),
        ("retinanet", {"anchors.kind": None}, "anchors.kind is missing"),
        ("retinanet", {"anchors.sizes": float("nan")}, "anchors.sizes cannot be nan"),
        ("retinanet", {"anchors.scales": [1]}, "cannot be used with anchors.scales_per_octave"),
        ("retinanet", {"anchors.ratio_form": None}, "Frameworks disagree"),
        ("retinanet", {"anchors.ratios": [1, [2]]}, "mixes numbers and lists"),
        ("retinanet", {"anchors.scales_per_octave": 400}, "1,200 base anchors"),
        ("retinanet", {"matching.negative": 0.6}, "at least as high as negative"),
        ("retinanet", {"version": 2}, "Upgrade"),
        ("retinanet", {"version": None}, "version is missing"),
        ("torchvision-retinanet", {"anchors.sizes": 0.5}, "rounds to 0"),
        ("ssd300", {"anchors.max_sizes": None}, "min_sizes and max_sizes"),
        ("ssd300", {"anchors.min_scale": 0.1}, "cannot be used with anchors.min_sizes"),
        ("ssd", {"anchors.min_scale": 0.95}, "Swap them"),
        ("ssd", {"grid.last_convs": [{"kernal": 3}]}, "Did you mean kernel?"),
    ],
)
def test_a_wrong_key_is_named_with_its_remedy(name, settings, message):
    with pytest.raises(InputError) as caught:
        load(name, settings)
    assert message in str(caught.value)


def test_broken_toml_is_named_with_its_line():
    with pytest.raises(InputError, match=r"mine\.toml, line 2: this is not valid TOML"):
        parse_tables("version = 1\ninput = = 3\n", "mine.toml")


values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "step", "ssd", "ceil"]),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=8,
)


@settings(max_examples=400)
@given(st.sampled_from(preset_names()), values, st.data())
def test_any_value_gives_anchors_or_a_message(name, value, data):
    tables = preset_tables(name)
    table = tables[data.draw(st.sampled_from([k for k, v in tables.items() if type(v) is dict]))]
    table[data.draw(st.sampled_from(list(table) or ["sizes"]))] = value
    try:
        outcome = from_tables(tables).lattice().total
    except InputError as error:
        outcome = error.remedy
    assert outcome
