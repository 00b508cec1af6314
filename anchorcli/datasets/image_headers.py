"""The size of an image, from the first bytes of its file."""

import re
import struct

from anchorcli.datasets.files import first_bytes

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_FRAMES = b"\xc0\xc1\xc2"
_TABLES_AND_METADATA = bytes([0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)])
_METADATA = 0xE1
_FRAME_BYTES = 9  # A frame's marker, length and precision, and then its height and width.
_UPRIGHT_TAG = re.compile(
    rb"\x01\x12\0\x03\0\0\0\x01\0[\0-\x04]|\x12\x01\x03\0\x01\0\0\0[\0-\x04]\0"
    rb'|tiff:Orientation(?:="|>)[1-4]|</tiff:Orientation'
)
_ANY_TAG = re.compile(rb"\x01\x12\0[\x03\x04]|\x12\x01[\x03\x04]\0|tiff:Orientation")


def read_shape(path: str) -> tuple[int, int]:
    """The height and width of an image once it is upright.

    For most JPEG and PNG files a few bytes tell, at a tenth of the time that Pillow takes.
    """
    data = first_bytes(path)
    if shape := _jpeg_shape(data) if data.startswith(b"\xff\xd8") else _png_shape(data):
        return shape
    from anchorcli.io.images import image_shape

    return image_shape(path)


def _jpeg_shape(data: bytes) -> tuple[int, int] | None:
    """The size in the frame's header, unless metadata may rotate the image."""
    at = 2
    while at + _FRAME_BYTES <= len(data) and data.startswith(b"\xff", at):
        marker, end = data[at + 1], at + 2 + (data[at + 2] << 8) + data[at + 3]
        if marker in _FRAMES:
            return struct.unpack_from(">HH", data, at + 5)
        if marker not in _TABLES_AND_METADATA:
            break
        if marker == _METADATA and _ANY_TAG.search(_UPRIGHT_TAG.sub(b"", data[at:end])):
            break
        at = end
    return None


def _png_shape(data: bytes) -> tuple[int, int] | None:
    """The size in the first chunk, unless metadata comes before the pixels."""
    pixels = data.find(b"IDAT", len(_PNG) + struct.calcsize(">II"))
    if not data.startswith(_PNG) or pixels < 0 or re.search(rb"eXIf|[tiz]TXt|tEXt", data[:pixels]):
        return None
    width, height = struct.unpack_from(">II", data, len(_PNG))
    return height, width
