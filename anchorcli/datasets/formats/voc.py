"""Pascal VOC: one XML file per image, with one `object` per box."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, are_set, indexed, stated_shapes
from anchorcli.datasets.checks import with_units
from anchorcli.datasets.files import split_path, whole_bytes
from anchorcli.datasets.formats import Format, Request, label_file_or_named_image, unsupported
from anchorcli.datasets.formats.label_files import label_contents
from anchorcli.datasets.splits import per_image_files
from anchorcli.io.text import to_floats
from anchorcli.io.xml_files import invalid_xml, xml_text

MAX_DEPTH = 1_000

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABSENT = ("",) * 4
_NO_MARKS = bytes(set(range(256)) - {1, ord("<")})
_ROOT = re.compile(r"<annotation[\s>/]", re.IGNORECASE)
_CAPITAL = re.compile(r"</[A-Z]")


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a VOC annotation."""
    return head.lstrip().startswith("<") and _ROOT.search(head) is not None


def read(request: Request) -> Annotations:
    """The split's files."""
    files, names, labels, counts, flags, boxless = [], [], [], [], [], 0
    sides: list[str] = []
    corners: list[str] = []
    for path, data in label_contents(request, per_image_files(request), recognizes):
        root = _parse(xml_text(data, path), path)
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
        number = row - int(np.searchsorted(image, image[row])) + 1
        raise _no_number(files[image[row]], number, _CORNERS[corner], corners[wrong[0]])
    if boxless:
        request.notes.append(f"left out {counted(boxless, 'object')} without a bndbox.")
    written, label = indexed(labels)
    classes, position = indexed([name.strip() or UNNAMED for name in written])
    shapes = stated_shapes(to_floats(sides).reshape(-1, 2), files)
    found = Annotations("voc", names, shapes, boxes, image, position[label], classes, sources=files)
    return with_units(found).skip(difficult=request.to_skip(are_set(flags)))


def _no_number(path: str, number: int, tag: str, value: str) -> InputError:
    """The error for the `value` of a `tag` in a file's object `number`, from 1."""
    text, value = xml_text(whole_bytes(path), path), value.strip()[:40]
    starts = [match.start() for match in re.finditer(r"(?i)<object[\s>]", text)]
    start = starts[min(number, len(starts)) - 1] if starts else 0
    at = max(start, text.find(f"<{tag}>{value}", start)) if value else start
    fault = f"{value!r}, not a number" if value else "missing"
    cause, line = f"the {tag} of object {number} is {fault}.", text.count("\n", 0, at) + 1
    return InputError(cause, "Correct the object, or remove it.", path=path, line=line)


def _parse(text: str, path: str) -> Element:
    _check_depth(text, path)
    try:  # Line breaks and indentation take a quarter of the parser's time.
        root = fromstring(text.replace("\t", "").replace("\n", ""))
    except ParseError:
        try:  # They may separate attributes, and an error needs its line.
            root = fromstring(text.lstrip())
        except ParseError as error:
            raise invalid_xml(error.code, error.position[0], text, path) from None
    if root.tag != "annotation" or _CAPITAL.search(text):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise unsupported(f"it is XML of <{root.tag[:40]}>, not of VOC's <annotation>.", path)
    return root


def _check_depth(text: str, path: str) -> None:
    """Refuse, before parsing it, a file that would take far more memory than its length."""
    if len(text) > 3 * MAX_DEPTH and text.count("<") > MAX_DEPTH:
        # A byte for each tag that opens or closes an element, in their order.
        marks = text.replace("<!", "").replace("</", "\1").replace("/>", "\1").encode()
        marks = marks.translate(None, _NO_MARKS)
        steps = np.where(np.frombuffer(marks, np.uint8) == 1, -1, 1)
        if steps.cumsum().max() > MAX_DEPTH:
            cause = f"it is nested more than {MAX_DEPTH:,} deep."
            raise InputError(cause, "Check the file.", path=path)


FORMAT = Format((".xml",), recognizes, read, per_image=True, image_paths=label_file_or_named_image)
