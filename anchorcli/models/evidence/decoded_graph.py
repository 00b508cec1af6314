"""Reading a graph that decodes its own boxes, by running only what follows its convolutions.

When every convolution gives 0, a column that still differs from cell to cell is a coordinate, one
that holds a half has been through a sigmoid, and one that holds 0 is passed on as it is. So the
graph itself says what its outputs are, and no photo is needed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.detector.anchors import places
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector, known
from anchorcli.detector.output_rules import Scores
from anchorcli.models.decoding.columns import SLACK, Columns
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.decoding.layout.axes import row_layout_first
from anchorcli.models.decoding.layout.decoded import are_fractions, followed_format
from anchorcli.models.decoding.layout.plan import as_tensors
from anchorcli.models.decoding.layout.spare_outputs import needed_outputs
from anchorcli.models.decoding.layout.stated import StatedHead
from anchorcli.models.files.model import QUANTIZED, Model

PROBES = (0, 1)
"""Values for the convolutions to give. The first shows the anchors, and the second the formula.

At 0.5, the sizes of YOLOv3 and YOLOv5 differ by only 6%, which is within an int8 model's rounding.
"""
_NEGATIVE = -8
"""A value that stays below 0 even in the coarsest quantization, unless it meets a sigmoid."""
_SIZE_ERRORS = 4
"""A size goes through a square or an exponential, which multiplies its rounding error."""
_OUTPUT_STEPS = 2
"""A corner is a center and half a size, each of which the output rounds to its own step.

That step spans the largest box, which may be three times the input. Two such int8 YOLOv5s were
off by 1.3 steps.
"""

_PARTS = {"b": "box", "k": "keypoints", "K": "keypoints", "o": "objectness", "s": "classes"}


def read_head(model: Model, detector: Detector) -> tuple[StatedHead, tuple[int, ...]] | None:
    """What the outputs hold and the shape of their keypoints, if their boxes lie on these grids."""
    lattice, rules = detector.lattice(), known(detector.scores, "scores")
    still, moved = (as_tensors(model.run_tail(value)) for value in PROBES)
    quants = [tensor.quant for tensor in model.outputs]
    needed, _ = needed_outputs(still, range(len(still)), lattice, [])
    outputs = [replace(output, quants=quants) for output in needed]
    transposed = {output.layouts == {"channels-first"} for output in outputs}
    if len(transposed) > 1:
        return None
    for layout in row_layout_first(lattice):
        if (layout == "channels-first") not in transposed:
            continue
        tables = [output.columns(layout) for output in outputs]
        kinds = "|".join(_column_kinds(model, table) for table in tables)
        roles = _roles(kinds, rules)
        if roles is None:
            return None
        contents: list[dict[str, int]] = [{} for _ in still]
        parts: dict[str, Columns] = {}
        for output, table, letters in zip(outputs, tables, roles.split("|"), strict=True):
            widths = Counter(_PARTS.get(letter, "spare") for letter in letters)
            parts |= table.on(moved).cut(widths)
            for member in output.members if set(widths) != {"spare"} else ():
                contents[member] = dict(widths)
        if box_format := followed_format(parts["box"]):
            points, values = parts.get("keypoints"), 3 if "K" in roles else 2
            head = StatedHead(
                contents,
                layout,
                box_format,
                activation="none" if re.search("[hf]", kinds) else rules.activation,
                fractions=are_fractions(parts["box"].sample),
                keypoint_fractions=points is not None and are_fractions(points.sample),
            )
            return head, (points.width // values, values) if points else ()
    return None


def _column_kinds(model: Model, table: Columns) -> str:
    """A letter per column: it `v`aries, or is always `0`, a `h`alf, `1`, or another `f`raction."""
    rows = table.sample
    first = rows[0]
    if (first == 0).any():
        # Where scores share an 8-bit scale with boxes in pixels, a half is rounded down to 0.
        lowest = table.on(as_tensors(model.run_tail(_NEGATIVE))).sample[0]
        first = np.where((first == 0) & (lowest == 0), 0.5, first)
    is_near = [np.abs(first - value) <= SLACK for value in (0.5, 1)]
    tests = [np.ptp(rows, axis=0) > SLACK, first == 0, *is_near]
    return "".join(np.select(tests, ["v", "0", "h", "1"], "f"))


def _roles(kinds: str, rules: Scores) -> str | None:
    """`kinds` with a letter of `_PARTS` for each column in use, or None if they form no head."""
    # A box's size may be the same in every cell, but its center is not.
    box = re.search(r"\bvv\w\w\b", kinds) or re.search(r"vv\w\w", kinds)
    if not box:
        return None
    roles = f"{kinds[: box.start()]}bbbb{kinds[box.end() :]}"
    # A keypoint's third value is its visibility. Such keypoints always come last.
    roles = re.sub(r"(vvh)+\b", lambda run: "K" * len(run[0]), roles)
    roles = roles.replace("vv", "kk")
    scores = "[hf]" if re.search("[hf]", roles) else "0"
    if "h" in roles and "f" in roles:  # The classes are already multiplied by the objectness.
        scores = "f"
    roles = re.sub(scores, "s", roles)
    if rules.objectness and scores != "f" and roles.count("s") > 1:
        roles = roles.replace("s", "o", 1)
    runs = [name for name, _ in groupby(roles, _PARTS.get) if name]
    has_classes = roles.count("s") > (rules.background != "none")
    return roles if has_classes and len(set(runs)) == len(runs) else None


def decodes_alike(model: Model, decoder: Decoder, probes: Sequence[float] = PROBES) -> bool:
    """Whether the graph's boxes are those that the decoder's anchors and formula give."""
    anchors, plan = np.arange(decoder.lattice.total), decoder.box_plan
    quant = plan.values.quants[plan.values.blocks[0].tensor] if plan.values.is_quantized else None
    step = quant[0] * max(plan.unit) if quant else 0
    for value in probes:
        theirs = decoder.read(*model.run_tail(value)).boxes(anchors)
        if not same_boxes(decoder.lattice, value, theirs, model.precision, step):
            return False
    return True


def probe_boxes(lattice: Lattice, value: float) -> Floats:
    """(N, 4): every anchor's box, if all of its raw values are `value`."""
    coder = known(lattice.detector.decoding, "decoding")
    values = np.full((lattice.total, coder.box_width), float(value))
    return coder.decode(values, places(lattice, np.arange(lattice.total)))


def same_boxes(
    lattice: Lattice, value: float, theirs: Floats, precision: float, step: float = 0
) -> bool:
    """Whether `theirs` are the lattice's `probe_boxes`.

    They were computed with a relative `precision`, and then rounded to a `step` in pixels.
    """
    ours = probe_boxes(lattice, value)
    sizes = np.tile(ours[:, 2:] - ours[:, :2], 2)
    rounding = max(precision * max(lattice.shape), _OUTPUT_STEPS * step)
    slack = rounding + precision * _SIZE_ERRORS * sizes
    # Quantization cuts off a box that reaches far past the input.
    inside = ((ours >= 0) & (ours <= lattice.shape[::-1] * 2)).all(1)
    may_be_cut = ~inside & (precision >= QUANTIZED)
    return bool((np.abs(theirs - ours) <= slack)[~may_be_cut].all())
