"""KITTI: one row per object, and one file per image or, for tracking, per sequence."""

import os
import re
from itertools import compress

import numpy as np

from anchorcli.datasets.annotations import Annotations, indexed
from anchorcli.datasets.files import first_rows, relative, split_path
from anchorcli.datasets.formats import Format, Request
from anchorcli.datasets.formats.label_files import read_rows

_NUMBER = r"[ \t]++[-+.,0-9eEna]++"  # It may be `nan`.
# Tracking puts the frame and the track first. After the class, which may hold spaces, come
# truncation, occlusion, angle, the box, seven numbers of the 3D box, and perhaps a score.
_ROW = re.compile(
    r"(?:(\d{1,9})[ \t]++-?\d++[ \t]++)?+"
    r"([^\s\d.+-]\S*+(?:[ \t]++\S++){0,7}?|\d++[^\s\d.,]\S*+)"
    rf"{_NUMBER * 3}({_NUMBER * 4}){_NUMBER * 7}(?:{_NUMBER})?+"
)


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds KITTI labels."""
    return any(map(_ROW.fullmatch, first_rows(head)))


def read(request: Request) -> Annotations:
    """The files. `DontCare` regions are counted as ignored."""
    rows = read_rows(request, recognizes)
    frames, labels, corners = [], [], []
    for row, match in enumerate(map(_ROW.fullmatch, rows.texts)):
        if match is None:
            cause = "it is not a KITTI row: a class, then 14 numbers or, with a score, 15."
            raise rows.error(row, cause)
        frames.append(int(match[1] or -1))
        labels.append(match[2])
        corners.append(match[3])
    # An image is a file and a frame. A file without rows is an image too.
    empty = np.setdiff1d(np.arange(len(rows.files)), rows.file)
    keys = np.concatenate([(rows.file << 32) + np.array(frames, np.intp) + 1, empty << 32])
    images, image = np.unique(keys, return_inverse=True)
    sources = [rows.files[file] for file in (images >> 32).tolist()]
    files = relative(sources, request.root)
    names = [
        f"{os.path.splitext(name)[0]}/{frame - 1:06d}.png" if frame else name
        for name, frame in zip(files, (images % 2**32).tolist(), strict=True)
    ]
    ignored = np.array([name.lower() == "dontcare" for name in labels], bool)
    label = np.zeros(len(labels), np.intp)
    classes, label[~ignored] = indexed(list(compress(labels, ~ignored)))
    shapes, boxes = np.zeros((len(names), 2), np.intp), rows.numbers(corners).reshape(-1, 4)
    found = Annotations(
        "kitti", names, shapes, boxes, image[: len(label)], label, classes, sources=sources
    )
    return found.skip(ignored=ignored)


def _image_paths(name: str, source: str) -> list[str]:
    """The frames of a tracking file are in a folder that has the file's name."""
    sequence = os.path.splitext(source)[0]
    folder, frame = split_path(name)
    return [f"{sequence}/{frame}" if split_path(folder)[1] == split_path(sequence)[1] else source]


FORMAT = Format((".txt",), recognizes, read, per_image=True, image_paths=_image_paths)
