"""Signs that boxes were given in the wrong units."""

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import from_xyxy
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted


def box_notes(boxes: Floats, shape: Shape, surface: str) -> list[str]:
    """What looks wrong with (M, 4) xyxy `boxes` as pixels of a `surface`: tensor or picture."""
    notes = []
    if len(boxes) and np.abs(boxes).max() <= 1:
        notes.append(f"every box is within one pixel: give the {surface}'s pixels, not fractions")
    centers = from_xyxy(boxes, "cxcywh")[:, :2]
    if outside := np.count_nonzero(((centers < 0) | (centers > shape[::-1])).any(1)):
        notes.append(
            f"{counted(int(outside), 'box')} centered outside the {shape} {surface}: "
            f"give the {surface}'s own pixels"
        )
    return notes
