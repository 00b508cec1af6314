import numpy as np
import pytest
from PIL import ExifTags, Image

from anchorcli import coverage, load
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.datasets.image_files import one_image
from anchorcli.datasets.image_headers import read_shape
from anchorcli.datasets.reading import read_dataset

ROW = "0 0.5 0.5 0.5 0.5"


@pytest.mark.parametrize(
    ("label", "picture"),
    [
        ("a.b.txt", "a.b.JPG"),
        ("labels/val/a.txt", "images/val/a.png"),
        ("val/labels/a.txt", "val/images/a.jpg"),
        ("labels/a.txt", "data/a.jpg"),
        ("val_labels/a.txt", "val_images/a.jpg"),
    ],
)
def test_pictures_are_found_in_the_usual_places_and_named_by_their_paths(tree, label, picture):
    folder = tree({label: ROW, picture: (40, 80)})
    assert read_dataset(folder).names == [picture]
    beside = (folder / label).parent
    assert (beside / read_dataset(beside).names[0]).samefile(folder / picture)
    for path in (folder, (folder / label).parent, folder / label):
        assert read_dataset(path).boxes.tolist() == [[20, 10, 60, 30]]


@pytest.mark.parametrize("start", ["/content/old", "D:\\old"])
def test_pictures_are_found_after_the_dataset_moved(tree, start):
    folder = tree({"t.csv": f"{start}/photos/May/a.jpg,1,2,3,4,x", "photos/May/a.jpg": (10, 20)})
    dataset = read_dataset(folder)
    assert dataset.shapes.tolist() == [[10, 20]]
    assert "\\" not in dataset.names[0]


def test_pictures_of_one_name_go_by_their_folder(tree):
    labels = {f"labels/{part}/1.txt": ROW for part in ("test", "train", "val")}
    folder = tree({**labels, "images/train/1.jpg": (10, 20), "images/val/1.jpg": (30, 40)})
    assert read_dataset(folder).shapes.tolist() == [[0, 0], [10, 20], [30, 40]]


@pytest.mark.parametrize("pair", [("labels/train", "images/val"), ("train_labels", "val_images")])
def test_a_picture_of_another_split_gives_no_size(tree, pair):
    assert read_dataset(tree({f"{pair[0]}/1.txt": ROW, f"{pair[1]}/1.jpg": (30, 40)})).normalized


def test_images_names_the_folder_and_image_shape_fills_the_rest(tree):
    table = "C:\\x\\a%20b.tif,1,2,3,4,x\nb.jpg,1,2,3,4,x\nc.jpg,1,2,3,4,x"
    folder = tree({"t/t.csv": table, "p/deep/a b.png": (10, 20), "p/b.jpg": "broken"})
    dataset = read_dataset(folder / "t/t.csv", images=folder / "p", image_shape="7x9")
    assert dataset.shapes.tolist() == [[10, 20], [7, 9], [7, 9]]
    assert "could not read the size of 1 image" in dataset.notes[-2]
    assert "assumed 7x9 for 2 images" in dataset.notes[-1]
    with pytest.raises(InputError, match="not a folder"):
        read_dataset(folder, images=folder / "missing")


def test_a_voc_file_goes_with_the_picture_of_its_own_name_first(tree, voc):
    files = {"1.xml": voc("2.jpg", (0, 0)), "x.xml": voc("2.jpg", (0, 0))}
    folder = tree({**files, "1.jpg": (70, 80), "2.jpg": (90, 95)})
    assert read_dataset(folder).shapes.tolist() == [[70, 80], [90, 95]]


@pytest.mark.parametrize("ending", ["jpg", "png", "webp"])
@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_size_is_that_of_the_upright_picture(tmp_path, ending, endian, orientation):
    exif = Image.Exif()
    exif.endian, exif[ExifTags.Base.Orientation] = endian, orientation
    Image.new("RGB", (30, 20)).save(tmp_path / f"a.{ending}", exif=exif, progressive=endian == "<")
    assert read_shape(str(tmp_path / f"a.{ending}")) == ((30, 20) if orientation > 4 else (20, 30))


def test_one_image_has_its_boxes_in_the_pictures_pixels(tree):
    folder = tree(
        {"labels/train/1.txt": "0 .5 .5 1 1", "labels/val/1.txt": ROW, "labels/val/2.txt": ROW}
    )
    dataset = read_dataset(folder)
    image = one_image(dataset, "images/val/1.jpg", Shape(40, 80))
    np.testing.assert_array_equal(image.boxes, [[20, 10, 60, 30]])
    for name, message in (("1.jpg", "2 images"), ("3.jpg", "no images")):
        with pytest.raises(InputError, match=message):
            one_image(dataset, name, Shape(40, 80))


def test_one_image_refuses_a_picture_of_another_size(read, coco):
    dataset = read(coco({}, name="sub/a.tif"))
    assert one_image(dataset, "a.png", Shape(100, 200)).boxes.tolist() == [[10, 20, 40, 60]]
    with pytest.raises(InputError, match="drawn on 100x200"):
        one_image(dataset, "a.png", Shape(200, 100))


@pytest.mark.parametrize(("labeled", "other"), [("train", "val"), ("night", "day")])
def test_an_image_does_not_get_the_boxes_of_its_namesake(tree, labeled, other):
    images = {
        f"images/{name}.jpg": (40, 80) for name in (f"{labeled}/1", f"{other}/1", f"{other}/2")
    }
    folder = tree({f"labels/{labeled}/1.txt": ROW, f"labels/{other}/2.txt": ROW, **images})
    dataset = read_dataset(folder)
    assert len(one_image(dataset, folder / f"images/{labeled}/1.jpg", (40, 80)).boxes) == 1
    assert len(one_image(dataset, folder / f"images/{other}/1.jpg", (40, 80)).boxes) == 0
    with pytest.raises(InputError, match="no images of this name and folder"):
        one_image(read_dataset(folder / f"labels/{labeled}"), folder / f"images/{other}/1.jpg", 9)


def test_an_image_of_a_split_that_was_not_read_is_not_called_empty(tree):
    folder = tree(
        {"a.txt": ROW, "b.txt": ROW, "a.jpg": (9, 9), "b.jpg": (9, 9), "val.txt": "a.jpg"}
    )
    with pytest.raises(InputError, match="no images"):
        one_image(read_dataset(folder, split="val"), folder / "b.jpg", 9)


def test_an_accent_is_found_however_it_is_stored(tree):
    composed, decomposed = "caf\xe9.jpg", "cafe\u0301.jpg"
    folder = tree({"t.csv": f"{composed},1,2,3,4,x", f"images/{decomposed}": (10, 20)})
    dataset = read_dataset(folder)
    assert dataset.shapes.tolist() == [[10, 20]]
    assert len(one_image(dataset, folder / "images" / decomposed, (10, 20)).boxes) == 1


def test_a_slide_may_be_larger_than_any_network_input(read, coco):
    stated = read(coco({}, images=[{"id": 7, "height": 80_000, "width": 100_000}]))
    assumed = read("a.jpg,1,2,90000,70000,x", image_shape="80000x100000")
    assert stated.shapes.tolist() == assumed.shapes.tolist() == [[80_000, 100_000]]
    assert coverage(load("ssd300"), assumed).evaluated == 1


def test_our_figure_of_an_image_is_not_taken_for_it(tree, cli):
    folder = tree({"a.txt": ROW, "a.jpg": (40, 80)})
    assert cli("render", folder / "a.jpg", "-o", folder / "a.png").code == 0
    assert read_dataset(folder).shapes.tolist() == [[40, 80]]


def test_a_slides_size_is_read_from_its_header(tree):
    folder = tree({"a.txt": ROW, "a.pgm": b"P5 100000 80000 255 "})
    assert read_dataset(folder).shapes.tolist() == [[80_000, 100_000]]
