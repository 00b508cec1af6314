import pytest

from anchorcli.base.errors import InputError

BOX = '<box label="cat" xtl="10" ytl="20" xbr="40" ybr="60"/>'
POLYGON = '<polygon label="dog" points="1,2;30,4;5,60"/>'


def export(body, meta=""):
    return f"<annotations>\n<version>1.1</version><meta>{meta}</meta>\n{body}</annotations>"


def image(shapes, more=""):
    return f'<image name="a.jpg" height="100" width="200" {more}>\n{shapes}</image>'


def test_polygons_and_masks_are_read_beside_boxes(read):
    mixed = read(export(image(BOX + POLYGON + '<points label="x" points="1,2"/>')))
    assert mixed.boxes.tolist() == [[10, 20, 40, 60], [1, 2, 30, 60]]
    assert mixed.notes == ("left out shapes that are not boxes: 1 points.",)
    mask = '<mask label="x" rle="0, 12" left="5" top="6" width="3" height="4"/>'
    assert read(export(image(POLYGON + mask))).boxes.tolist() == [[1, 2, 30, 60], [5, 6, 8, 10]]


@pytest.mark.parametrize(
    ("label", "right", "objects"), [("cat", 40, 1), ("cat", 25, 1), ("cat", 24, 2), ("dog", 40, 2)]
)
def test_a_polygon_that_outlines_a_boxs_object_counts_once(read, label, right, objects):
    polygon = f'<polygon label="{label}" points="10,20;{right},30;20,60"/>'
    dataset = read(export(image(polygon + BOX) + image(polygon).replace("a.jpg", "b.jpg")))
    assert dataset.image.tolist() == [0] * objects + [1]
    assert [10, 20, 40, 60] in dataset.boxes.tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("<box ", "<box\n\t"),
        lambda text: text.replace("<version>", "<!-- <box /> --><?tool x?><version>"),
        lambda text: "<!-- checked -->" * 100 + text.replace('"', "'"),
        lambda text: text.replace("<version>1.1</version><meta></meta>", ""),
        lambda text: text.encode("utf-16"),
    ],
)
def test_any_spelling_of_the_same_xml_gives_the_same_box(read, save):
    dataset = read(save(export(image(BOX))))
    assert (dataset.format, dataset.boxes.tolist()) == ("cvat", [[10, 20, 40, 60]])


def test_a_long_file_loses_nothing_between_its_pieces(read):
    images = (image(BOX * (k % 7)).replace("a.jpg", f"{k}.jpg") for k in range(1500))
    assert read(export("".join(images))).image.tolist() == [
        k for k in range(1500) for _ in range(k % 7)
    ]


def test_a_projects_subsets_are_splits(read):
    text = export(
        image(BOX, 'subset="Train"') + image(BOX * 2, 'subset="Validation"'), "<project></project>"
    )
    assert read(text).names == ["Train/a.jpg", "Validation/a.jpg"]
    assert read(text, split="val").image.tolist() == [0, 0]


def test_tracks_give_an_image_per_task_and_frame(read):
    size = "<task><id>{}</id><original_size><width>{}</width><height>70</height>"
    size += "</original_size></task>"
    shapes = [BOX.replace('label="cat"', f'frame="{i}" outside="{i}"') for i in (0, 1)]
    tracks = (
        f'<track label="car" task_id="{task}">{"".join(shapes)}</track>' for task in (5, 5, 6)
    )
    dataset = read(export("".join(tracks), size.format(5, 80) + size.format(6, 90)))
    assert dataset.shapes.tolist() == [[70, 80], [70, 80], [70, 90], [70, 90]]
    assert (dataset.image.tolist(), dataset.skipped) == ([0, 0, 2], {"outside": 3})
    assert dataset.classes == ["car"]


@pytest.mark.parametrize(
    ("box", "message"),
    [
        (BOX.replace("10", "ten"), "line 4: an element has a wrong number"),
        (BOX.replace("xtl", "x"), "line 4: an element lacks 'xtl'"),
        (BOX.replace("/>", ">"), "line 4: it is not valid XML"),
    ],
)
def test_a_broken_file_is_named_with_its_line(read, box, message):
    with pytest.raises(InputError, match=message):
        read(export(image(box)))


def test_entities_are_refused(read):
    with pytest.raises(InputError, match="entities"):
        read('<!DOCTYPE a [<!ENTITY e "x">]>' + export(image(BOX)))
