"""Leaving out the outputs that a model gives beside its boxes and scores."""

from collections.abc import Sequence

from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import known
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.layout.axes import Output, group_outputs

MASKS = 32
"""The mask coefficients per anchor in YOLOv5, YOLOv7, YOLOv8 and YOLACT."""


def needed_outputs(
    tensors: Sequence[Tensor], chosen: Sequence[int], lattice: Lattice, notes: list[str]
) -> list[Output]:
    """The outputs that the `chosen` ones of `tensors` form, without masks and repeated levels."""
    kept = [position for position in chosen if not _holds_prototypes(tensors[position], lattice)]
    if all(MASKS in tensor.shape for tensor in tensors):
        kept = list(chosen)  # They may be a level that the detector lacks.
    outputs = group_outputs(tensors, kept, lattice)
    if len(kept) < len(chosen):
        notes.append("ignored the prototypes of the masks")
        others = [output for output in outputs if output.width != MASKS]
        outputs = others if len(others) == len(outputs) - 1 else outputs
    # YOLOv5 and YOLOv7 return their decoded rows, and then the feature maps that those came from.
    coder, joined = known(lattice.detector.decoding, "decoding"), [o for o in outputs if o.joined]
    box_width = coder.box_width + coder.keypoints * coder.keypoint_values
    if len(outputs) == 2 and len(joined) == 1 and outputs[0].width == outputs[1].width > box_width:
        notes.append("ignored the feature maps, which repeat the rows")
        return joined
    return outputs


def _holds_prototypes(tensor: Tensor, lattice: Lattice) -> bool:
    """Whether `tensor` has a plane per mask coefficient, at twice the finest level's resolution."""
    rows, columns = max((2 * level.rows, 2 * level.columns) for level in lattice.levels)
    return tensor.shape[-3:] in ((MASKS, rows, columns), (rows, columns, MASKS))
