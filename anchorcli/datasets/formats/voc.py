"""Pascal VOC: one XML file per image, with one `object` per box."""

import re
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import errors

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, indexed, stated_shapes, with_units
from anchorcli.datasets.files import split_path, text_of
from anchorcli.datasets.formats.interface import Format, Request, named_image, unsupported
from anchorcli.datasets.splits import per_image_files
from anchorcli.io.text import to_floats

MAX_DEPTH = 1_000

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ABSENT = ("",) * 4
_NO_MARKS = bytes(set(range(256)) - {1, ord("<")})
_CAPITAL = re.compile(r"</[A-Z]")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


@dataclass
class _Cells:
    """The text of what has been read so far, as columns."""

    names: list[str] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    corners: list[str] = field(default_factory=list)
    difficult: int = 0
    boxless: int = 0


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a VOC annotation."""
    return head.lstrip().startswith("<") and re.search(r"(?i)<annotation[\s>/]", head) is not None


def other_kind(head: str) -> str | None:
    """What an XML file is, if it is a kind that people take for VOC."""
    return (
        "a CVAT export" if re.search(r"<annotations>\s*<(version|meta|image|track)", head) else None
    )


def read(request: Request) -> Annotations:
    """The split's files as one dataset. Difficult objects are kept, as most trainers keep them."""
    files, notes = per_image_files(request)
    cells = _Cells()
    for path, text in request.texts(files):
        _add(cells, _parse(text, path), path)
    image = np.repeat(np.arange(len(files)), cells.counts)
    boxes = to_floats(cells.corners).reshape(-1, 4)
    if len(wrong := np.flatnonzero(np.isnan(boxes))):
        row, corner = divmod(int(wrong[0]), 4)
        number = row - int(np.searchsorted(image, image[row])) + 1
        raise _no_number(files[image[row]], number, _CORNERS[corner], cells.corners[wrong[0]])
    if cells.difficult:
        notes.append(f"kept {counted(cells.difficult, 'box')} marked difficult.")
    if cells.boxless:
        notes.append(f"left out {counted(cells.boxless, 'object')} without a bndbox.")
    classes, label = indexed([name.strip() or UNNAMED for name in cells.labels])
    shapes = stated_shapes(to_floats(cells.sides).reshape(-1, 2), files)
    dataset = Annotations("voc", cells.names, shapes, boxes, image, label, classes, sources=files)
    return with_units(dataset).noting(*notes)


def _no_number(path: str, number: int, tag: str, value: str) -> InputError:
    """The error for the `value` of a `tag` in a file's object `number`, from 1."""
    text, value = text_of(path), value.strip()[:40]
    starts = [match.start() for match in re.finditer(r"(?i)<object[\s>]", text)]
    start = starts[min(number, len(starts)) - 1] if starts else 0
    at = max(start, text.find(f"<{tag}>{value}", start)) if value else start
    return InputError(
        f"the {tag} of object {number} is "
        + (f"{value!r}, not a number." if value else "missing."),
        "Correct the object, or remove it.",
        path=path,
        line=text.count("\n", 0, at) + 1,
    )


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


def _add(cells: _Cells, root: Element, path: str) -> None:
    name = (root.findtext("filename") or "").strip()
    cells.names.append(name or split_path(path)[1])
    size = root.find("size")
    size = root if size is None else size
    cells.sides += size.findtext("height", ""), size.findtext("width", "")
    before = len(cells.labels)
    for item in root.iter("object"):
        # A `part`, such as a hand, has a bndbox of its own further down.
        boxes = item.findall("bndbox")
        cells.boxless += not boxes
        for box in boxes:
            cells.labels.append(item.findtext("name", ""))
            cells.corners += map(box.findtext, _CORNERS, _ABSENT)
            cells.difficult += item.findtext("difficult") == "1"
    cells.counts.append(len(cells.labels) - before)


def _image_paths(name: str, source: str) -> list[str]:
    # When an XML file and its image are renamed, the `filename` inside stays as it was.
    return [source, *named_image(name, source)]


FORMAT = Format((".xml",), recognizes, read, per_image=True, image_paths=_image_paths)
