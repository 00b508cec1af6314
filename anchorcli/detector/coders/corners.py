"""`kind = "corners"`: keras-retinanet's coder."""

from math import inf
from typing import final

from anchorcli.detector.coders.coder import Coder, Floats, Places, Weights, corners


@final
class CornerDecoding(Coder, frozen=True, tag="corners"):
    """A shift of each of the anchor's four edges in anchor sizes, times its weight."""

    weights: Weights

    @property
    def target_names(self) -> tuple[str, ...]:
        return "dx1", "dy1", "dx2", "dy2"

    @property
    def largest_raw(self) -> tuple[float, ...]:
        return inf, inf, 6 * self.weights[2], 6 * self.weights[3]

    def encode(self, boxes: Floats, at: Places, offset: Floats) -> Floats:
        return (boxes - corners(at.center, at.size)) / at.size[:, [0, 1, 0, 1]] * self.weights

    def decode(self, values: Floats, at: Places) -> Floats:
        return corners(at.center, at.size) + values / self.weights * at.size[:, [0, 1, 0, 1]]

    def decode_in_c(self) -> str:
        edges = "x1 = cx - w / 2", "y1 = cy - h / 2", "x2 = cx + w / 2", "y2 = cy + h / 2"
        return "\n".join(
            f"{edge} + v[{k}] / {self.weights[k]!r} * {'wh'[k % 2]};"
            for k, edge in enumerate(edges)
        )

    def keypoint_in_c(self) -> tuple[str, str]:
        return f"cx + p[0] * w / {self.weights[0]!r}", f"cy + p[1] * h / {self.weights[1]!r}"

    def keypoint_unit(self, at: Places) -> Floats:
        return at.size / self.weights[:2]
