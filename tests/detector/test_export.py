import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from anchorcli.base.boxes import from_xyxy
from anchorcli.detector.export import export
from anchorcli.detector.export_lines import Buffers, Field, decimals, join_lines
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load


@pytest.fixture
def written(tmp_path):
    def write(lattice, kind, **options):
        export(lattice, tmp_path / f"anchors.{kind}", **options)
        return (tmp_path / f"anchors.{kind}").read_bytes()

    return write


def npy(data):
    return np.load(io.BytesIO(data))


def csv(data, header=1):
    return np.loadtxt(io.BytesIO(data), delimiter=",", skiprows=header)


@pytest.mark.parametrize("name", preset_names())
def test_every_format_holds_the_same_float32_values(written, name):
    detector = load(name)
    anchors = detector.anchors(None if detector.input.fixed else (384, 512))
    assert np.array_equal(npy(written(anchors, "npy")), anchors.boxes)
    assert np.array_equal(np.float32(csv(written(anchors, "csv"))[:, 5:]), anchors.boxes)
    native = npy(written(anchors, "npy", native=True))
    assert np.array_equal(
        np.float32(json.loads(written(anchors, "json", native=True))["anchors"]), native
    )


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh", "yxyx", "cycxhw"])
@pytest.mark.parametrize("name", ["ssd", "yolov5"])
def test_format_clipping_and_normalizing_equal_doing_them_on_the_array(written, name, box_format):
    anchors, options = load(name).anchors((288, 352)), {"clip": True, "normalize": True}
    expected = from_xyxy(np.clip(anchors.boxes / [352, 288, 352, 288], 0, 1), box_format)
    table = csv(written(anchors, "csv", box_format=box_format, **options))
    bare = csv(written(anchors, "csv", box_format=box_format, bare=True, **options), header=0)
    np.testing.assert_allclose(bare, expected, atol=1e-6)
    assert np.array_equal(table[:, 5:], bare)


def test_rows_carry_their_place_in_the_whole_set(written):
    table = csv(written(load("yolov5").lattice((64, 96)), "csv", levels=[5]))
    places = [[5, row, column, base] for base, row, column in np.ndindex(3, 2, 3)]
    assert table[:, 1:5].tolist() == places
    assert table[:, 0].tolist() == list(range(360, 378))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("yolov3", "level,base,w,h\n5,0,116,90\n5,1,156,198\n"),
        ("yolov8", "index,level,row,column,base,cx,cy\n0,3,0,0,0,0.5,0.5\n1,3,0,1,0,1.5,0.5\n"),
        (
            "mediapipe-face-short",
            "index,level,row,column,base,cx,cy,w,h\n0,3,0,0,0,0.03125,0.03125,1,1\n",
        ),
    ],
)
def test_native_is_what_the_framework_holds(written, name, text):
    assert written(load(name).lattice(), "csv", native=True).decode().startswith(text)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_c_header_compiles_and_holds_the_npys_values(written, tmp_path):
    lattice = load("ssd300").lattice()
    written(lattice, "h", native=True)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "anchors.h"\n'
        "int main(void) { return fwrite(ANCHORS, 16, ANCHOR_COUNT, stdout) != 8732; }\n"
    )
    for arguments in (["-c", "-x", "c", "anchors.h"], ["main.c", "-o", "main"]):
        subprocess.run(["gcc", "-Wall", "-Wextra", "-Werror", *arguments], cwd=tmp_path, check=True)
    values = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert values == npy(written(lattice, "npy", native=True)).tobytes()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(
    ("names", "status"), [(("face", "palm"), 0), ((None, None), 1), (("face", "face"), 1)]
)
def test_two_headers_in_one_file_both_count_or_do_not_compile(tmp_path, names, status):
    for k, preset in enumerate(["mediapipe-face-short", "mediapipe-palm"]):
        export(load(preset).lattice(), tmp_path / f"{k}.h", name=names[k])
    source = '#include "0.h"\n#include "0.h"\n#include "1.h"\n'
    if not status:
        source += '_Static_assert(sizeof FACE == 896 * 16 && PALM_COUNT == 2016, "");\n'
    (tmp_path / "main.c").write_text(source)
    run = subprocess.run(["gcc", "-fsyntax-only", "main.c"], cwd=tmp_path, capture_output=True)
    assert run.returncode == status


@given(arrays(np.float32, 20, elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_decimals_read_back_as_the_same_float32(values):
    assert np.array_equal(np.float32([float(word) for word in decimals(values)]), values)


def test_decimals_are_short():
    words = decimals(np.float32([0.1, -16, -0.0, 22.627417]))
    assert words.tolist() == [b"0.1", b"-16", b"0", b"22.627417"]


@given(
    st.lists(st.booleans(), max_size=6),
    st.sampled_from([0, 7, 95, 990, 99_990, 99_999_990, 4_000_000_000_000]),
    st.data(),
)
def test_lines_equal_joining_the_words_one_by_one(by_row, start, data):
    rows, columns, bases = 3, 4, 2
    word = st.text("0123456789,", min_size=1, max_size=24).map(str.encode)
    fields = [
        Field(data.draw(arrays("S24", (rows if y else columns, bases), elements=word)), y)
        for y in [True, *by_row]
    ]
    expected = b"".join(
        b"%d" % (start + k) + b"".join(f.words[row if f.by_row else column, base] for f in fields)
        for k, (row, column, base) in enumerate(np.ndindex(rows, columns, bases))
    )
    blocks = join_lines(fields, (rows, columns, bases), start, Buffers())
    assert b"".join(map(bytes, blocks)) == expected
