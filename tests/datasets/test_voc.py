import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.reading import read_dataset

PART = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
SAVED = {
    "plain": lambda text: text,
    "utf-16": lambda text: text.encode("utf-16"),
    "declared": lambda text: '\ufeff\n<?xml version="1.0" encoding="GB2312"?>' + text,
    "indented values": lambda text: text.replace(">10<", ">\n  10.0\n<").replace("cat", " cat\n"),
    "decimal comma": lambda text: text.replace(">10<", ">10,0<"),
    "capitals": lambda text: text.replace("object", "Object").replace("xmin", "XMin"),
    "namespace": lambda text: text.replace("<annotation", '<annotation xmlns="urn:x"'),
    "bare ampersand": lambda text: text.replace("<size>", "<path>R&D &amp; co</path><size>"),
    "part": lambda text: text.replace("<object>", "<object>" + PART),
    "owner": lambda text: text.replace("<size>", "<owner><name>x</name></owner><size>"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_tools_write_it(read, voc, save):
    dataset = read(save(voc()))
    assert (dataset.format, dataset.names, dataset.classes) == ("voc", ["a.jpg"], ["cat"])
    assert (dataset.shapes.tolist(), dataset.boxes.tolist()) == ([[100, 200]], [[10, 20, 40, 60]])


def test_difficult_objects_are_kept_and_boxless_ones_counted(read, voc):
    text = voc(extra="<difficult>1</difficult>").replace("<size>", "<object/><size>")
    dataset = read(text)
    assert len(dataset.boxes) == 1
    assert dataset.notes == (
        "left out 1 object without a bndbox.",
        "kept 1 box marked difficult, which skip_difficult=True leaves out.",
    )


def test_a_file_without_objects_is_an_image(tree, voc):
    dataset = read_dataset(tree({"a.xml": "<annotation/>", "b.XML": voc("b.jpg")}))
    assert (dataset.names, dataset.image.tolist()) == (["a.xml", "b.jpg"], [1])


def test_a_file_longer_than_one_read_is_whole(read, voc):
    start, item = voc().removesuffix("</annotation>").split("<object>")
    assert len(read(start + f"<object>{item}" * 1000 + "</annotation>").boxes) == 1000


@pytest.mark.parametrize(
    ("xmin", "message"),
    [
        ("ten", "line 6: the xmin of object 1 is 'ten'"),
        ("", "line 4: the xmin of object 1 is missing"),
        ("<b>", "line 6: it is not valid XML"),
        ("<a>" * 50_000 + "</a>" * 50_000, "nested more than 1,000 deep"),
    ],
    ids=["word", "empty", "tag", "deep"],
)
def test_a_broken_file_is_named_with_its_line(tree, voc, xmin, message):
    with pytest.raises(InputError, match=rf"b\.xml.* {message}"):
        read_dataset(tree({"a.xml": voc(), "b.xml": voc(xmin=xmin)}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_refused_before_they_expand(read, voc, encoding):
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    with pytest.raises(InputError, match="entities"):
        read(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]>{voc("&e9;")}'.encode(encoding))


def test_entities_in_the_roots_attributes_are_refused_too(tree, voc):
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(5))
    text = f'<!DOCTYPE a [<!ENTITY e0 "é">{entities}]>' + voc().replace(">", ' a="&e5;">', 1)
    with pytest.raises(InputError, match="entities"):
        read_dataset(tree({"a.xml": text}))


def test_attribute_defaults_are_refused_as_entities_are(read, voc):
    with pytest.raises(InputError, match="defaults"):
        read(f'<!DOCTYPE a [<!ATTLIST name b CDATA "x">]>{voc()}')


@pytest.mark.parametrize(
    ("declared", "saved", "name"),
    [
        ("GBK", "gbk", "狗"),
        ("gb2312", "gbk", "猫"),
        ("Shift_JIS", "shift_jis", "犬"),
        ("ISO-8859-1", "latin-1", "café"),
        ("GBK", "utf-8", "小狗"),
        ("UTF-16", "utf-8", "café"),
    ],
)
def test_names_are_read_in_the_declared_encoding(read, voc, declared, saved, name):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + voc().replace("cat", name)
    assert read(text.encode(saved)).classes == [name]


def test_difficult_boxes_are_skipped_on_request_in_every_format_that_marks_them(read, voc, coco):
    for text in (
        voc(extra="<difficult> 1 </difficult>"),
        coco({"difficult": 1}),
        "image,x1,y1,x2,y2,difficult\na,1,2,3,4,True",
        "10 20 40 20 40 60 10 60 ship 1",
    ):
        assert len(read(text).boxes) == 1
        assert read(text, skip_difficult=True).skipped == {"difficult": 1}
    assert "no box is marked" in read(voc(), skip_difficult=True).notes[0]


def test_a_line_break_may_come_before_an_attribute(read, voc):
    text = voc().replace("<object>", '<object\n\tverified="yes">')
    assert read(text).boxes.tolist() == [[10, 20, 40, 60]]
