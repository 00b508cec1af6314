"""Leaving out the outputs that a model gives beside its boxes and scores."""

from collections.abc import Sequence

from anchorcli.detector.dimensions import MASKS, is_prototypes
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import known
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.columns import SLACK, Columns, are_probabilities
from anchorcli.models.decoding.layout.axes import Output, group_outputs


def needed_outputs(
    tensors: Sequence[Tensor], chosen: Sequence[int], lattice: Lattice, notes: list[str]
) -> tuple[list[Output], int]:
    """The outputs that the `chosen` ones of `tensors` form, without masks and repeated levels.

    The number is that of the mask coefficients which end a single output's columns.
    """
    kept = [position for position in chosen if not _holds_prototypes(tensors[position], lattice)]
    if all(MASKS in tensor.shape for tensor in tensors):
        kept = list(chosen)  # They may be a level that the detector lacks.
    outputs = group_outputs(tensors, kept, lattice)
    has_masks = len(kept) < len(chosen)
    if has_masks:
        notes.append("ignored the prototypes of the masks")
        others = [output for output in outputs if output.width != MASKS]
        if len(others) == len(outputs) - 1:
            return others, 0
    # YOLOv5 and YOLOv7 return their decoded rows, and then the feature maps that those came from.
    coder, joined = known(lattice.detector.decoding, "decoding"), [o for o in outputs if o.joined]
    box_width = coder.box_width + coder.keypoints * coder.keypoint_values
    if len(outputs) == 2 and len(joined) == 1 and outputs[0].width == outputs[1].width > box_width:
        notes.append("ignored the feature maps, which repeat the rows")
        outputs = joined
    ends_in_masks = has_masks and len(outputs) == 1 and outputs[0].width > MASKS + 4
    return outputs, MASKS if ends_in_masks else 0


def without_sum_of_scores(outputs: list[Columns], notes: list[str]) -> list[Columns]:
    """The outputs beside the boxes, without the sum of the classes that Rockchip's exports add."""
    rules = outputs[0].lattice.detector.scores
    if len(outputs) != 2 or not rules or rules.objectness:
        return outputs
    classes, total = sorted(outputs, key=lambda output: -output.width)
    # An objectness is lower than the classes on the background, and a sum never is.
    is_sum = total.width == 1 and (total.highest() >= classes.highest() - SLACK).all()
    if not is_sum or not are_probabilities(classes):
        return outputs
    notes.append("ignored the sum of the scores")
    return [classes]


def _holds_prototypes(tensor: Tensor, lattice: Lattice) -> bool:
    finest, shape = max((k.rows, k.columns) for k in lattice.levels), tensor.shape[-3:]
    return is_prototypes(shape[0], shape[1:], finest) or is_prototypes(shape[-1], shape[:2], finest)
