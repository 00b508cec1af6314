"""Judging what overrides did to a detector: refusing likely mistakes, and noting surprises."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from anchorcli.base.errors import InputError, option, setting
from anchorcli.base.text import per_cell_text, short_number
from anchorcli.detector.faults import Fault, find_faults
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import key_of
from anchorcli.detector.schema import UNIT_WORDS

_LEAST_SCALE_OF_CELLS, _LEAST_SCALE_OF_PIXELS = 2, 4
"""MMDetection's scales count cells, and 2 is a plausible one. Where sizes are in pixels, a factor
of 2 is plausible instead, and Faster R-CNN's own scales start at 4."""


def judge_overrides(
    before: Detector | None, after: Detector, overrides: Mapping[str, Any]
) -> list[str]:
    """Notes on the change from `before` to `after`. An error by `check`'s rules is refused.

    `before` is None if the file forms no detector without the overrides.
    """
    tables = {key_of(name).partition(".")[0] for name in overrides}
    notes: list[str] = []
    if tables & {"resize", "input"} and "training" not in tables:
        notes += _training_notes(after)
    if not tables & {"anchors", "grid"}:
        return notes
    if before and "scales" in overrides and "sizes" not in overrides:
        _check_scales(before, after)
    known = _faults(before)
    for fault in _faults(after):
        # Stating that tiny sizes are pixels settles it. Rounding has a note at the real shape.
        settled = fault.rule == "units" and overrides.get("anchors.unit") == "pixels"
        if fault in known or fault.rule == "rounding":
            continue
        if fault.severity == "error" and not settled:
            raise InputError(f"with these overrides, {fault.message}", _remedy(fault, after))
        notes.append(f"with these overrides, {fault.message}")
    unit = after.recipe.unit
    if unit != "pixels" and {"sizes", "anchors"} & {*overrides} and "anchors.unit" not in overrides:
        notes.append(_unit_advice(after))
    if before:
        notes += _per_cell_notes(before, after, overrides)
        if "anchors" in overrides and _shares_anchors(before) and not _shares_anchors(after):
            notes.append(
                "this detector's own masks use an anchor on two levels, and yours do not. "
                'If your cfg kept those masks, give each level\'s anchors, separated by ";".'
            )
    return notes


def _faults(detector: Detector | None) -> list[Fault]:
    # The default shape may be one that the detector cannot take. The command reports that.
    with suppress(InputError):
        return find_faults(detector.lattice(skip_empty=True)) if detector else []
    return []


def _remedy(fault: Fault, detector: Detector) -> str:
    if fault.rule == "units" and detector.recipe.unit != "pixels":
        return _unit_advice(detector).capitalize()
    if fault.rule == "units":
        return (
            f"State their unit: add {setting('anchors.unit', 'step')} for cells, as in a YOLOv5 "
            "checkpoint, or the same with input for fractions, or with pixels to insist."
        )
    if fault.rule == "reversed-order":
        strides = ",".join(map(str, detector.grid.strides))
        return (
            f"Give the groups in the order of the strides, {strides}. If the model was trained "
            "as you gave them, write them in a detector file."
        )
    return fault.remedy


def _unit_advice(detector: Detector) -> str:
    return (
        f"this detector's sizes are in {UNIT_WORDS[detector.recipe.unit]}; "
        f"for pixels, add {setting('anchors.unit', 'pixels')}."
    )


def _check_scales(before: Detector, after: Detector) -> None:
    """Refuse factors that read as what the framework's own config calls `scales`."""
    least = _LEAST_SCALE_OF_PIXELS if after.recipe.unit == "pixels" else _LEAST_SCALE_OF_CELLS
    old, new = (_values(detector, "scale") for detector in (before, after))
    if not old or not new or not old[0] < least <= new[0]:
        return
    if after.recipe.unit != "step":
        own = f"set the sizes in pixels with {option('sizes')}"
    elif len(new) == 1:
        own = f"use {option('sizes', short_number(new[0]))}"
    else:
        own = f"add {option('sizes', 1)}"
    raise InputError(
        f"{option('scales')} multiplies the sizes that this detector already has, but "
        f"{','.join(map(short_number, new))} reads like the scales of a framework's config.",
        f"For that meaning, {own}. If you mean factors, give {option('sizes')} as well.",
    )


def _per_cell_notes(
    before: Detector, after: Detector, overrides: Mapping[str, Any]
) -> Iterator[str]:
    old, new = before.per_cell, after.per_cell
    if old == new or (len(old) != len(new) and {*old} == {*new}):
        return
    sizes = _values(before, "size")
    one_size_left = len(_values(after, "size")) == len(_values(after, "scale")) == 1
    if "sizes" in overrides and len(sizes) > 1 and one_size_left:
        scales = ",".join(short_number(size / sizes[0], 4) for size in sizes)
        way = f"give {len(sizes)} sizes per level or add {option('scales', scales)}"
    else:
        way = "give as many values as `anchorcli config` shows for this detector"
    was, now = per_cell_text(old, ","), per_cell_text(new, ",")
    yield (
        f"the overrides change the anchors per cell from {was} to {now}, so a "
        f"trained head no longer fits. To keep the number, {way}."
    )


def _training_notes(detector: Detector) -> Iterator[str]:
    own = [key for key in ("sizes", "resize") if getattr(detector.training, key, None)]
    if own:
        yield (
            f"training is still resized by training.{own[0]}, which does not follow `resize` or "
            f"`input`. Set that too, or give {option('shape')}."
        )


def _shares_anchors(detector: Detector) -> bool:
    levels = [set(level) for level in detector.base_anchors]
    return detector.recipe.has_sizes and len(set().union(*levels)) < sum(map(len, levels))


def _values(detector: Detector, field: str) -> list[float]:
    """The distinct sizes or scales on the first level, in ascending order."""
    return sorted({getattr(base, field) for base in detector.base_anchors[0]} - {None})
