"""Plans for outputs whose model file says what they are. No value is looked at."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.output_rules import Activation, BoxForm, Layout
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.columns import Columns, Quant, dimensions_text
from anchorcli.models.decoding.frame import BoxPlan, ScorePlan
from anchorcli.models.decoding.layout.axes import group_outputs
from anchorcli.models.decoding.layout.box_forms import box_plan
from anchorcli.models.decoding.layout.head import Head


class StatedHead(NamedTuple):
    """Everything about a model's outputs that is otherwise inferred from their values."""

    contents: Sequence[Mapping[str, int]]
    """For each tensor, an anchor's columns in order, as in `{"box": 4, "classes": 80}`.

    The other parts are `keypoints`, `objectness` and `spare`. A spare tensor has `{}`.
    """
    layout: Layout
    boxes: BoxForm
    activation: Activation
    """What the classes and the objectness still need."""
    fractions: bool = False
    """Whether decoded boxes are fractions of the input, and not its pixels."""
    keypoint_fractions: bool = False

    def plans(
        self, lattice: Lattice, tensors: Sequence[Tensor], quants: Sequence[Quant | None]
    ) -> tuple[BoxPlan, ScorePlan]:
        """How to read the boxes and the scores of tensors like these."""
        parts: dict[str, Columns] = {}
        for widths in filter(None, self.contents):
            members = [k for k, other in enumerate(self.contents) if other == widths]
            output, *others = group_outputs(tensors, members, lattice)
            transposed = {layout == "channels-first" for layout in output.layouts}
            is_as_wide = not others and output.width == sum(widths.values())
            if not is_as_wide or (self.layout == "channels-first") not in transposed:
                listed = ", ".join(f"{width} {part}" for part, width in widths.items())
                raise InputError(
                    f"the tensor {dimensions_text(tensors[members[0]])} does not hold "
                    f"{listed} columns as {self.layout}.",
                    "Check that the description is of this model.",
                )
            parts |= replace(output, quants=quants).columns(self.layout).cut(widths)
            if "box" in widths:
                rows = output.rows(self.layout)
        head = Head.of(parts).without_idle_class()
        boxes = box_plan(head.boxes, head.keypoints, self.boxes)
        boxes = boxes.in_fractions(boxes=self.fractions, keypoints=self.keypoint_fractions)
        return boxes._replace(rows=rows), head.score_plan(self.activation, self.activation)
