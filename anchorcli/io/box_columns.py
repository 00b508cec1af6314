"""What tables call their columns, and where a box's four numbers are."""

from typing import NamedTuple

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import to_xyxy
from anchorcli.detector.schema import BoxFormat
from anchorcli.io.tables import TextTable

IMAGE_NAMES = (
    *("filename", "imagepath", "imagename", "imagefile", "imagefilename", "filepath", "image"),
    *("imgpath", "imgname", "img", "file", "fname", "imageid", "imgid", "path", "frame"),
    "patientid",
)
CLASS_NAMES = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "classid"),
    *("categoryid", "labelid", "cls", "classes", "labels"),
)

_WIDTHS = ("w", "boxwidth", "bboxwidth", "boxw", "bboxw", "width")
_HEIGHTS = tuple(name.replace("width", "height").replace("w", "h") for name in _WIDTHS)
_FIRST: dict[str, tuple[str, ...]] = {
    "corner": ("xmin", "minx", "left", "xtl", "x0", "x1", "x"),
    "center": ("cx", "xc", "xcenter", "centerx", "xcentre"),
}
_SECOND = ("xmax", "maxx", "right", "xbr", "x2", "x1")


class BoxColumns(NamedTuple):
    """The four columns of a table's boxes, in the order of `format`."""

    columns: list[int]
    format: BoxFormat

    def read(self, table: TextTable, *, blanks: bool = False) -> Floats:
        """(R, 4) xyxy, in the table's units."""
        return to_xyxy(table.numbers(self.columns, blanks=blanks).clip(-1e30, 1e30), self.format)


def box_columns(table: TextTable) -> BoxColumns | None:
    """The columns that the header names as a box, in any order: corners, or a point and a size."""
    if table.find("x3") is not None:  # x1, y1, x2, y2 are then one side of a polygon.
        return None
    corner, far = _point(table, _FIRST["corner"]), _point(table, _SECOND)
    if corner and far and corner != far:
        return BoxColumns(corner + far, "xyxy")
    width, height = table.find(*_WIDTHS), table.find(*_HEIGHTS)
    if width is None or height is None:
        return None
    if center := _point(table, _FIRST["center"]):
        return BoxColumns([*center, width, height], "cxcywh")
    return BoxColumns([*corner, width, height], "xywh") if corner else None


def _point(table: TextTable, x_names: tuple[str, ...]) -> list[int]:
    """The columns of the first x in `x_names` that the table has with its y; or none."""
    for x_name in x_names:
        y_name = {"left": "top", "right": "bottom", "maxx": "maxy", "xmax": "ymax"}.get(x_name)
        for prefix in ("", "bbox", "box", "bb", "roi"):
            x, y = (table.find(prefix + n) for n in (x_name, y_name or x_name.replace("x", "y")))
            if x is not None and y is not None:
                return [x, y]
    return []
