import shlex

import pytest
import typer

from anchorcli.cli.app import COMMANDS, app


@pytest.mark.parametrize(
    ("repeated", "single"),
    [
        ("--ratios 0.5 --ratios 1:1 --ratios 3,4", "--ratios 0.5,1,3,4"),
        ("--scales 1 --scales 1.5", "--scales 1,1.5"),
        ("--strides 8 --strides 16 --sizes 20 --sizes 50", "--strides 8,16 --sizes 20,50"),
        ("--strides 8,16 --sizes '20,30;' --sizes 50", "--strides 8,16 --sizes '20,30;50'"),
        (
            "-p yolov5 --anchors '5,6 7,8' --anchors 20,30 --anchors '50,60 70,80'",
            "-p yolov5 --anchors '5,6 7,8; 20,30; 50,60 70,80'",
        ),
        ("--shape 64 --shape 64 --set grid.offset=0 --offset 0", "--shape 64 --offset 0"),
    ],
)
def test_repeated_lists_add_up(cli, repeated, single):
    first, second = (cli("config", *shlex.split(line)) for line in (repeated, single))
    assert (first.code, first.out) == (0, second.out)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_drops_a_value(cli, name):
    for option in typer.main.get_command(app).commands.get(name).params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            run = cli(name, option.opts[-1], 1, f"{option.opts[0]}=2")
            assert (run.code, run.out) == (2, "")
            assert f"{option.opts[0]} takes one value, but it was given 1 and 2" in run.err


@pytest.mark.parametrize(
    "line",
    [
        "--set grid.offset=0 --set grid.offset=0.25",
        "--offset 0 --set grid.offset=0.25",
        "--offset 0 --set offset=0.25",
        "--set matching.positive=0.6 --set matching=",
    ],
)
def test_no_setting_undoes_another(cli, line):
    run = cli("grid", *line.split())
    assert (run.code, "Give each setting once" in run.err) == (2, True)


def test_a_list_meant_to_replace_another_is_not_added_to_it(cli):
    assert "share a value" in cli("grid", "--ratios", "1,2", "--ratios", "0.5,1,2").err


@pytest.mark.parametrize(
    ("first", "message"), [("5,6 7,8", "2 groups, but grid.strides has 3"), ("a.txt", "one file")]
)
def test_repeated_anchors_must_give_each_level_once(cli, first, message):
    run = cli("count", "-p", "yolov5", "--anchors", first, "--anchors", "20,30 40,50 60,70 80,90")
    assert (run.code, message in run.err) == (2, True)


def test_check_takes_its_file_bare(cli):
    cli("config", "-p", "ssd", "-o", "mine.toml")
    assert cli("check", "mine.toml", terminal=True).out == "mine.toml: nothing found\n"
    assert "a single -p or -c" in cli("check", "mine.toml", "-p", "ssd").err
