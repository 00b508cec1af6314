import pytest

from anchorcli.base.errors import InputError

BOX = '<box label="cat" xtl="10" ytl="20" xbr="40" ybr="60"/>'
POLYGON = '<polygon label="dog" points="1,2;30,4;5,60"/>'


def export(body, meta=""):
    return f"<annotations>\n<version>1.1</version><meta>{meta}</meta>\n{body}</annotations>"


def image(shapes, more=""):
    return f'<image name="a.jpg" height="100" width="200" {more}>\n{shapes}</image>'


def test_polygons_and_masks_are_read_only_from_a_file_without_boxes(read):
    mixed = read(export(image(BOX + POLYGON + '<points label="x" points="1,2"/>')))
    assert (mixed.boxes.tolist(), mixed.shapes.tolist()) == ([[10, 20, 40, 60]], [[100, 200]])
    assert mixed.notes == ("left out shapes that are not boxes: 1 polygon, 1 points.",)
    mask = '<mask label="x" rle="0, 12" left="5" top="6" width="3" height="4"/>'
    assert read(export(image(POLYGON + mask))).boxes.tolist() == [[1, 2, 30, 60], [5, 6, 8, 10]]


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
