"""Pascal VOC: one XML file per image, with one `object` per box."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import errors

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, indexed, stated_shapes, with_units
from anchorcli.datasets.files import split_path, text_of
from anchorcli.datasets.formats import Format, Request, named_image, unsupported
from anchorcli.datasets.splits import per_image_files
from anchorcli.io.text import to_floats

MAX_DEPTH = 1_000

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABSENT = ("",) * 4
_NO_MARKS = bytes(set(range(256)) - {1, ord("<")})
_CAPITAL = re.compile(r"</[A-Z]")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a VOC annotation."""
    return head.lstrip().startswith("<") and re.search(r"(?i)<annotation[\s>/]", head) is not None


def read(request: Request) -> Annotations:
    """The split's files. Difficult objects are kept, as most trainers keep them."""
    files = per_image_files(request)
    names, labels, counts, difficult, boxless = [], [], [], 0, 0
    sides: list[str] = []
    corners: list[str] = []
    for path in request.reporting(files, every=1000):
        root = _parse(text_of(path), path)
        names.append(root.findtext("filename", "").strip() or split_path(path)[1])
        size = (root.findall("size") or [root])[0]
        sides += size.findtext("height", ""), size.findtext("width", "")
        for item in root.iter("object"):
            # A `part`, such as a hand, has a bndbox of its own further down.
            boxless += not (found := item.findall("bndbox"))
            for box in found:
                labels.append(item.findtext("name", "").strip() or UNNAMED)
                corners += map(box.findtext, _CORNERS, _ABSENT)
                difficult += item.findtext("difficult") == "1"
        counts.append(len(labels))
    image = np.repeat(np.arange(len(files)), np.diff([0, *counts]))
    boxes = to_floats(corners).reshape(-1, 4)
    if len(wrong := np.flatnonzero(np.isnan(boxes))):
        row, corner = divmod(int(wrong[0]), 4)
        number = row - int(np.searchsorted(image, image[row])) + 1
        raise _no_number(files[image[row]], number, _CORNERS[corner], corners[wrong[0]])
    if difficult:
        request.notes.append(f"kept {counted(difficult, 'box')} marked difficult.")
    if boxless:
        request.notes.append(f"left out {counted(boxless, 'object')} without a bndbox.")
    classes, label = indexed(labels)
    shapes = stated_shapes(to_floats(sides).reshape(-1, 2), files)
    return with_units(
        Annotations("voc", names, shapes, boxes, image, label, classes, sources=files)
    )


def _no_number(path: str, number: int, tag: str, value: str) -> InputError:
    """The error for the `value` of a `tag` in a file's object `number`, from 1."""
    text, value = text_of(path), value.strip()[:40]
    starts = [match.start() for match in re.finditer(r"(?i)<object[\s>]", text)]
    start = starts[min(number, len(starts)) - 1] if starts else 0
    at = max(start, text.find(f"<{tag}>{value}", start)) if value else start
    fault = f"{value!r}, not a number" if value else "missing"
    cause, line = f"the {tag} of object {number} is {fault}.", text.count("\n", 0, at) + 1
    return InputError(cause, "Correct the object, or remove it.", path=path, line=line)


def _parse(text: str, path: str) -> Element:
    _check_bounds(text, path)
    body = text.lstrip()
    try:
        # Scripts that print XML leave the & in a path as it is.
        root = fromstring(_BARE_AMPERSAND.sub("&amp;", body) if "&" in body else body)
    except ParseError as error:
        raise InputError(
            f"it is not valid XML: {errors.messages[error.code]}.",
            "Correct the file, or remove it.",
            path=path,
            line=error.position[0] + text.count("\n", 0, len(text) - len(body)),
        ) from None
    if root.tag != "annotation" or _CAPITAL.search(body):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise unsupported(f"it is XML of <{root.tag[:40]}>, not of VOC's <annotation>.", path)
    return root


def _check_bounds(text: str, path: str) -> None:
    """Refuse, before parsing it, a file that would take far more memory than its length."""
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        cause = "it declares XML entities or defaults, which can expand without bound."
        raise InputError(cause, "Remove its DOCTYPE.", path=path)
    if len(text) > 3 * MAX_DEPTH and text.count("<") > MAX_DEPTH:
        # A byte for each tag that opens or closes an element, in their order.
        marks = text.replace("<!", "").replace("</", "\1").replace("/>", "\1").encode()
        marks = marks.translate(None, _NO_MARKS)
        steps = np.where(np.frombuffer(marks, np.uint8) == 1, -1, 1)
        if steps.cumsum().max() > MAX_DEPTH:
            cause = f"it is nested more than {MAX_DEPTH:,} deep."
            raise InputError(cause, "Check the file.", path=path)


def _image_paths(name: str, source: str) -> list[str]:
    # When an XML file and its image are renamed, the `filename` inside stays as it was.
    return [source, *named_image(name, source)]


FORMAT = Format((".xml",), recognizes, read, per_image=True, image_paths=_image_paths)
