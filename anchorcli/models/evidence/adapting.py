"""Fitting a detector to a model file, and telling where the file contradicts it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import structs

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.model import Detector, known
from anchorcli.detector.overrides import apply_overrides
from anchorcli.detector.presets import preset_tables
from anchorcli.detector.resize import Input, NoResize, Stretch
from anchorcli.models.evidence.decoded_graph import PROBES, probe_boxes, same_boxes
from anchorcli.models.evidence.final_boxes import extra_columns
from anchorcli.models.files.model import QUANTIZED, Model

_PLACEHOLDER = 3
"""In strides, the side of an anchor of unknown size. The presets' lie on both sides of it."""


class AdaptedPreset(NamedTuple):
    """A preset that has a model's grids, once these `changes` are made to it."""

    name: str
    detector: Detector
    changes: dict[str, Any]
    is_guess: bool
    """Whether its anchors' sizes are placeholders."""
    other_size: bool


def adapted_presets(model: Model, names: Iterable[str]) -> Iterator[AdaptedPreset]:
    """Those of the presets `names` that can be given the model's grids."""
    formulas = set()
    for name in names if model.levels else ():
        tables = preset_tables(name)
        for changes, is_guess in _adaptations(model, tables):
            with suppress(InputError):
                detector = from_tables(apply_overrides(tables, changes))
                if not _has_the_grids(model, detector):
                    continue
                # Once their sizes are gone, presets with the same formula are the same.
                formula = (detector.decoding, detector.scores, detector.grid.offset)
                if not (is_guess and formula in formulas):
                    other_size = detector.input.shape != model.shape
                    yield AdaptedPreset(
                        name, for_model(model, detector), changes, is_guess, other_size
                    )
                formulas.add(formula)
                break


def for_model(model: Model, detector: Detector) -> Detector:
    """`detector` at the model's one input size, with the keypoints that its metadata states."""
    own = detector.input
    multiple = 1 if any(side % own.multiple_of for side in model.shape) else own.multiple_of
    resize = Stretch() if isinstance(detector.resize, NoResize) else detector.resize
    detector = structs.replace(
        detector, input=Input(*model.shape, multiple, own.fixed), resize=resize
    )
    keypoints, coder = model.graph.metadata.keypoints, detector.decoding
    if not (coder and keypoints[1:] in ((2,), (3,))):
        return detector
    if coder.keypoint_gain is None:
        # Ultralytics dropped this scaling of the keypoints together with the bins.
        gain, shift = (2, -0.5) if coder.box_width > 4 else (1, 0)
        coder = structs.replace(coder, keypoint_gain=gain, keypoint_shift=shift)
    order = [dict.fromkeys(("box", "classes", "keypoints"), 0)]
    return with_keypoints(structs.replace(detector, decoding=coder), keypoints, order)


def with_keypoints(
    detector: Detector, keypoints: tuple[int, ...], contents: Sequence[Mapping[str, int]]
) -> Detector:
    """`detector` with this number of keypoints and values of each, in the outputs' order."""
    coder, (count, values) = known(detector.decoding, "decoding"), keypoints or (0, 2)
    changes: dict[str, Any] = {"keypoints": count, "keypoint_values": values}
    for parts in contents:
        if {"box", "classes", "keypoints"} <= set(parts):
            changes["columns"] = tuple(part for part in parts if part != "spare")
    return structs.replace(detector, decoding=structs.replace(coder, **changes))


def has_stated_channels(model: Model, detector: Detector) -> bool:
    """Whether the convolutions make just the detector's box, and what Ultralytics states."""
    box = known(detector.decoding, "decoding").box_width
    channels = {box + len(model.classes) + extra_columns(model)}
    return bool(model.graph.metadata.task) and {k.channels for k in model.levels} == channels


def contradiction(model: Model, own: Detector, named: Detector) -> str:
    """What the file's `own` detector has that the `named` one does not, if anything."""
    coder, other = known(own.decoding, "decoding"), known(named.decoding, "decoding")
    ours, theirs = own.lattice(), for_model(model, named).lattice()
    grids = [[(k.rows, k.columns, k.per_cell) for k in each.levels] for each in (ours, theirs)]
    if grids[0] != grids[1]:
        return "other grids, or another number of anchors per cell"
    if coder.keypoints and other.keypoints not in (0, coder.keypoints):
        return counted(coder.keypoints, "keypoint")
    if (type(coder), coder.box_width) != (type(other), other.box_width):
        return "another formula for its boxes"
    precision = model.precision if model.graph.metadata.anchors is None else QUANTIZED
    for value, difference in zip(PROBES, ("other anchors", "other weights"), strict=True):
        if not same_boxes(theirs, value, probe_boxes(ours, value), precision):
            return difference
    return ""


def _adaptations(model: Model, tables: Tables) -> Iterator[tuple[dict[str, Any], bool]]:
    """Overrides that might give a preset the model's grids, and whether they lose its sizes."""
    yield {}, False
    strides = list(model.strides)
    cleared = {f"grid.{key}": None for key in ("levels", "last_convs") if key in tables["grid"]}
    yield {"strides": strides, **cleared}, False
    with suppress(InputError):
        preset = from_tables(tables)
        counts = model.per_cell or preset.per_cell[:1] * len(strides)
        if preset.recipe.has_sizes and (model.per_cell or len(set(preset.per_cell)) == 1):
            sizes = [[[_PLACEHOLDER * s] * 2] * n for s, n in zip(strides, counts, strict=True)]
            yield {"strides": strides, **cleared, "anchors": {"kind": "table", "wh": sizes}}, True


def _has_the_grids(model: Model, detector: Detector) -> bool:
    rows, columns = map(detector.grid.cells, model.shape)
    counts = detector.per_cell if model.per_cell else [0] * len(rows)
    theirs = zip(model.levels, model.per_cell or [0] * len(model.levels), strict=True)
    ours = zip(rows, columns, counts, strict=True)
    return sorted(ours) == sorted((level.rows, level.columns, n) for level, n in theirs)
