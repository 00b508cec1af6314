"""Pascal VOC: one XML file per image, with one `object` per box."""

from xml.etree.ElementTree import Element

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, are_set, indexed, stated_shapes
from anchorcli.datasets.checks import with_units
from anchorcli.datasets.files import split_path, whole_bytes
from anchorcli.datasets.formats import Format, Request, label_file_or_named_image, unsupported
from anchorcli.datasets.formats.label_files import label_contents
from anchorcli.io.text import to_floats
from anchorcli.io.xml_files import XmlFile, opening_tags

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABSENT = ("",) * 4


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a VOC annotation."""
    return head.startswith("<annotation>") or opening_tags(head, 1) == ["annotation"]


def read(request: Request) -> Annotations:
    """The files."""
    files, names, labels, counts, flags, boxless = [], [], [], [], [], 0
    sides: list[str] = []
    corners: list[str] = []
    for path, data in label_contents(request, recognizes):
        root = _root(XmlFile(data, path))
        files.append(path)
        names.append(root.findtext("filename", "").strip() or split_path(path)[1])
        size = (root.findall("size") or [root])[0]
        sides += size.findtext("height", ""), size.findtext("width", "")
        for item in root.iter("object"):
            # A `part`, such as a hand, has a bndbox of its own further down.
            boxless += not (bndboxes := item.findall("bndbox"))
            for box in bndboxes:
                labels.append(item.findtext("name", ""))
                corners += map(box.findtext, _CORNERS, _ABSENT)
                flags.append(item.findtext("difficult", ""))
        counts.append(len(labels))
    image = np.repeat(np.arange(len(files)), np.diff([0, *counts]))
    boxes = to_floats(corners).reshape(-1, 4)
    if len(wrong := np.flatnonzero(np.isnan(boxes))):
        row, corner = divmod(int(wrong[0]), 4)
        raise _no_number(files[image[row]], _CORNERS[corner], corners[wrong[0]])
    if boxless:
        request.unread["without a bndbox"] += boxless
        request.notes.append(f"left out {counted(boxless, 'object')} without a bndbox.")
    written, label = indexed(labels)
    classes, position = indexed([name.strip() or UNNAMED for name in written])
    shapes = stated_shapes(to_floats(sides).reshape(-1, 2), files)
    found = Annotations("voc", names, shapes, boxes, image, position[label], classes, sources=files)
    return with_units(found).skip(difficult=request.to_skip(are_set(flags)))


def _no_number(path: str, tag: str, value: str) -> InputError:
    """The error for the first object in a file that has `value` as the `tag` of its box."""
    file = XmlFile(whole_bytes(path), path)
    root = _root(file)
    index, box = next(
        (index, box)
        for index, item in enumerate(root.iter("object"))
        for box in item.findall("bndbox")
        if box.findtext(tag, "") == value
    )
    fault, line = "missing", file.line_of("object", skip=index)
    if value.strip():
        fault = f"{value.strip()[:40]!r}, not a number"
        line = file.line_of(tag, skip=list(root.iter(tag)).index(box.findall(tag)[0]))
    cause = f"the {tag} of object {index + 1} is {fault}."
    return InputError(cause, "Correct the object, or remove it.", path=path, line=line)


def _root(file: XmlFile) -> Element:
    """The file's tree, with tags in lower case and without a namespace."""
    root = file.root()
    tags = "".join([element.tag for element in root.iter()])
    if tags != tags.lower() or "}" in tags:
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise unsupported(f"it is XML of <{root.tag[:40]}>, not of VOC's <annotation>.", file.path)
    return root


FORMAT = Format((".xml",), recognizes, read, per_image=True, image_paths=label_file_or_named_image)
