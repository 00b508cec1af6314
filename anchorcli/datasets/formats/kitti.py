"""KITTI: a row for each object, in a file for each image or, for tracking, for each sequence."""

import os
import re

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.request import Request, indexed
from anchorcli.datasets.rows import Rows, split_rows
from anchorcli.datasets.splits import image_files

_NUMBER = r"[ \t]++(?:[-+.\d][-+.,\deE]*+|nan)"
# Tracking puts the frame and the track first. After the class, which may hold spaces, come
# truncation, occlusion, angle, the box, seven numbers of the 3D box, and perhaps a score.
_ROW = re.compile(
    r"(?:(\d{1,9})[ \t]++-?\d++[ \t]++)?+"
    r"([^\s\d.+-]\S*+(?:[ \t]++\S++){0,7}?|\d++[^\s\d.,]\S*+)"
    rf"(?:{_NUMBER}){{3}}((?:{_NUMBER}){{4}})(?:{_NUMBER}){{7,8}}\s*"
)


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds KITTI labels."""
    return any(_ROW.fullmatch(line.strip()) for line in head.splitlines()[:5])


def read(request: Request) -> Dataset:
    """The split's files as one dataset. `DontCare` regions are counted as ignored."""
    files, notes = image_files(request)
    names: list[str] = []
    sources: list[str] = []
    labels: list[str] = []
    boxes: list[Floats] = [np.empty(0)]
    image = [np.empty(0, np.intp)]
    for paths, texts in request.batches(files):
        rows, lines = split_rows(paths, texts)
        frames, classes, corners = _fields(rows, lines)
        boxes.append(rows.numbers(" ".join(corners).split(), np.full(len(lines), 4)))
        labels += classes
        # An image is a file and a frame. A file without rows is an image too.
        empty = np.setdiff1d(np.arange(len(paths)), rows.file)
        keys = np.concatenate([(rows.file << 32) + frames + 1, empty << 32])
        images, position = np.unique(keys, return_inverse=True)
        image.append(position[: len(lines)] + len(names))
        relative = request.relative(paths)
        for file, frame in zip((images >> 32).tolist(), (images % 2**32).tolist(), strict=True):
            name = (
                f"{os.path.splitext(relative[file])[0]}/{frame - 1:06d}.png"
                if frame
                else relative[file]
            )
            names.append(name)
            sources.append(paths[file])
    ignored = np.fromiter((name.lower() == "dontcare" for name in labels), bool, len(labels))
    named, label = indexed([name for name, skip in zip(labels, ignored, strict=True) if not skip])
    every = np.zeros(len(labels), np.intp)
    every[~ignored] = label
    shapes = np.zeros((len(names), 2), np.intp)
    columns = np.concatenate(boxes).reshape(-1, 4), np.concatenate(image), every
    dataset = Dataset("kitti", names, shapes, *columns, named, sources=sources)
    return dataset.skip(ignored=ignored).noting(*notes)


def _fields(rows: Rows, lines: list[str]) -> tuple[list[int], list[str], list[str]]:
    """Each row's frame, or -1; its class; and the text of its box."""
    matches = list(map(_ROW.fullmatch, lines))
    if None in matches:
        raise rows.error(
            matches.index(None),
            "it is not a KITTI row: a class, then 14 numbers or, with a score, 15.",
            "Correct the row, or remove it.",
        )
    found = list(filter(None, matches))
    return [int(m[1] or -1) for m in found], [m[2] for m in found], [m[3] for m in found]
