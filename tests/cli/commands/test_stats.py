from pathlib import Path

import pytest

TABLE = "image,class,x1,y1,x2,y2\na.jpg,cat,0,0,20,5\na.jpg,cat,5,5,5,9\nb.jpg,dog,0,0,40,40\n"


def test_json_has_the_counts_and_notes_go_to_standard_error(cli):
    run = cli("stats", "-", "--json", stdin=TABLE.encode())
    assert [run.json[key] for key in ("format", "images", "boxes", "kept")] == ["csv", 2, 3, 2]
    assert (run.json["skipped"]["degenerate"], run.json["size"]["median"]) == (1, 25)
    assert run.err == "note: skipped 1 box: 1 degenerate.\n"


def test_a_pipe_gets_a_figure_on_each_row(cli):
    rows = cli("stats", "-", "--image-shape", "30x60", stdin=TABLE.encode()).rows
    figures = {(row["group"], row["name"]): row["value"] for row in rows}
    assert figures["dataset", "over_edge"] == figures["class", "dog"] == "1"
    assert figures["image_width", "max"] == "60"


def test_a_terminal_gets_one_screen_however_many_classes(cli):
    Path("a.txt").write_text("".join(f"{i} 0.5 0.5 0.25 0.5\n" for i in range(50)))
    lines = cli("stats", "a.txt", terminal=True).out.splitlines()
    assert lines[0] == "yolo: 1 image, 50 boxes, 50 classes"
    assert "In fractions of the image" in lines
    assert lines[-1].startswith("40 more")
    assert max(map(len, lines)) <= 80


def test_class_names_stay_text(cli):
    rows = "".join(f"a.jpg,1,2,3,4,{name}\n" for name in ("[/bold]", "=1+1", "\x1b[2J", "猫"))
    screen = cli("stats", "-", stdin=rows.encode(), terminal=True).out
    assert all(name in screen for name in ("[/bold]", "\\x1b[2J", "猫"))
    assert "'=1+1" in [row["name"] for row in cli("stats", "-", stdin=rows.encode()).rows]


@pytest.mark.parametrize("mode", [["--json"], []])
def test_a_table_without_rows_is_an_empty_dataset(cli, mode):
    run = cli("stats", "-", *mode, stdin=b"image,x1,y1,x2,y2\n", terminal=True)
    assert (run.code, "csv" in run.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "missing.json: cannot read it"),
        (["-"], "error: -, line 5: y2 is 'x'"),
        (["-", "--dataset-format", "coco"], "not valid JSON"),
        (["-", "--image-shape", "big"], "--image-shape"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, arguments, message):
    run = cli("stats", *arguments, stdin=f"{TABLE}c.jpg,dog,1,2,3,x".encode())
    assert (run.code, run.out) == (2, "")
    assert message in run.err
