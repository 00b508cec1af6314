"""The lists of keras-yolo3 and its ports: a line has an image, then `x1,y1,x2,y2,class` per box."""

import os
import re
from dataclasses import replace

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.files import IMAGE_SUFFIXES, read_text
from anchorcli.datasets.annotations import Annotations, indexed, merged
from anchorcli.datasets.checks import with_units
from anchorcli.datasets.files import joined, quiet_listing
from anchorcli.datasets.formats import Format, Request
from anchorcli.datasets.formats.class_lists import class_lists, named_classes, read_names
from anchorcli.io.text import split_lines, to_floats

_ENDING = "|".join(map(re.escape, IMAGE_SUFFIXES))
_BOX = r"[ \t]++(?:-?\d++(?:\.\d*+)?+, ?){4}\d{1,9}+(?:\.0*+)?+(?!\S)"
_LINE = re.compile(rf"(?i)(.*?(?:{_ENDING}))((?:{_BOX})*+)")
_FIRST_BOX = re.compile(rf"(?i)(?:{_ENDING}){_BOX}")


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` has a line of an image and its boxes."""
    return _FIRST_BOX.search(head) is not None


def read(request: Request) -> Annotations:
    """The lists as one dataset. A line with only an image is an image without objects."""
    return merged([_read_file(path, request) for path in request.reporting(request.files)])


def _read_file(path: str, request: Request) -> Annotations:
    paths, texts = [], []
    for number, line in enumerate(map(str.strip, split_lines(read_text(path).rstrip("\x1a"))), 1):
        if match := _LINE.fullmatch(line):
            paths.append(match[1])
            texts.append(match[2])
        elif line and not line.startswith("#"):
            cause = "it is not an image followed by its boxes."
            remedy = "Write each box as x1,y1,x2,y2,class, with a space before it."
            raise InputError(cause, remedy, path=path, line=number)
    values = to_floats(" ".join(texts).replace(",", " ").split()).reshape(-1, 5)
    names, owner = indexed(paths)
    image = np.repeat(owner, [text.count(",") // 4 for text in texts])
    class_names = _class_names(path, request, int(values[:, 4].max(initial=0)) + 1)
    classes, label, declared = named_classes(values[:, 4], class_names, request.notes)
    shapes = np.zeros((len(names), 2), np.intp)
    found = Annotations("keras-yolo", names, shapes, values[:, :4], image, label, classes)
    return with_units(replace(found, sources=[path] * len(names), class_ids=declared))


def _class_names(path: str, request: Request, count: int) -> dict[int, str]:
    """The names in the list of classes beside `path`, or else in the only one with `count` names.

    A trainer's `model_data` also holds the lists of COCO and VOC.
    """
    folder = os.path.dirname(path)
    if len(beside := class_lists(quiet_listing(folder)[0])) == 1:
        return read_names(beside[0])
    stock = class_lists([*quiet_listing(joined(folder, "model_data"))[0], *request.others])
    fitting = [names for names in map(read_names, [*beside, *stock]) if len(names) == count]
    return fitting[0] if fitting and all(names == fitting[0] for names in fitting) else {}


FORMAT = Format((".txt",), recognizes, read, per_image=False)
