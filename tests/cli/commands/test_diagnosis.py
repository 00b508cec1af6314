from pathlib import Path

import numpy as np
import pytest


def test_identify_gives_a_pipe_one_table(cli):
    run = cli("identify", "1x2034x4", "1x2034x91")
    assert run.code == 0
    assert run.rows[0]["command"] == "anchorcli export -p tf-ssd-mobilenet --shape 320x320"


def test_identify_says_that_candidates_tie(cli):
    run = cli("identify", 16800, terminal=True)
    assert "2 candidates tie" in run.err
    assert "grids of 80, 40, 20" in run.out


@pytest.mark.parametrize(("count", "words"), [(12347, "no detector"), (31986, "coincidences")])
def test_identify_exits_1_without_a_firm_match(cli, count, words):
    run = cli("identify", count, "--json")
    assert run.code == 1
    assert all(candidate["weak"] for candidate in run.json["candidates"])
    assert words in run.err


@pytest.mark.parametrize(
    ("preset", "options"),
    [
        ("ssd300", "--native -o a.npy"),
        ("tf-ssd-mobilenet", "--native -o a.json"),
        ("mediapipe-palm", "--native -o a.csv"),
        ("yolov8", "--native -o a.csv"),
        ("tf-ssd-fpnlite", "--native --name face -o a.h"),
        ("ultraface", "--box-format cxcywh --normalize --to csv --bare -o a.txt"),
    ],
)
def test_an_export_is_recovered_and_compared(cli, preset, options):
    cli("export", "-p", preset, *options.split())
    file, shape = (
        options.split()[-1],
        "{}x{}".format(*cli("grid", "-p", preset, "--json").json["shape"]),
    )
    recovered = cli("recover", file, "--shape", shape, "-o", "found.toml", "--json")
    assert preset in recovered.json["same_as"]
    assert cli("diff", preset, "found.toml", "--json").json["verdict"] == "identical"
    compared = cli("diff", file, preset)
    assert (compared.code, compared.rows[0]["verdict"]) == (0, "equivalent")


@pytest.mark.parametrize("first", ["ultraface", "x.npy"])
def test_the_note_on_y_first_gives_options_that_settle_it(cli, first):
    cli("export", "-p", "ultraface", "-o", "x.npy")
    cli("export", "-p", "ultraface", "--box-format", "cycxhw", "-o", "y.npy")
    run = cli("diff", first, "y.npy")
    settled = cli("diff", first, "y.npy", *run.err.split("pass")[1].strip(".\n").split())
    assert (run.code, settled.code, settled.rows[0]["verdict"]) == (1, 0, "equivalent")


def test_standard_input_and_output(cli):
    csv = cli("export", "-p", "yolov4-tiny").out.encode()
    assert [row["stride"] for row in cli("recover", "-", stdin=csv).rows] == ["32", "16"]
    assert cli("recover", "-", "-o", "-", stdin=csv).out.startswith("version = 1")
    assert cli("diff", "yolov4-tiny", "-", stdin=csv).rows[0]["verdict"] == "identical"


def test_recover_writes_nothing_for_numbers_that_are_no_lattice(cli):
    np.save("noise.npy", np.random.default_rng(0).random((500, 4)))
    run = cli("recover", "noise.npy", "-o", "found.toml")
    assert (run.code, run.out) == (2, "")
    assert "noise.npy: these numbers do not repeat" in run.err
    assert not Path("found.toml").exists()


def test_recover_gives_no_number_that_rests_on_a_guessed_shape(cli):
    np.save(
        "a.npy",
        [[x / 8, y / 8, w, 0.3] for y in (1, 3, 5, 7) for x in (1, 3, 5, 7) for w in (0.2, 0.4)],
    )
    found = cli("recover", "a.npy", "--json").json
    (level,) = found["levels"]
    assert (found["shape"], level["stride"], level["wh"], found["grids"]) == (
        None,
        None,
        None,
        [[4, 4]],
    )
    assert np.allclose(level["fractions"], [[0.2, 0.3], [0.4, 0.3]])
    run = cli("recover", "a.npy", "-o", "found.toml")
    assert (run.code, "--shape" in run.err, Path("found.toml").exists()) == (2, True, False)


def test_recover_never_replaces_its_input(cli):
    cli("export", "-p", "ssd300", "-o", "a.npy")
    assert cli("recover", "a.npy", "-o", "a.npy").code == 2
    assert np.load("a.npy").shape == (8732, 4)


def test_diff_exits_1_and_overrides_edit_the_second_side(cli):
    run = cli("diff", "retinaface", "retinaface", "--offset", 0, terminal=True)
    assert run.code == 1
    assert "A has 0.5 and B 0 cells" in run.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("identify 2034 --offset 0", "needs a detector"),
        ("export --name face", "C header"),
        ("export --name 2face --to h", "starts with a letter"),
        ("diff - -", "standard input"),
        ("diff a.npy b.npy --offset 0", "needs a detector"),
        ("diff ssd ssd300 --box-format xywh", "describes a file"),
        ("diff ssd missing.npy", "cannot read it"),
        ("diff ssd300 ssd512 --shape 300", "takes only 512x512"),
    ],
)
def test_bad_usage_exits_2(cli, arguments, words):
    run = cli(*arguments.split())
    assert run.code == 2
    assert words in run.err


def test_diff_reads_an_array_in_a_python_file(cli):
    cells = [[(x + 0.5) / 48, (y + 0.5) / 48, 1, 1] for y in range(48) for x in range(48)]
    Path("a.py").write_text(f"ANCHORS = np.array({cells})")
    assert cli("diff", "mediapipe-face-full", "a.py").rows[0]["verdict"] == "equivalent"
