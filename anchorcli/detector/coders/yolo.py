"""`kind = "yolo"`: the coder of the YOLOs that have anchors."""

from typing import Literal, final

from anchorcli.detector.coders.coder import (
    Coder,
    Floats,
    Places,
    corners,
    corners_in_c,
    exp,
    sigmoid,
)
from anchorcli.detector.schema import Positive


@final
class YoloDecoding(Coder, frozen=True, tag="yolo"):
    """A position within the cell through a sigmoid, and a factor of the anchor's size."""

    scale_xy: Positive | tuple[Positive, ...] = 1
    size: Literal["exp", "squared"] = "exp"

    @property
    def target_names(self) -> tuple[str, ...]:
        return ("x", "y", "log_w", "log_h") if self.size == "exp" else ("x", "y", "w", "h")

    @property
    def largest_raw(self) -> tuple[float, ...]:
        return (16,) * 4

    def encode(self, boxes: Floats, at: Places, offset: Floats) -> Floats:
        import numpy as np

        # A YOLO's loss comes after its sigmoid, so these are not the inverse of `decode`.
        center, size = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        size = np.log(size / at.size) if self.size == "exp" else size / at.step
        return np.hstack([(center - at.center) / at.step + offset, size])

    def decode(self, values: Floats, at: Places) -> Floats:
        squashed = sigmoid(values)
        center = at.center + (squashed[:, :2] - 0.5) * self.scales(at) * at.step
        growth = exp(values[:, 2:]) if self.size == "exp" else (2 * squashed[:, 2:]) ** 2
        return corners(center, at.size * growth)

    def decode_in_c(self) -> str:
        growth = (
            "detector_exp(v[{}])" if self.size == "exp" else "powf(2 * detector_sigmoid(v[{}]), 2)"
        )
        return corners_in_c(
            "cx + (detector_sigmoid(v[0]) - 0.5) * level->scale_xy * level->step_x",
            "cy + (detector_sigmoid(v[1]) - 0.5) * level->scale_xy * level->step_y",
            f"w * {growth.format(2)}",
            f"h * {growth.format(3)}",
        )

    def scales(self, at: Places) -> Floats | float:
        """`scale_xy` for these anchors: one number, or (M, 1) if each level has its own."""
        import numpy as np

        if isinstance(self.scale_xy, tuple):
            return np.array(self.scale_xy, float)[at.level, None]
        return self.scale_xy
