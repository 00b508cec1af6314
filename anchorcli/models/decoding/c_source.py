"""A settled decoder as one C99 file. The C itself is in `decoder.c.jinja`, and in each coder."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from msgspec.structs import replace

from anchorcli.base.errors import InputError, option, setting, worded
from anchorcli.base.shapes import Y_FIRST
from anchorcli.detector.coders import DistanceDecoding, YoloDecoding
from anchorcli.detector.coders.coder import LARGEST_EXPONENT
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import UNDECODED
from anchorcli.detector.resize import Letterbox, ShortSide
from anchorcli.models.decoding.c_text import only_pads, opening_comment, string_literal
from anchorcli.models.decoding.columns import Columns
from anchorcli.models.decoding.frame import (
    HIGHEST_PROBABILITY,
    LARGEST_VALUE,
    ROUNDING_ROOM,
    BoxPlan,
)
from anchorcli.models.decoding.postprocess import tie_margin

if TYPE_CHECKING:
    from anchorcli.models.decoding.decoder import Decoder

_TYPES = {"float32": "float", "float64": "double"}
_TYPES |= {name: f"{name}_t" for name in ("int8", "uint8", "int16", "uint16", "int32")}
_ROUNDED = {"floor": "floorf(%s)", "half-up": "floorf(%s + 0.5)", "half-even": "rintf(%s)"}
_DECIMAL = re.compile(r"(?<![\w.])\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)\b")
_VECTOR = 16  # Bytes: the narrowest vector registers.


def c_source(decoder: "Decoder", name: str, normalization: str | None) -> str:
    """The file's text, in which every name starts with `name`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(
            f"{name!r} cannot start a name in C.",
            f"Give {option('name')} up to 40 letters, digits and underscores, starting with a "
            "letter.",
        )
    if decoder.nms is None:
        remedy = worded(cli="Leave --no-nms out.", python="Leave nms=False out.")
        raise InputError(
            "the C file always applies NMS.", f"{remedy} An IoU of 1 suppresses nothing."
        )
    if decoder.nms.kind == "fast":
        raise InputError(
            "the C file cannot do Fast NMS, which needs every candidate's box in memory.",
            f"Use {setting('nms.kind', 'greedy')}, which keeps a few more boxes.",
        )
    boxes, scores, nms = decoder.box_plan, decoder.score_plan, decoder.nms
    if scores.logits.width > 65_535 or max(t.size for t in boxes.values.tensors) >= 2**31:
        raise InputError("these outputs are too large for the C file, which counts in 32 bits.")
    named = {"box": boxes.values, "keypoints": boxes.keypoints, "objectness": scores.objectness}
    parts = {key: part for key, part in (named | {"classes": scores.logits}).items() if part.width}
    types = {key: _c_type(decoder, key, part) for key, part in parts.items()}
    groups = {"image": (1, "0"), "level": ("DETECTOR_LEVELS", "candidate->level")}
    count, group = groups.get(nms.candidates_per, ("DETECTOR_END_CLASS", "candidate->class_id"))
    values = _box_values(boxes) | _score_values(decoder) | _resize_values(decoder)
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    source = environment.from_string(
        Path(__file__).with_name("decoder.c.jinja").read_text("utf-8")
    ).render(
        values,
        class_names=len(decoder.origin.class_names),
        shape=decoder.lattice.shape,
        levels=_levels(decoder.lattice, parts, boxes),
        base_first=decoder.lattice.levels[0].base_first,
        parts=types,
        quantized=any(boxes.values.quants),
        nms=nms,
        cap=nms.max_candidates and {"groups": count, "group": group},
        max_per_class=not nms.across_classes and nms.max_per_class,
        inclusive_anchors=decoder.detector.recipe.inclusive,
        min_score=float(np.float32(decoder.min_score)) and decoder.min_score,
        tie=tie_margin(boxes),
        largest_exponent=LARGEST_EXPONENT,
        largest_value=LARGEST_VALUE,
        highest_probability=HIGHEST_PROBABILITY,
        rounding_room=ROUNDING_ROOM,
    )
    source = _DECIMAL.sub(r"\g<0>f", source)
    words = {"detector_": f"{name}_", "DETECTOR_": f"{name.upper()}_"}
    words["@COMMENT@"] = opening_comment(decoder, normalization)
    words["@CLASS_NAMES@"] = ",\n    ".join(map(string_literal, decoder.origin.class_names))
    return re.sub(r"\b(detector|DETECTOR)_|@\w+@", lambda match: words[match[0]], source)


def _c_type(decoder: "Decoder", key: str, part: Columns) -> str:
    stored = {decoder.stored_types[block.tensor] for block in part.blocks}
    if len(stored) > 1 or not stored <= set(_TYPES):
        raise InputError(
            f"the C file cannot read the {key} from {' and '.join(sorted(stored))}.",
            f"Have the model give every level in one of {', '.join(_TYPES)}.",
        )
    return _TYPES[stored.pop()]


def _levels(lattice: Lattice, parts: dict[str, Columns], boxes: BoxPlan) -> list[dict[str, Any]]:
    """The rows of the file's table of levels."""
    rows, first_size = [], 0
    for position, level in enumerate(lattice.levels):
        numbers = [level.rows, level.columns, level.per_cell, first_size, level.stride]
        numbers += [level.x.step, level.y.step, level.x.offset, level.y.offset]
        if isinstance(boxes.coder, YoloDecoding) and boxes.form in UNDECODED:
            numbers.append(
                np.broadcast_to(boxes.coder.scale_xy, len(lattice.levels))[position].item()
            )
        blocks = []
        for part in parts.values():
            scale, zero = part.quants[part.blocks[position].tensor] or (1, 0)
            quant = [f"{zero:.9g}", scale] if any(part.quants) else []
            blocks.append([*part.blocks[position], *quant])
        rows.append({"numbers": numbers, "blocks": blocks, "sizes": level.wh})
        first_size += level.per_cell
    return rows


def _box_values(plan: BoxPlan) -> dict[str, Any]:
    """What the template needs in order to decode a box and its keypoints."""
    coder, raw, gain = plan.coder, plan.form in UNDECODED, ""
    if isinstance(coder, DistanceDecoding) and plan.values.width == 4:
        coder = replace(coder, bins=None)
    if raw:
        formula, keypoint = coder.decode_in_c(), coder.keypoint_in_c()
        if coder.keypoint_gain or coder.keypoint_shift:
            gain = f" * {coder.keypoint_gain or 1} + {coder.keypoint_shift}"
    else:
        x, y = (1, 0) if plan.form in Y_FIRST else (0, 1)
        low, high = "v[{0}]", "v[{1}]"
        if plan.form == "xywh":
            high = "(v[{0}] + v[{1}])"
        elif plan.form in ("cxcywh", "cycxhw"):
            low, high = "(v[{0}] - v[{1}] / 2)", "(v[{0}] + v[{1}] / 2)"
        formula = "/* The model has decoded the box already. */\n" + "\n".join(
            f"{axis}{corner} = {edge.format(k, k + 2)} * {unit};"
            for corner, edge in ((1, low), (2, high))
            for axis, k, unit in zip("xy", (x, y), plan.unit, strict=True)
        )
        keypoint = f"p[{x}] * {plan.keypoint_unit[0]}", f"p[{y}] * {plan.keypoint_unit[1]}"
    return {
        "boxes": plan,
        "coder": coder,
        "formula": formula,
        "uses_anchors": raw,
        "clamp": raw and plan.values.lattice.detector.recipe.clamp,
        "sized": raw and (coder.needs_sizes or plan.values.lattice.levels[0].x.clamp == "corners"),
        "scale_xy": raw and isinstance(coder, YoloDecoding),
        "keypoints": plan.keypoints.width and coder.keypoints,
        "keypoint_values": plan.keypoints.width // (coder.keypoints or 1),
        "keypoint_gain": gain,
        "keypoint": keypoint,
    }


def _score_values(decoder: "Decoder") -> dict[str, Any]:
    """What the template needs in order to scan the scores in the order in which they are stored."""
    plan, gated = decoder.score_plan, bool(decoder.score_plan.objectness.width)
    gate, first = plan.objectness if gated else plan.classes, int(plan.rules.background == "first")
    against_background = plan.activation == "softmax" and plan.background.width and not gated
    in_rows = all(block.column == 1 for block in gate.blocks) and gate.width >= _VECTOR
    across_cells = not (in_rows or plan.activation == "softmax") or gated
    levels = zip(gate.blocks, decoder.lattice.levels, strict=True)
    contiguous = all(b.cell == 1 or v.rows * v.columns == 1 for b, v in levels)
    stored = gate.tensors[gate.blocks[0].tensor].dtype
    words = "a class's lead over the background" if against_background else "a class's value"
    return {
        "rules": plan.rules,
        "activation": plan.activation,
        "first_class": first,
        "class_count": plan.classes.width,
        "score_width": plan.logits.width,
        "background": (0 if first else plan.classes.width) if against_background else None,
        "saturates": not gated and (plan.activation == "sigmoid" or against_background),
        "whole_products": plan.has_whole_products,
        "gate": "objectness" if gated else "classes",
        "gate_activation": plan.objectness_activation if gated else plan.activation,
        "gate_words": "the objectness" if gated else words,
        "across_cells": across_cells,
        "chunk": 8 * _VECTOR * contiguous
        if across_cells
        else gate.width // _VECTOR * _VECTOR * in_rows,
        "type_range": stored.kind != "f" and (np.iinfo(stored).min, np.iinfo(stored).max),
    }


def _resize_values(decoder: "Decoder") -> dict[str, Any]:
    """What the template needs in order to place an image as `Detector.place` does."""
    resize, multiple = known(decoder.detector.resize, "resize"), decoder.detector.input.multiple_of
    return {
        "resize": resize,
        "keeps_ratio": isinstance(resize, Letterbox | ShortSide),
        "rounded": _ROUNDED.get(getattr(resize, "rounding", "")),
        "padded_only": only_pads(decoder),
        "paddings": [getattr(resize, "pad_to", None) or 1, multiple],
    }
