import numpy as np
import pytest

from anchorcli import InputError, load

SMALL, MEDIUM, LARGE = ((8, 9), (12, 20)), ((30, 40), (50, 35)), ((90, 120), (200, 150))
TABLE = (SMALL, MEDIUM, LARGE)
FLAT = "8,9, 12,20, 30,40, 50,35, 90,120, 200,150"


@pytest.mark.parametrize(
    "value",
    [
        FLAT,
        f"anchors = {FLAT}\n",
        f"{FLAT}\n0.7312\n",
        f"[{FLAT}]",
        "200,150 8,9 50,35 12,20 90,120 30,40",
        "8x9 12x20 30x40 50x35 90x120 200x150",
        '"width" "height"\n8 9\n12 20\n30 40\n50 35\n90 120\n200 150\n',
        "Run 2, k-means\n\nheight;width\n9;8\n20,0;12\n40;30\n35;50\n120;90\n150;200\n",
        ",anchor_w,anchor_h\n0,8,9\n1,12,20\n2,30,40\n3,50,35\n4,90,120\n5,200,150\n",
        "8;9\n12;20\n30;40\n50;35\n90;120\n200;150\n",
        "[(8, 9), (12, 20), (30, 40), (50, 35), (90, 120), (200, 150)]",
        "[[8,9, 12,20], [30,40, 50,35], [90,120, 200,150]]",
        "anchors:\n - [8,9, 12,20] # P3/8; small\n - [30,40, 50,35]\n - [90,120, 200,150] # P5/32",
        repr(np.array(TABLE, np.float32)),
        str(np.array(TABLE, float)),
        "tensor([[[8., 9.], [12., 20.]], [[30., 40.], [50., 35.]],\n [[90., 120.], [200., 150.]]],"
        " device='cuda:0', dtype=torch.float16)",
        [[8, 9, 12, 20], [30, 40, 50, 35], [90, 120, 200, 150]],
        np.array(TABLE),
        np.array(TABLE).reshape(-1, 2),
        np.array(TABLE).reshape(3, 1, 2, 1, 1, 2),
        np.array(TABLE).ravel(),
    ],
)
def test_anchors_are_read_as_people_have_them(value, tmp_path):
    assert load("yolov5", anchors=value).recipe.wh == TABLE
    if isinstance(value, str):
        path = tmp_path / "my anchors.txt"
        path.write_text(value.replace("\n", "\r\n"), "utf-8-sig")
        assert load("yolov5", anchors=path) == load("yolov5", anchors=str(path))
        assert load("yolov5", anchors=path).recipe.wh == TABLE


def test_a_flat_list_follows_the_strides_whatever_their_order():
    assert load("yolov3", anchors=FLAT).recipe.wh == (LARGE, MEDIUM, SMALL)
    two_levels = load("yolov3", anchors=FLAT, strides=[16, 32]).recipe.wh
    assert two_levels == ((*SMALL, MEDIUM[0]), (MEDIUM[1], *LARGE))


def test_a_list_sorted_by_width_keeps_the_order_that_darknets_masks_take():
    table = load("yolov4-tiny", anchors="10,90 20,20 60,10 70,200").recipe.wh
    assert table == (((60, 10), (70, 200)), ((10, 90), (20, 20)))


def test_the_levels_that_base_anchors_prints_are_read_back(cli):
    uneven = ["-p", "yolov5", "--anchors", "8,9; 30,40 12,20 50,35; 90,120 200,150"]
    printed = cli("base-anchors", *uneven).out
    assert cli("base-anchors", *uneven[:3], "-", stdin=printed.encode()).out == printed


def test_a_single_level_keeps_its_order():
    assert load("yolov2", anchors="5,6, 1,2, 3,4").recipe.wh == (((5, 6), (1, 2), (3, 4)),)


def test_the_stock_list_keeps_the_stock_masks():
    stock = "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"
    assert load("yolov4-tiny", anchors=stock) == load("yolov4-tiny")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("10,13 16,30 33,23 30,61", "4 anchors cannot be shared evenly among 3 levels"),
        ("10,13 16", "3 numbers, which do not pair up"),
        ("", "0 numbers"),
        ("w,h\n13,10\n30,16\n23,x", "line 4: h is 'x', not a number"),
        ("10,13 16,30; 30,61 62,45; 59,119; 90,200", "4 groups, but grid.strides has 3 levels"),
        ("missing.txt", "missing.txt: cannot read it"),
        ("[" * 5000, "not a number"),
        ([[1, None]], "'None' is not a number"),
    ],
)
def test_what_is_no_list_of_anchors_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        load("yolov5", anchors=value)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.json", "a.h", "a.kt"])
def test_every_table_of_sizes_that_is_read_as_anchors_is_taken(tmp_path, name):
    table = np.float32(TABLE) + np.float32(0.1)
    np.save(tmp_path / "a.npy", table)
    np.savez(tmp_path / "a.npz", anchors=table.reshape(-1, 2), strides=[8, 16, 32])
    flat = ", ".join(f"{number:.1f}" for number in table.flat)
    (tmp_path / "a.json").write_text(f'{{"anchors": [{flat}]}}')
    (tmp_path / "a.h").write_text(f"static const float anchors[12] = {{{flat}}};\n")
    (tmp_path / "a.kt").write_text(f"val anchors = doubleArrayOf({flat})\n")
    found = load("yolov5", anchors=tmp_path / name).recipe.wh
    np.testing.assert_allclose(found, np.add(TABLE, 0.1), rtol=1e-12)


def test_a_table_of_sizes_keeps_the_unit_that_it_states(tmp_path):
    file = tmp_path / "a.json"
    file.write_text('{"anchors": [[1, 2], [3, 4], [5, 6]], "box_format": "wh", "unit": "step"}')
    with pytest.raises(InputError, match=r"anchors\.unit"):
        load("yolov5", anchors=file)
    levels = load("yolov5", {"anchors.unit": "step"}, anchors=file).lattice().levels
    assert [level.wh for level in levels] == [((8, 16),), ((48, 64),), ((160, 192),)]


def test_whole_anchors_are_not_a_table_of_sizes(tmp_path):
    np.save(tmp_path / "a.npy", load("ssd300").anchors().boxes)
    with pytest.raises(InputError, match="recover"):
        load("yolov5", anchors=tmp_path / "a.npy")
