"""`kind = "deltas"`: the coder of Faster R-CNN, SSD and RetinaNet."""

from math import inf
from typing import Literal, final

from anchorcli.detector.coders.coder import (
    Coder,
    Floats,
    Places,
    Weights,
    constant,
    corners,
    corners_in_c,
    exp,
)
from anchorcli.detector.schema import Positive


@final
class DeltaDecoding(Coder, frozen=True, tag="deltas"):
    """A shift of the center in anchor sizes and a factor of the size, each times its weight.

    `weights` are always for x, y, w and h, whatever the `order` of the columns.
    """

    weights: Weights
    order: Literal["xywh", "yxhw"] = "xywh"
    size: Literal["exp", "linear"] = "exp"
    min_growth: Positive | None = None
    max_growth: Positive | None = None

    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(f"d{axis}" for axis in self.order)

    @property
    def largest_raw(self) -> tuple[float, ...]:
        return inf, inf, 6 * self.weights[2], 6 * self.weights[3]

    @property
    def drops_inverted(self) -> bool:
        # A linear size can be negative, and MediaPipe discards such a box.
        return self.size == "linear"

    def encode(self, boxes: Floats, at: Places, offset: Floats) -> Floats:
        import numpy as np

        center, size = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        growth = np.log(size / at.size) if self.size == "exp" else size / at.size
        return self._reordered(np.hstack([(center - at.center) / at.size, growth]) * self.weights)

    def decode(self, values: Floats, at: Places) -> Floats:
        deltas = self._reordered(values) / constant(self.weights)
        growth = exp(deltas[:, 2:]) if self.size == "exp" else deltas[:, 2:]
        if self.min_growth or self.max_growth:
            growth = growth.clip(self.min_growth or -inf, self.max_growth or inf)
        return corners(at.center + deltas[:, :2] * at.size, at.size * growth)

    def decode_in_c(self) -> str:
        dx, dy, dw, dh = (
            f"v[{self.order.index(axis)}] / {weight!r}"
            for axis, weight in zip("xywh", map(float, self.weights), strict=True)
        )
        growth = "detector_exp({})" if self.size == "exp" else "({})"
        if self.min_growth or self.max_growth:
            low, high = self.min_growth or "-INFINITY", self.max_growth or "INFINITY"
            growth = f"detector_clip({growth}, {low}, {high})"
        center = f"cx + {dx} * w", f"cy + {dy} * h"
        return corners_in_c(*center, f"w * {growth.format(dw)}", f"h * {growth.format(dh)}")

    def keypoint_in_c(self) -> tuple[str, str]:
        (x, y), (across, down) = map(self.order.index, "xy"), self.weights[:2]
        return f"cx + p[{x}] * w / {across!r}", f"cy + p[{y}] * h / {down!r}"

    def keypoint_unit(self, at: Places) -> Floats:
        return at.size / constant(self.weights[:2])

    def decode_keypoints(self, offsets: Floats, at: Places) -> Floats:
        return super().decode_keypoints(offsets[..., ::-1] if self.order == "yxhw" else offsets, at)

    def _reordered(self, deltas: Floats) -> Floats:
        """(M, 4) columns from the head's order to x, y, w, h, or back."""
        return deltas if self.order == "xywh" else deltas.take((1, 0, 3, 2), 1)
