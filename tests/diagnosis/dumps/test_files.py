import io
import json
import random

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.diagnosis.dumps.dump import read_anchors

ROWS = [[-4.5, -2.0, 12.5, 10.0], [3.5, -2.0, 20.5, 10.0], [11.5, -2.0, 28.5, 10.0]]


def saved(write, *arrays, **named):
    buffer = io.BytesIO()
    write(buffer, *arrays, **named)
    return buffer.getvalue()


def text(pattern, head=""):
    return (head + "".join(pattern.format(*row, i=i) for i, row in enumerate(ROWS))).encode()


FILES = {
    "npy": saved(np.save, np.float32(ROWS)),
    "float16": saved(np.save, np.float16(ROWS)),
    "batch": saved(np.save, np.array([ROWS, ROWS])),
    "transposed": saved(np.save, np.array(ROWS).T[None]),
    "flat": saved(np.save, np.ravel(ROWS)),
    "caffe": saved(np.save, [[np.ravel(ROWS), [0.1, 0.1, 0.2, 0.2] * 3]]),
    "a number a line": text("{}\n{}\n{}\n{}\n"),
    "one line": text("{} {} {} {} "),
    "npz": saved(np.savez_compressed, boxes=ROWS, grids=[[1, 3]]),
    "only array": saved(np.savez, ROWS),
    "json": json.dumps([ROWS]).encode(),
    "utf-16 json": json.dumps({"anchors": ROWS}).encode("utf-16"),
    "csv": text("{},{},{},{}\n"),
    "spaces": text(" {}  {} {} {}\r\n"),
    "savetxt": saved(np.savetxt, ROWS),
    "pandas": text("{i},{},{},{},{}\n", ",0,1,2,3\n"),
    "variances": saved(np.save, [[*row, 0.1, 0.1, 0.2, 0.2] for row in ROWS]),
    "stacked variances": saved(np.save, [ROWS, [[0.1, 0.1, 0.2, 0.2]] * 3]),
    "numbered variances": text("{i},{},{},{},{},0.1,0.1,0.2,0.2\n"),
    "title with brackets": text("{},{},{},{}\n", "Anchors (640, 480)\n"),
    "c": text("{{{}f, {}f, {}f, {}f}}, // {i}\n", "/* 1, 2 */ const float P2[3][4] = {\n") + b"};",
    "flat c": text("{}, {}, {}, {},\n", "#include <v2.h>\nint s[] = {8, 16};\nfloat p[] = {")
    + b"};",
    "java": text("new float[]{{{}F, {}F, {}F, {}F}},", "class A { float[][] a = {") + b"}; }",
    "kotlin": text("Box(x = {}f, y = {}f, w = {}f, h = {}f),\n", "val a = listOf(\n") + b")",
    "swift": text("[Float({}), {}, {}, {}],\n", "let a: [[Float32]] = [\n") + b"]\nprint(1, 2)",
    "rust": text("[{}_f32, {}, {}, {}],", "const A: [[f32; 4]; 3] = [") + b"];",
    "json objects": json.dumps([dict(zip("xywh", row, strict=True)) for row in ROWS]).encode(),
    "printed array": str(np.array(ROWS)).encode(),
    "export without its header": text("{i},3,0,{i},0,{},{},{},{}\n"),
}


@pytest.fixture
def read(tmp_path):
    def run(data, box_format=None):
        (tmp_path / "anchors").write_bytes(data)
        return read_anchors(tmp_path / "anchors", box_format)

    return run


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_rows(read, kind):
    dump = read(FILES[kind])
    assert (dump.values.tolist(), dump.box_format) == (ROWS, None)


@pytest.mark.parametrize(
    ("header", "box_format"),
    [
        ("x1,y1,x2,y2", "xyxy"),
        ("left,top,width,height", "xywh"),
        ("x,y,w,h", None),
        ("CX,CY,W,H", "cxcywh"),
        ("ymin,xmin,ymax,xmax", "yxyx"),
        ("cy,cx,h,w", "cycxhw"),
    ],
)
def test_a_header_names_the_format(read, header, box_format):
    data = text("{i},{},{},{},{}\n", f"index,{header}\n")
    assert (read(data).values.tolist(), read(data).box_format) == (ROWS, box_format)
    assert read(data, "cxcywh").box_format == "cxcywh"


def test_a_line_for_each_of_the_four_numbers(read):
    assert read(saved(np.savetxt, np.transpose(ROWS * 4))).values.tolist() == ROWS * 4


def test_four_lines_of_centers_and_sizes_are_tensorflow_lites(read):
    centers = [[0.5, x / 10, 0.2, 0.3] for x in range(10)]
    assert read(saved(np.savetxt, np.transpose(centers))).box_format == "cycxhw"
    assert read(saved(np.savetxt, np.transpose(ROWS * 4))).box_format is None


@pytest.mark.parametrize(
    "data",
    [
        b"10,14, 23,27, 37,58, 81,82, 135,169, 344,319\n",
        b"10 14\n23 27\n37 58\n81 82\n135 169\n344 319\n",
        b"10,14,23,27,37,58\n81,82,135,169,344,319\n",
        b"int anchors[2][6] = {{10, 14, 23, 27, 37, 58}, {81, 82, 135, 169, 344, 319}};",
        saved(np.save, [[[10, 14], [23, 27], [37, 58]], [[81, 82], [135, 169], [344, 319]]]),
    ],
)
def test_a_few_pairs_that_form_no_grid_are_sizes(read, data):
    dump = read(data)
    assert (dump.box_format, dump.values[[0, 5]].tolist()) == ("wh", [[10, 14], [344, 319]])


@pytest.mark.parametrize("pattern", ["{{ x: {}, y: {} }},", "{}, {},", "[{}, {}],"])
def test_a_few_pairs_that_form_a_grid_are_centers(read, pattern):
    centers = [[x, y] for y in (0.25, 0.75) for x in (0.25, 0.75) for _ in range(2)]
    dump = read(f"const a = [{''.join(pattern.format(*xy) for xy in centers)}];".encode())
    assert dump.values.tolist() == centers
    assert dump.box_format != "wh"


def test_centers_are_found_by_name(read):
    dump = read(b"level,cy,cx\n3,4,12\n3,4,20\n")
    assert (dump.values.tolist(), dump.box_format) == ([[12, 4], [20, 4]], "xy")


def test_json_states_shape_format_and_unit(read):
    stated = {"shape": [8, 24], "box_format": "yxyx", "unit": "input", "anchors": ROWS}
    dump = read(json.dumps(stated).encode())
    assert (dump.shape, dump.box_format, dump.unit) == ((8, 24), "yxyx", "input")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no anchors"),
        (np.float32(ROWS).tobytes(), "not (NPY, NPZ or )?text"),
        (b"1,2,3,4\n1,2,x,4\n", "line 2"),
        (b"1,2,3,4,5,6\n" * 30, "6 values"),
        (b"a = [[1,2,3,4], [5,6,7,8]]; b = [[1,2,3,4], [5,6,7,8]];", "several arrays"),
        (b"[[1,2,3,4], [5,6,7,8], [1,2", "part of its array is missing"),
        (b"[[1 2 3 4]\n ...\n [5 6 7 8] [1 2 3 4] [1 2 3 4]]", "part of its array is missing"),
        (b"[{x: 1, y: 2}, {y: 2, x: 3}]", "different labels"),
        (b"float a[][2] = {{1/32, 1/32}, {3/32, 1/32}};", "not plain numbers"),
        (b"1,2,3,4,5,6,7,8\n" * 30, "8 values"),
        (b"[[1,2,3,4],[1,2]]", "must be an array of numbers"),
        (b'{"images": []}', "does not hold anchors"),
        (b"[" * 100_000, "no anchors"),
        (saved(np.save, np.zeros((5, 3))), r"\(5, 3\)"),
        (saved(np.save, [[0, 0, 1, 1], [0, np.nan, 1, 1]]), "anchor 1 holds nan"),
        (saved(np.save, np.array([{}], object)), "pickled"),
        (saved(np.savez, boxes=np.array([{}], object)), "pickled"),
        (saved(np.savez, a=ROWS, b=ROWS), "it has a, b"),
        (FILES["npz"][:-9], "not a whole NPZ"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_their_cause(read, data, words):
    with pytest.raises(InputError, match=words):
        read(data)


def test_damaged_files_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(200):
        data = bytearray(rng.choice(list(FILES.values())))
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        try:
            assert np.isfinite(read(bytes(data)).values).all()
        except InputError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize(
    "footer", ["Total,{},{},{},{}", ",{},{},{},{}", "8,{},{},{},{}", "Average:,1,2,3,4", "sum,,,,"]
)
def test_a_totals_row_is_not_an_anchor(tmp_path, footer):
    rows = [[8 * k - 2, -2, 8 * k + 10, 10] for k in range(8)]
    lines = ["index,x1,y1,x2,y2", *(",".join(map(str, [k, *row])) for k, row in enumerate(rows))]
    (tmp_path / "a.csv").write_text("\n".join([*lines, footer.format(*np.sum(rows, 0))]))
    assert read_anchors(tmp_path / "a.csv").values.tolist() == rows


def test_a_last_size_that_is_the_sum_of_a_few_is_kept(tmp_path):
    (tmp_path / "a.txt").write_text("20,20\n10,10\n30,30\n")
    assert len(read_anchors(tmp_path / "a.txt").values) == 3


def test_a_line_copied_from_a_darknet_cfg_is_a_table_of_sizes(tmp_path):
    (tmp_path / "a.txt").write_text("anchors = 10,14,  23,27,  37,58\n")
    assert read_anchors(tmp_path / "a.txt").values.tolist() == [[10, 14], [23, 27], [37, 58]]
