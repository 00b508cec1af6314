"""The `training` table, from MMDetection's train pipeline."""

from typing import Any

from anchorcli.configs.levels import short_side, zoom_range
from anchorcli.configs.mmdetection.pipelines import (
    LETTERBOXES,
    RESIZERS,
    TOP_LEFT_LETTERBOX,
    Pipeline,
)
from anchorcli.configs.parsers.settings import (
    NUMBER,
    NUMBERS,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WORD,
    Settings,
)
from anchorcli.configs.reading import Reading

_BATCH_SIZERS = ("BatchSyncRandomResize", "YOLOXBatchSyncRandomResize")


def read_training(reading: Reading, train: Pipeline) -> None:
    """Read the crop, the sizes and the filter, and name the other steps that move boxes."""
    if not train.steps:
        return
    reading.table("training", train.steps[0].start)
    followed = _crop(reading, train)
    if train.scales():
        _sizes(reading, train, windowed=bool(followed) and "Expand" not in followed)
        followed += [*RESIZERS, *LETTERBOXES]
    elif train.keeps_size() and reading.tables.get("resize") != {"kind": "none"}:
        reading.table("training", resize={"kind": "none"})
    if step := train.by_type.get("FilterAnnotations"):
        least = min(step.read("min_gt_bbox_wh", NUMBERS, [1.0]))
        least = max(least, reading.tables["training"].get("min_side", 0))
        reading.table("training", step.start, min_side=least)
    for step in filter(None, map(train.by_type.get, _BATCH_SIZERS)):
        sides, gap = step.read("random_size_range", SIDES), step.read("size_divisor", SIDE, 32)
        reading.table("training", step.start, sizes=list(range(sides[0], sides[-1] + 1, gap)))
    followed += ["FilterAnnotations", *_BATCH_SIZERS]
    if train.keeps_size():
        followed += RESIZERS
    reading.unmodeled(*(kind for kind in train.moving_steps() if kind not in followed))


def _crop(reading: Reading, train: Pipeline) -> list[str]:
    """Read the one crop, with its zoom, and return the types of the steps that make it."""
    if step := train.by_type.get("MinIoURandomCrop"):
        expand = train.by_type.get("Expand")
        most = max(expand.read("ratio_range", POSITIVES, [1.0, 4.0])) if expand else 1
        crop: dict[str, Any] = {"kind": "ssd", "zoom_out": most, "every_object": True}
        if step.has("min_ious"):
            crop["min_ious"] = [*step.read("min_ious", NUMBERS), 0]
        reading.table("training", step.start, crop=crop, min_visible=0.5)
        return ["MinIoURandomCrop", "Expand"]
    if step := train.by_type.get("RandomSquareCrop"):
        zooms = [1 / choice for choice in step.read("crop_choice", POSITIVES)]
        reading.table("training", step.start, zoom=zooms, crop={"kind": "window"}, min_visible=0.5)
        return ["RandomSquareCrop"]
    if kind := next((k for k in ("YOLOv5RandomAffine", "RandomAffine") if k in train.by_type), ""):
        _affine(reading, train.by_type[kind], "Mosaic" in train.by_type, kind != "RandomAffine")
        return [kind, "Mosaic"]
    step, scales = train.by_type.get("RandomCrop"), train.scales()
    if step and scales and train.sizing.has("ratio_range"):
        absolute = step.read("crop_type", WORD, "absolute").startswith("absolute")
        if absolute and sorted(step.read("crop_size", POSITIVES)) == sorted(scales[0]):
            # Cropping back to the size makes the range of factors a zoom.
            factors = train.sizing.read("ratio_range", POSITIVES)
            del train.sizing["ratio_range"]
            zoom = zoom_range(factors[0], factors[-1])
            reading.table("training", step.start, zoom=zoom, crop={"kind": "window"})
            return ["RandomCrop"]
    return []


def _affine(reading: Reading, step: Settings, mosaic: bool, filters: bool) -> None:
    factors = step.read("scaling_ratio_range", POSITIVES, [0.5, 1.5])
    # MMYOLO's step, which filters the boxes, centers the mosaic first. MMDetection's does not.
    pivot = "center" if filters else "corner"
    crop = {"kind": "mosaic", "pivot": pivot} if mosaic else {"kind": "window"}
    reading.table("training", step.start, zoom=zoom_range(factors[0], factors[-1]), crop=crop)
    if filters:
        reading.table("training", min_side=step.read("min_bbox_size", NUMBER, 2))
        reading.table("training", min_visible=step.read("min_area_ratio", NUMBER, 0.1))
    turns = {"max_rotate_degree": 10, "max_shear_degree": 2}
    reading.unmodeled(*(key for key, default in turns.items() if step.read(key, NUMBER, default)))


def _sizes(reading: Reading, train: Pipeline, windowed: bool) -> None:
    """Read the training resize and its sizes, where they differ from the test pipeline's."""
    scales, sizing = train.scales(), train.sizing
    ranged = sizing.read("multiscale_mode", WORD, "range") == "range"
    ranged = ranged and "RandomChoiceResize" not in train.by_type
    if sizing.has("ratio_range"):
        (width, height), ranged = scales[0], True
        factors = sizing.read("ratio_range", POSITIVES)
        scales = [(max(int(width * f), 1), max(int(height * f), 1)) for f in factors]
    tested = reading.tables["input"]
    similar = all(w * tested["height"] == h * tested["width"] for w, h in scales)
    rule, sizes = _rule(reading, train, scales, similar)
    if not similar and (windowed or rule["kind"] == "stretch"):
        reading.unmodeled(f"the proportions of the training input, {scales[0][1]}x{scales[0][0]}")
    line, default = sizing.line("scale"), rule.get("short", max(tested["height"], tested["width"]))
    reading.table("training", line, resize=None if rule == reading.tables.get("resize") else rule)
    if len(set(sizes)) > 1 and ranged:
        reading.table("training", line, sizes={"min": min(sizes), "max": max(sizes)})
    elif set(sizes) != {default}:
        reading.table("training", line, sizes=sizes)


def _rule(
    reading: Reading, train: Pipeline, scales: list[tuple[int, int]], similar: bool
) -> tuple[dict[str, Any], list[int]]:
    """The `resize` table, and the sides that `sizes` would hold for it.

    `sizes` can scale the whole input only if the scales have `similar` proportions to the input's.
    """
    own = reading.tables.get("resize", {})
    shorts, longs = [min(scale) for scale in scales], [max(scale) for scale in scales]
    if "RandomSquareCrop" in train.by_type:
        return {"kind": "short-side", "short": max(shorts), "rounding": "none"}, shorts
    letterboxed = bool(train.by_type.keys() & {"Mosaic", *LETTERBOXES})
    if not (letterboxed or train.sizing.read("keep_ratio", SWITCH)):
        return {"kind": "stretch"}, longs
    if similar and own.get("kind") == "letterbox":
        return own, longs
    if len(set(longs)) > 1:
        if similar:
            return TOP_LEFT_LETTERBOX, longs
        reading.unmodeled("the changing limit of the long side")
    short = own.get("short", max(shorts)) if len(set(shorts)) > 1 else shorts[0]
    return short_side(short, max(longs), train.multiple, own.get("rounding", "half-up")), shorts
