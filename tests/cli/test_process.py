"""What only a real process shows: pipes, signals, imports and completion."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
ENVIRONMENT["PYTHONPATH"] = str(Path(__file__).parents[2])
posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows lacks these signals and calls")


def start(*arguments, python=(), variables=None, **settings):
    return subprocess.Popen(
        [sys.executable, *python, "-m", "anchorcli", *arguments],
        env=ENVIRONMENT | (variables or {}),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | settings,
    )


def test_a_closed_pipe_ends_the_command_quietly():
    with start("export") as child:
        assert child.stdout.readline() == "index,level,row,column,base,x1,y1,x2,y2\n"
        child.stdout.close()
        assert child.stderr.read() == ""
    assert child.returncode == 0


@posix_only
def test_a_command_runs_without_standard_output(tmp_path):
    child = start("config", "-o", "a.toml", cwd=tmp_path, preexec_fn=partial(os.close, 1))
    assert (child.communicate()[1], child.returncode, os.listdir(tmp_path)) == ("", 0, ["a.toml"])


def test_a_closed_pipe_does_not_hide_a_finding(tmp_path):
    rows = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,640,480,dot,1,1,3,3\n"
    (tmp_path / "a.csv").write_text(rows)
    reader, writer = os.pipe()
    os.close(reader)
    lines = ["coverage a.csv -p ssd --fail-under 0.9 --per-box -", "diff ssd300 retinanet"]
    children = [start(*line.split(), cwd=tmp_path, stdout=writer, stderr=writer) for line in lines]
    os.close(writer)
    assert [child.wait() for child in children] == [1, 1]


def test_an_output_never_replaces_redirected_input(tmp_path):
    file = tmp_path / "a.toml"
    file.write_bytes(
        before := (Path(__file__).parents[2] / "anchorcli/presets/ssd.toml").read_bytes()
    )
    with file.open() as stdin:
        _, errors = start(
            "config", "-c", "-", "--offset", "0", "-o", file, stdin=stdin
        ).communicate()
    assert ("replace an input" in errors, file.read_bytes()) == (True, before)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["grid", "export"])
def test_a_full_disk_is_one_clear_error(command):
    with open("/dev/full", "w") as full:
        child = start(command, stdout=full)
        _, errors = child.communicate()
    assert (child.returncode, len(errors.splitlines())) == (2, 2)
    assert "No space left" in errors


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_stopping_an_export_keeps_the_old_file(tmp_path, name):
    stop = getattr(signal, name)
    (tmp_path / "a.csv").write_text("old")
    # A shell starts background jobs with some signals ignored, and their children inherit that.
    listen = partial(signal.signal, stop, signal.SIG_DFL)
    child = start("export", "--shape", "16000", "-o", "a.csv", cwd=tmp_path, preexec_fn=listen)
    while child.poll() is None and len(os.listdir(tmp_path)) < 2:
        time.sleep(0.002)
    child.send_signal(stop)
    assert (*child.communicate(), child.returncode) == ("", "", 130)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("line", ["grid", "count", "locate 1", "base-anchors", "--help"])
def test_arithmetic_needs_no_array_or_picture_library(line):
    _, log = start(*line.split(), python=["-X", "importtime"]).communicate()
    imported = {entry.split("|")[-1].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "PIL", "matplotlib"}


def test_the_shell_completes_preset_names():
    request = {"_ANCHORCLI_COMPLETE": "complete_bash", "COMP_CWORD": "3"}
    out, _ = start(variables=request | {"COMP_WORDS": "anchorcli grid -p ssd"}).communicate()
    assert out.split() == ["ssd", "ssd300", "ssd512"]


def test_ctrl_c_during_start_up_is_quiet(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    child = start("grid", cwd=tmp_path)  # `python -m` finds modules in its folder first.
    assert (*child.communicate(), child.returncode) == ("", "", 130)


def test_a_pipe_gets_utf8_and_line_feeds_whatever_the_locale(tmp_path):
    rows = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,640,480,猫,1,1,30,30\n"
    (tmp_path / "a.csv").write_text(rows, "utf-8")
    locale = {"PYTHONIOENCODING": "cp1252"}
    out, _ = start("stats", "a.csv", cwd=tmp_path, variables=locale, encoding=None).communicate()
    assert "猫".encode() in out
    assert b"\r" not in out
