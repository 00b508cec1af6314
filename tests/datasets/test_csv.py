import numpy as np
import pytest
from PIL import Image

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
ROW = "a.jpg,200,100,café,10,20,40,60\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW,
        (HEADER + ROW).encode("cp1252"),
        (HEADER + ROW).replace(",", "\t").encode("utf-16"),
        ("My boxes\n\n" + HEADER.upper() + ROW + "Checked\n").replace(",", ";").encode("utf-8-sig"),
        ROW,
        "a.jpg,10,20,40,60,café,200,100",
        "café,10,20,30,40,a.jpg,200,100",
        'image,xyxy,class\na.jpg,"(10, 20, 40, 60)",café',
        "image;class;cxcywh\na.jpg;café;[25, 40, 30, 40]",
        "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n10,20,40,60,café,a.jpg",
        "a.jpg,10,20,40,60,café",
        "café a.jpg 10 20 40 60",
        "TRAIN,a.jpg,café,0.05,0.2,,,0.2,0.6,,",
        ",photo,kind,x1,x2,y1,y2\n0,a.jpg,café,10,40,20,60",
        "image,label,x,y,width,height\na.jpg,café,10,20,30,40",
        "image,label,x_center,y_center,w,h\na.jpg,café,0.125,0.4,0.15,0.4",
        "image,label,xmin,ymin,xmax,ymax,width,height\na.jpg,café,10,20,40,60,30,40",
        'ImageID,LabelName,XMin,XMax,YMin,YMax\na.jpg,café,"0,05","0,2","0,2","0,6"',
    ],
)
def test_each_layout_gives_the_same_box(read, text):
    dataset = read(text, image_shape=(100, 200))
    assert (dataset.format, dataset.names, dataset.classes) == ("csv", ["a.jpg"], ["café"])
    assert dataset.shapes.tolist() == [[100, 200]]
    assert dataset.boxes.tolist() == [pytest.approx([10, 20, 40, 60])]


def test_sizes_in_the_table_outrank_the_option(read):
    dataset = read(HEADER + ROW + "b.jpg,,,x,1,2,3,4", image_shape=50)
    assert dataset.shapes.tolist() == [[100, 200], [50, 50]]


def test_a_row_without_a_box_is_an_empty_image(read):
    dataset = read("a.jpg,,,,,\nb.jpg,1,2,3,4,cat\nc.jpg,0,0,0,0,cat")
    assert (dataset.names, dataset.image.tolist()) == (["a.jpg", "b.jpg", "c.jpg"], [1])
    assert dataset.skipped == {"degenerate": 1}


def test_a_bbox_that_cannot_be_corners_is_a_corner_and_a_size(read):
    dataset = read('image_id,width,height,bbox,source\na,90,80,"[50.0, 2, 30, 40]",x\nb,9,8,[],y')
    assert (dataset.names, dataset.classes) == (["a", "b"], ["object"])
    assert dataset.boxes.tolist() == [[50, 2, 80, 42]]
    assert dataset.shapes.tolist() == [[80, 90], [8, 9]]


def test_points_with_boxes_of_one_size_are_not_taken_for_image_sizes(read):
    rows = "a,1,2,32,32\na,5,6,32,32\na,90,6,32,32"
    assert len(read(f"patientId,x,y,width,height\n{rows}").boxes) == 3


def test_a_total_under_bare_ids_is_no_image(read):
    assert read("image_id,x1,y1,x2,y2\na,1,2,3,4\nTotal,1,2,3,4").names == ["a"]


@pytest.mark.parametrize(
    ("columns", "rows", "names"),
    [
        ("clip,frame", "a,1 a,2 b,1", ["a/1", "a/2", "b/1"]),
        ("video_path,frame_idx", "a.mp4,1 b.mp4,1", ["a.mp4/1", "b.mp4/1"]),
        ("seq_name,camera,frame", "a,x,1 a,y,1 b,x,1", ["x/a/1", "y/a/1", "x/b/1"]),
        ("directory,filename", "a,1.jpg b,1.jpg", ["a/1.jpg", "b/1.jpg"]),
        ("partition,filename", "train,1.jpg val,1.jpg", ["train/1.jpg", "val/1.jpg"]),
        ("filename,time", "a.mp4,1 a.mp4,2", ["a.mp4/1", "a.mp4/2"]),
        ("filename,timestamp", "a.jpg,1 a.jpg,2", ["a.jpg"]),
    ],
)
def test_what_tells_images_apart(read, columns, rows, names):
    body = "".join(f"{row},10,20,30,40\n" for row in rows.split())
    assert read(f"{columns},x1,y1,x2,y2\n{body}").names == names


def test_flags_are_counted(read):
    rows = "a,1,2,3,4,1,\na,1,2,3,4,0,TRUE\na,1,2,3,4,-1,no"
    assert read(f"image,x1,y1,x2,y2,IsGroupOf,ignore\n{rows}").skipped == {"crowd": 1, "ignored": 1}


def test_frames_of_two_videos_are_two_images(read):
    assert read("video,frame,x1,y1,x2,y2\nv,0,1,2,3,4\nw,0,1,2,3,4").names == ["v/0", "w/0"]


@pytest.mark.parametrize("row", ["a.jpg,50,10,20,40,60", "a.jpg,10,20,40,60,30"])
def test_a_numbered_class_is_on_the_side_that_leaves_a_box(read, row):
    assert read(row).boxes[0].tolist() == [10, 20, 40, 60]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROW + "b.jpg,200,100,x,10,,40,60", "line 3: ymin is empty"),
        (HEADER + ROW + ",200,100,x,10,20,40,60\n" + ROW, "line 3: it names no image"),
        (HEADER + ROW + ROW.replace("200", "300"), "line 3: a.jpg has another width"),
        (HEADER + ROW + "Sum,200,100,,10,20,40,60", "line 3: 'Sum' is not an image"),
        ("a.jpg,100,100,20,30,cat\n" * 5, "line 1: 5 of 5 boxes are inverted"),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax\na,b,90,40,95,70", "pixels in place of fractions"),
        ("a.jpg,1,2,30,40,50", "before or after"),
        ("image,x,y,w,h\na,0.5,0.5,0.1,0.1", "center or its corner"),
        ('image_id,bbox\na,"[1, 2, 3, 4]"', "Name that column xyxy"),
        ('image_id,bbox\na,"[0.5, 0.5, 0.1, 0.1]"', "Name that column xyxy"),
        ('image_id,xywh\na,"[1, 2, 3]"', "line 2: .* not a list of 4"),
        ("image,left,top\na,1,2", "four columns of a box"),
        ("image,width,height,x,y,dx,dy\na,90,80,1,2,3,4\na,90,80,5,6,7,8", "to be the image's"),
        ("x1,y1,x2,y2\n1,2,3,4", "which image"),
        ("cat 10 20 40 60", "lacks a header"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_size_with_a_thousands_mark_is_not_one_pixel(read):
    with pytest.raises(InputError, match="thousands"):
        read('image_id,width,height,xywh\na,1.024,1.024,"[834.0, 222.5, 56.0, 36.0]"\n')


@pytest.mark.parametrize(
    ("column", "cells", "names"),
    [
        ("frame", "01", ["a.mp4/0", "a.mp4/1"]),
        ("Frame ID", "01", ["a.mp4/0", "a.mp4/1"]),
        ("split", ["train", "val"], ["train/a.mp4", "val/a.mp4"]),
        ("camera", "lr", ["l/a.mp4", "r/a.mp4"]),
        ("split", ["val", "val"], ["a.mp4"]),
    ],
)
def test_frame_split_and_camera_are_part_of_an_images_identity(read, column, cells, names):
    rows = "".join(f"a.mp4,{cell},1,2,3,4\n" for cell in cells)
    assert read(f"filename,{column},x1,y1,x2,y2\n{rows}").names == names


@pytest.mark.parametrize("text", ["0,1,2,3,4,5\n{}", ",0,1,2,3,4,5\n0,{}"])
def test_the_numbers_that_pandas_writes_as_a_header_are_not_a_row(read, text):
    assert read(text.format("a.jpg,10,20,40,60,cat")).boxes.tolist() == [[10, 20, 40, 60]]


@pytest.mark.parametrize(
    "box",
    [
        {"bbox": [[50, 2, 30, 40], None]},
        {"xywh": [np.array([50, 2, 30, 40]), np.nan]},
        {
            "x_min": [50, None],
            "y_min": [2, None],
            "x_max": np.array([80, np.nan]),
            "y_max": [42, None],
        },
    ],
)
def test_a_data_frame_is_read_as_its_csv_file_is(box):
    columns = {"image_id": [7, 8], "Label": ['a, "b"', None], "width": [90, 9], "height": [80, 8]}
    dataset = read_dataset(columns | box)
    assert (dataset.format, dataset.names, dataset.classes) == ("frame", ["7", "8"], ['a, "b"'])
    assert (dataset.boxes.tolist(), dataset.shapes.tolist()) == (
        [[50, 2, 80, 42]],
        [[80, 90], [8, 9]],
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.frameworks
def test_the_libraries_own_frames_are_read(library):
    columns = {
        "image": ["a", "b"],
        "split": ["val", "train"],
        "xyxy": [[0.1, 2.0, 30.0, 1 / 3 + 4]] * 2,
    }
    dataset = read_dataset(pytest.importorskip(library).DataFrame(columns), split="val")
    assert (dataset.names, dataset.boxes.tolist()) == (["a"], [[0.1, 2, 30, 1 / 3 + 4]])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            {"image": "ab", "x1": [1, "x"], "y1": [1, 1], "x2": [5, 5], "y2": [5, 5]},
            "row 1: x1 is 'x'",
        ),
        ({"image": ["a"], "xyxy": []}, "one value per row"),
        ({"image": 3}, "one value per row"),
        ([[1, 2, 3, 4]], "from_arrays"),
    ],
)
def test_a_wrong_data_frame_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        read_dataset(frame)


@pytest.mark.frameworks
def test_lazy_frames_and_arrow_tables_are_read():
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    columns = {"image": [b"\xff"], "file": ["a.jpg"], "class": ["x"], "xyxy": [[1, 2, 30, 40]]}
    for frame in polars.LazyFrame(columns), arrow.table(columns), arrow.record_batch(columns):
        dataset = read_dataset(frame)
        assert (dataset.names, dataset.boxes.tolist()) == (["a.jpg"], [[1, 2, 30, 40]])


class Untouchable:
    def __str__(self):
        raise AssertionError


@pytest.mark.parametrize(
    "unused",
    [
        {"image": [np.zeros((4, 32, 3)), Untouchable()]},
        {"image": [Image.new("L", (9, 9)), Untouchable()]},
        {"image": ["A" * 5000, Untouchable()]},
        {"embedding": [1.5, Untouchable()]},
    ],
)
def test_unused_columns_of_a_frame_are_not_touched(unused):
    columns = {"image_id": [7, 8], "class": ["x", "y"], "xyxy": [[1, 2, 30, 40]] * 2}
    assert read_dataset(columns | unused).names == ["7", "8"]


@pytest.mark.parametrize("start", ["\n" * 50, ",,,,,\r\n" * 50, "e.jpg,,,,,\n" * 50])
def test_a_split_may_start_with_many_rows_without_boxes(tree, start):
    files = {"train/t.csv": "a.jpg,1,2,3,4,x", "val/t.csv": start + "b.jpg,1,2,3,4,x\n" * 3}
    assert len(read_dataset(tree(files)).boxes) == 4


def test_the_tables_of_other_splits_are_not_parsed(tree):
    folder = tree({"train.csv": HEADER + ROW * 30 + 'a.jpg,"', "val.csv": HEADER + ROW})
    assert len(read_dataset(folder, split="val").boxes) == 1


def test_both_ways_to_store_an_accent_are_one_class_and_one_image(read):
    dataset = read("\xe9.jpg,1,2,3,4,caf\xe9\ne\u0301.jpg,1,2,3,4,cafe\u0301")
    assert (dataset.names, dataset.classes) == (["\xe9.jpg"], ["caf\xe9"])


def test_columns_may_be_dicts_of_rows_and_others_may_hold_anything():
    columns = {
        "image": {7: "a.jpg", 9: "b.jpg"},
        "class": [3.0, "None"],
        "xyxy": [(1, 2, 30, 40), (5, 6, 70, 80.5)],
        "segmentation": [[[1, 2], [3]], None],
    }
    dataset = read_dataset(columns)
    assert (dataset.names, dataset.classes) == (["a.jpg", "b.jpg"], ["3", "None"])
    assert dataset.boxes.tolist() == [[1, 2, 30, 40], [5, 6, 70, 80.5]]
