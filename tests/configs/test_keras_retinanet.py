"""keras-retinanet's INI file."""

import pytest

INI = "anchors.ini"


def test_keras_is_the_preset_with_the_files_anchors(edited, differences):
    source = edited(INI)
    assert differences(source, "keras-retinanet") == {"anchors"}
    assert source.detector().lattice().levels[0].wh[3] == (16, 16)
    assert source.lines["anchors.ratios"] == (INI, 5)


def test_keras_levels_decide_the_grids(edited):
    levels = "1.587\n[pyramid_levels]\nlevels = 2 3 4 5 6"
    source = edited(INI, "8 16 32 64 128", "4, 8, 16, 32, 64", "1.587", levels)
    assert source.detector().lattice(64).levels[0].rows == 16


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("8 16 32 64 128", "4 8 16 32 64", "line 4: the anchors step by 4, 8, 16, 32, 64"),
        ("256", "256 512", "line 3: anchors.sizes has 6 groups"),
        ("0.5 1 2", "0,5 1 2", "line 5: ratios cannot be"),
        ("ratios", "ratio", "line 5: ratio is not understood"),
        ("ratios =", "ratios", "line 5: this is neither"),
        ("ratios", "sizes", "line 5: this is neither"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, INI, old, new)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("16 32 64 128 256", "16, 32, 64, 128, 256", 3),
        ("16 32 64 128 256", "16.5 32 64 128 256", 3),
        ("8 16 32", "8  16 32", 4),
        ("8 16 32", "8\t16 32", 4),
        ("0.5 1 2", "0.5 1 2 # tall too", 5),
        ("[anchor_parameters]", "[Anchor_Parameters]", 2),
    ],
)
def test_what_keras_retinanets_parser_crashes_on_is_an_error_of_check(edited, old, new, line):
    source = edited(INI, old, new)
    assert [(f.rule, f.severity, f.line) for f in source.findings] == [("invalid", "error", line)]
    assert source.detector().grid.strides == (8, 16, 32, 64, 128)


def test_other_sections_are_ignored_even_with_the_same_keys(edited):
    source = edited(INI, "[anchor_parameters]", "[other]\nratios = a, b\n[anchor_parameters]")
    assert (source.findings, source.lines["anchors.ratios"].number) == ((), 7)
    assert source.detector() == edited(INI).detector()
