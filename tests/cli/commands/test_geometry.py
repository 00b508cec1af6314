"""grid, count, base-anchors, locate, export, presets and config."""

import os
from pathlib import Path

import pytest


def test_grid_gives_a_pipe_plain_columns(cli):
    run = cli("grid", "--shape", "640x832")
    assert [row["stride"] for row in run.rows] == ["8", "16", "32", "64", "128"]
    assert (run.rows[-1]["division"], run.rows[-1]["columns"], run.err) == ("5 x 6.5", "7", "")


def test_grid_shows_a_terminal_the_total_and_ssds_convolutions(cli):
    out = cli("grid", "-p", "ssd", "--shape", "400", terminal=True).out
    assert "15,194" in out
    assert "from 7 x 7" in out


@pytest.mark.parametrize("command", ["grid", "count"])
@pytest.mark.parametrize(
    ("shape", "half_up", "ceil"),
    [("800", 119_970, 120_087), ("416x416", 32_463, 32_526), ("333x501", 31_581, 31_986)],
)
def test_ceil_figures_are_stated_where_they_differ(cli, command, shape, half_up, ceil):
    run = cli(command, "--shape", shape, "--json")
    assert (run.json["total"], run.json["ceil"]["total"]) == (half_up, ceil)
    assert f"{ceil:,}" in run.err


def test_count_gives_index_ranges_and_crossings(cli):
    run = cli(
        "count",
        "-p",
        "torchvision-retinanet",
        "--shape",
        "64",
        "-l",
        3,
        "--sizes",
        32,
        "--ratios",
        1,
    )
    # Centers are at 0, 8, ... 56, and those from 16 to 48 keep a 32 px square inside.
    assert [run.rows[0][key] for key in ("first", "last", "crossing")] == ["0", "63", str(64 - 25)]
    assert cli("count", "--total").out == "99765\n"


def test_two_scales_with_three_ratios_make_six_base_anchors(cli):
    assert len(cli("base-anchors", "--scales", "1,2", "--json").json["levels"][0]["wh"]) == 6


@pytest.mark.parametrize(
    ("preset", "wh"), [("torchvision-retinanet", [46, 22]), ("mmdet-retinanet", [45.25, 22.63])]
)
def test_only_torchvision_rounds_half_sides(cli, preset, wh):
    row = cli("base-anchors", "-p", preset).rows[0]
    assert [float(row["width"]), float(row["height"])] == pytest.approx(wh, abs=0.01)
    assert (row["ratio"], row["ratio_form"]) == ("0.5", "h/w")


def test_locate_goes_both_ways(cli):
    # 4711 = (5 x 104 + 3) x 9 + 4
    [anchor] = cli("locate", 4711, "--json").json["anchors"]
    assert [anchor[key] for key in ("level", "row", "column", "base")] == [3, 5, 3, 4]
    assert cli("locate", "--at", "31,40", "--level", 3).rows[4]["index"] == "4711"


def test_a_printed_config_gives_the_same_anchors(cli):
    edits = ["-p", "ssd", "--shape", "300x400", "--ratios", "2,1/3", "--offset", "0,0.25"]
    toml = cli("config", *edits).out
    assert cli("export", "-c", "-", stdin=toml.encode()).out == cli("export", *edits).out


def test_presets_lists_the_usual_counts(cli):
    counts = {row["name"]: int(row["anchors"]) for row in cli("presets").rows}
    assert [counts[name] for name in ("ssd512", "mediapipe-palm", "yolov3")] == [24564, 2016, 10647]


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("grid --shape 640x", "640x832"),
        ("grid --shape 0", "from 1 to 65,536"),
        ("grid --shape 70000x640", "from 1 to 65,536"),
        ("grid --level 9", "3, 4, 5, 6, 7"),
        ("grid -p retinanett", "Did you mean retinanet"),
        ("grid -p ssd -p ssd300", "a single -p"),
        ("grid -c absent.toml", "Check the path"),
        ("grid --offset nan", "a number from"),
        ("grid --set grid.stride=8", "Did you mean strides"),
        ("grid --set grid.offset", "table.key=value"),
        ("grid --sizes 16,32,64,128,256,512", "one for each level"),
        ("grid --shap 640", "anchorcli grid --help"),
        ("gird", "anchorcli --help"),
        ("locate 99765", "from 0 to 99764"),
        ("locate --at 900,10", "X from 0 to 832"),
        ("locate --at 1,2,3", "Give X,Y"),
        ("locate", "--at X,Y"),
        ("export -o absent/a.csv", "Create it"),
        ("export -o .", "Name a file"),
        ("export -o a.txt", "--to"),
        ("export -o a.csv --to npy", "Change one"),
        ("export -o a.npy --bare", "write CSV"),
        ("export -o a.csv --native --normalize", "leave out --box-format"),
        ("export -o a.csv --shape 65536", "smaller --shape"),
    ],
)
def test_a_mistake_gets_its_remedy_and_leaves_no_file(cli, line, remedy):
    run = cli(*line.split())
    assert (run.code, run.out, os.listdir()) == (2, "", [])
    assert run.err.startswith("error: ")
    assert remedy in run.err.splitlines()[1]


def test_an_output_never_replaces_the_config(cli):
    cli("config", "-o", "mine.toml")
    before = Path("mine.toml").read_text()
    assert cli("config", "-c", "mine.toml", "--offset", 0, "-o", "./mine.toml").code == 2
    assert Path("mine.toml").read_text() == before


@pytest.mark.parametrize("line", ["export", "base-anchors", "locate 0", "match --box 0,0,9,9"])
def test_anchors_that_are_only_counted_have_no_boxes(cli, line):
    counted = ["-p", "yolov5", "--set", 'anchors={kind="points", per_cell=3}']
    assert cli("count", "--total", *counted).out == "25200\n"
    assert "only counts its anchors" in cli(*line.split(), *counted).err


def test_sizes_that_are_not_pixels_are_pointed_out(cli):
    assert "in cells" in cli("grid", "-p", "mmdet-retinanet", "--sizes", 32).err
    assert cli("grid", "-p", "retinanet", "--sizes", "32,64,128,256,400").err == ""
    assert cli("grid", "-p", "retinanet", "--sizes", 32).code == 0
