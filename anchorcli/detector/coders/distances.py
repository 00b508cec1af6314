"""`kind = "distances"`: the coder of FCOS, SCRFD and YOLOv8."""

from typing import final

from anchorcli.detector.coders.coder import Coder, Floats, Places
from anchorcli.detector.schema import Side


@final
class DistanceDecoding(Coder, frozen=True, tag="distances"):
    """The distances from the anchor's center to the left, top, right and bottom, in strides.

    With `bins`, each distance is the mean of a softmax over that many values.
    """

    bins: Side | None = None

    @property
    def target_names(self) -> tuple[str, ...]:
        return "left", "top", "right", "bottom"

    @property
    def largest_raw(self) -> tuple[float, ...]:
        return (self.bins or 32,) * 4

    @property
    def box_width(self) -> int:
        return 4 * (self.bins or 1)

    @property
    def needs_sizes(self) -> bool:
        return False

    def encode(self, boxes: Floats, at: Places, offset: Floats) -> Floats:
        return (boxes - at.center[:, [0, 1, 0, 1]]) * (-1, -1, 1, 1) / at.stride[:, :1]

    def decode(self, values: Floats, at: Places) -> Floats:
        import numpy as np

        if values.shape[1] > 4:  # Some exports have already summed the bins.
            logits = values.reshape(len(values), 4, values.shape[1] // 4)
            weights = np.exp(logits - logits.max(-1, keepdims=True))
            values = weights @ np.arange(logits.shape[-1], dtype=float) / weights.sum(-1)
        pixels = values * at.stride[:, :1]
        return np.concatenate((at.center - pixels[:, :2], at.center + pixels[:, 2:]), 1)

    def decode_in_c(self) -> str:
        edges = "x1 = cx -", "y1 = cy -", "x2 = cx +", "y2 = cy +"
        lines = [f"{edge} v[{k}] * level->stride;" for k, edge in enumerate(edges)]
        return "\n".join([_BIN_MEANS.format(bins=self.bins), *lines] if self.bins else lines)


_BIN_MEANS = """\
for (int side = 0; side < 4; side++) {{ /* Each distance is the mean of a softmax. */
    const float *bins = v + side * {bins};
    float top = bins[0], total = 0, sum = 0;
    for (int k = 1; k < {bins}; k++) top = DETECTOR_HIGHER(top, bins[k]);
    for (int k = 0; k < {bins}; k++) {{
        const float weight = expf(bins[k] - top);
        total += weight;
        sum += weight * k;
    }}
    v[side] = sum / total;
}}"""
