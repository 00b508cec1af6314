"""The dataset formats. Each is a module here that defines `FORMAT`, and a line in `TITLES`.

The command line's help imports this file, so it must not import NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anchorcli.datasets.formats.interface import Format

# If a folder holds several formats, the first of them is read.
TITLES = {"coco": "COCO", "voc": "Pascal VOC", "yolo": "YOLO", "kitti": "KITTI", "csv": "CSV"}
TITLES_IN_WORDS = " or ".join(", ".join(TITLES.values()).rsplit(", ", 1))


def load_format(name: str) -> "Format":
    """The format of a name in `TITLES`."""
    found: Format = import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return found
