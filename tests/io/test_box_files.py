import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.io.box_files import read_boxes, read_labeled_boxes


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "boxes.csv").write_text(text)
        return tmp_path / "boxes.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "10,20,40,80",
        "x1,y1,x2,y2\n10,20,40,80",
        "x0,y0,x1,y1\n10,20,40,80",
        ",class,xmin,xmax,ymin,ymax\n0,cat,10,40,20,80",
        "Left;Top;Width;Height\n10;20;30;60",
        "cx cy w h\n25 50 30 60",
        "bbox_x,bbox_y,bbox_width,bbox_height\n10,20,30,60",
    ],
)
def test_a_header_says_where_the_box_is(written, text):
    assert read_boxes(written(text)).tolist() == [[10, 20, 40, 80]]


def test_an_npy_file_is_known_by_its_content(tmp_path):
    with open(tmp_path / "boxes", "wb") as file:
        np.save(file, np.array([[1, 2, 3, 4]], np.int16))
    assert read_boxes(tmp_path / "boxes").tolist() == [[1, 2, 3, 4]]


def test_an_npy_file_of_other_dimensions_is_named(tmp_path):
    np.save(tmp_path / "b.npy", np.ones((2, 5)))
    with pytest.raises(InputError, match=r"b\.npy.*\(2, 5\)"):
        read_boxes(tmp_path / "b.npy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n5,6,5,8", "line 2: 5,6,5,8 is not a box"),
        ("\n", "empty"),
        ("1,2,3,4,5", "5 values, not 4"),
        ("a,b,c,d\n1,2,3,4", "does not name"),
    ],
)
def test_what_is_not_boxes_is_refused(written, text, message):
    with pytest.raises(InputError, match=message):
        read_boxes(written(text))


@pytest.mark.parametrize("text", ["2,7,1,2,3,4", "x1,y1,x2,y2,Class,Image\n1,2,3,4,7,2"])
def test_labeled_boxes(written, text):
    assert [c.tolist() for c in read_labeled_boxes(written(text))] == [[2], [7], [[1, 2, 3, 4]]]


def test_a_header_alone_holds_no_boxes(written):
    assert read_labeled_boxes(written("image,class,x1,y1,x2,y2\n")).boxes.shape == (0, 4)


@pytest.mark.parametrize(("start", "message"), [("0,0", "class is 0"), ("0.5,1", "image is 0.5")])
def test_images_count_from_zero_and_classes_from_one(written, start, message):
    with pytest.raises(InputError, match=message):
        read_labeled_boxes(written(f"{start},1,2,3,4"))


def test_boxes_of_several_images_are_not_taken_for_one(written):
    with pytest.raises(InputError, match="2 images"):
        read_boxes(written("image,x1,y1,x2,y2\na.jpg,1,2,3,4\nb.jpg,1,2,3,4"))


@pytest.mark.parametrize("text", ["0,1,2,3\n10,20,40,80", ";0;1;2;3\n0;10;20;40;80"])
def test_the_numbers_that_pandas_writes_as_a_header_are_not_a_box(written, text):
    assert read_boxes(written(text)).tolist() == [[10, 20, 40, 80]]


def test_the_frames_of_one_video_are_not_taken_for_one_image(written):
    with pytest.raises(InputError, match="2 images"):
        read_boxes(written("file,frame,x1,y1,x2,y2\nv.mp4,0,1,2,3,4\nv.mp4,1,1,2,3,4"))


@pytest.mark.parametrize(
    "text",
    ["column_0,column_1,column_2,column_3\n5,6,70,80", '"","V1","V2","V3","V4"\n"1",5,6,70,80'],
)
def test_the_column_numbers_of_polars_and_r_are_no_names(tmp_path, text):
    (tmp_path / "boxes.csv").write_text(text)
    assert read_boxes(tmp_path / "boxes.csv").tolist() == [[5, 6, 70, 80]]
