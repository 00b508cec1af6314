"""The starts of files, read with little overhead: a dataset may have a million of them."""

import os

from anchorcli.base.files import decode_text, read_text, unreadable

MAX_LABEL_BYTES = 16 << 20
"""Of one VOC, YOLO or KITTI file."""

_HEAD_BYTES = 1 << 16
_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def first_bytes(path: str) -> bytes:
    """Up to 64 KiB of a file, in three system calls where `open` makes seven."""
    try:
        descriptor = os.open(path, _FLAGS)
        try:
            return os.read(descriptor, _HEAD_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from error


def head_of(path: str) -> str:
    """The start of a file's text, enough to tell its format."""
    return decode_text(first_bytes(path))


def text_of(path: str) -> str:
    """The text of a file of labels."""
    data = first_bytes(path)
    return decode_text(data) if len(data) < _HEAD_BYTES else read_text(path, MAX_LABEL_BYTES)
