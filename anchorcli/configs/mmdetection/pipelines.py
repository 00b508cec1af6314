"""What MMDetection's test and train pipelines do to an image's size, and to its boxes."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.limits import MAX_SIDE
from anchorcli.configs.levels import short_side, typical_shape, zoom_range
from anchorcli.configs.parsers.mmengine import type_of
from anchorcli.configs.parsers.settings import (
    NUMBER,
    NUMBERS,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WORD,
    Kind,
    Settings,
    list_of,
)
from anchorcli.configs.reading import Reading
from anchorcli.detector.schema import Side
from anchorcli.detector.source import Line

_SCALES = Kind[list[list[int]]](list_of(list_of(Side)), "pairs of whole sizes")
_RESIZERS = ("Resize", "FixScaleResize", "RandomResize", "RandomChoiceResize")
_LETTERBOXES = ("YOLOv5KeepRatioResize", "LetterResize")
_MIN_IOUS = [0.1, 0.3, 0.5, 0.7, 0.9]
_CHOICES = ("RandomChoice", "AutoAugment")
# Steps that leave the boxes' sizes and shapes alone, or only hold other steps.
_HARMLESS = re.compile(
    r"Load|Flip|Normalize|Format|Collect|Pack|Tensor|Photo|Color|HSV|Hue|RGB|Gray|Blur|CLAHE|Bright"
    r"|Contrast|Gamma|Noise|Compression|Channel|Erasing|CutOut|Seg|Mask|Text|Remove|FrameSample"
    r"|^(Pad|Albu|OneOf|TransformBroadcaster)$"
)


class _Resizing(NamedTuple):
    """A `resize` table, or None if it is not modeled, and the input's height and width."""

    rule: dict[str, Any] | None
    shape: dict[str, int]
    line: Line


def read_test_pipeline(reading: Reading, config: Settings, model: Settings, ssd_side: int) -> None:
    """Read the input size and the resize."""
    steps = list(_steps(_pipeline(config, "test")))
    older = not config.has("test_dataloader") and (
        config.has("data") or any(s.has("img_scale") for s in steps)
    )
    reading.details["older"] = older
    sizing = _sizing(steps, older)
    if not steps or not (sizing.has("scale") or _unscaled(steps)):
        sizing.update(scale=(ssd_side,) * 2 if ssd_side else (1333, 800), keep_ratio=not ssd_side)
        reading.assume(f"Resize to {sizing['scale']}, since no test pipeline has a size", "input")
    if not sizing.has("scale"):
        multiple = _multiple(model, steps)
        reading.table("input", **typical_shape(800, 1333, multiple), multiple_of=multiple)
        reading.table("resize", kind="none")
        reading.assume("an image of 800x1333, since the test pipeline does not resize", "input")
        return
    first, *others = _scales(sizing)
    if others:
        reading.assume(f"the test scale {first}, the first of {len(others) + 1}", "input")
    rule, shape, line = _resizing(model, steps, sizing, first)
    reading.table("input", line, **shape)
    if not steps and (config.has("data") or config.has("train_dataloader")):
        reading.leave_out("resize", "the config has datasets, but no test pipeline")
    elif rule:
        reading.table("resize", line, **rule)
    else:
        reading.leave_out("resize", "the test pipeline's resizing and padding are not modeled")


def _pipeline(config: Settings, phase: str) -> list[Settings]:
    """A dataset's steps, followed by those of the datasets that wrap it."""
    for dataset in (
        config.block(f"{phase}_dataloader").blocks("dataset"),
        config.block("data").blocks(phase),
    ):
        steps: list[Settings] = []
        while dataset:
            steps = (dataset[0].blocks("pipeline") or _early_steps(dataset[0])) + steps
            dataset = dataset[0].blocks("dataset") or dataset[0].blocks("datasets")
        if steps:
            return steps
    return config.blocks(f"{phase}_pipeline")


def _early_steps(dataset: Settings) -> list[Settings]:
    """Before version 1.0 there were no pipelines, and the dataset had their settings."""
    if not dataset.has("img_scale"):
        return []
    resize, pad = Settings(dataset.start), Settings(dataset.start)
    resize.update(
        type="Resize",
        keep_ratio=dataset.get("resize_keep_ratio"),
        multiscale_mode=dataset.get("multiscale_mode", "value"),
    )
    resize.put("img_scale", dataset["img_scale"], dataset.line("img_scale"))
    pad.update(type="Pad", size_divisor=dataset.get("size_divisor"))
    extra = Settings(dataset.start)
    extra["type"] = "extra_aug"
    return [resize, pad, extra] if dataset.has("extra_aug") else [resize, pad]


def _steps(steps: list[Settings]) -> Iterator[Settings]:
    """Each step and those within it. Of a choice among pipelines, the first is followed."""
    for step in steps:
        yield step
        inner = Settings(step.start)
        inner["transforms"] = listed = step.get("transforms", step.get("policies"))
        if type_of(step) in _CHOICES and isinstance(listed, list | tuple) and listed:
            inner["transforms"] = listed[0]
        yield from _steps(inner.blocks("transforms"))


def _sizing(steps: list[Settings], older: bool) -> Settings:
    """The resizing steps' settings, merged. Version 2 has the test size on the step around them."""
    sizing = Settings(steps[0].start if steps else Line())
    # Version 3 changed this default.
    sizing["keep_ratio"] = older
    for step in steps:
        if "Resize" in type_of(step) or type_of(step) in ("MultiScaleFlipAug", "Mosaic"):
            for key in filter(step.has, ("img_scale", "scale", "scales")):
                sizing.put("scale", step[key], step.line(key))
            for key in filter(step.has, ("keep_ratio", "ratio_range", "multiscale_mode")):
                sizing.put(key, step[key], step.line(key))
    return sizing


def _unscaled(steps: list[Settings]) -> bool:
    factors = [step["scale_factor"] for step in steps if step.has("scale_factor")]
    resizers = [step for step in steps if "Resize" in type_of(step)]
    return all(factor in (1, [1], (1, 1)) for factor in factors) and bool(factors or not resizers)


def _scales(sizing: Settings) -> list[tuple[int, int]]:
    """Each listed width and height."""
    scale = sizing["scale"]
    nested = isinstance(scale, list | tuple) and scale and isinstance(scale[0], list | tuple)
    pairs = sizing.read("scale", _SCALES) if nested else [sizing.read("scale", SIDES)]
    return [(pair[0], pair[-1]) for pair in pairs]


def _multiple(model: Settings, steps: list[Settings]) -> int:
    divisors = [step.read("size_divisor", SIDE, 1) for step in steps if type_of(step) == "Pad"]
    return max(1, model.block("data_preprocessor").read("pad_size_divisor", SIDE, 1), *divisors)


def _resizing(
    model: Settings, steps: list[Settings], sizing: Settings, scale: tuple[int, int]
) -> _Resizing:
    (width, height), multiple, line = scale, _multiple(model, steps), sizing.line("scale")
    kinds = [k for k in map(type_of, steps) if k != "Pad" and re.search("Resize|Pad|Crop", k)]
    modeled = (
        len(kinds) <= 1
        and set(kinds) <= set(_RESIZERS)
        and not any(s.has("scale_factor") for s in steps)
    )
    pads = [s for s in steps if type_of(s) == "Pad" and (s.has("size") or s.get("pad_to_square"))]
    padded = pads[0].read("size", SIDES, [max(scale)] * 2) if pads else scale
    shape = {"height": height, "width": width}
    if kinds and set(kinds) <= set(_LETTERBOXES):
        letterbox = steps[[type_of(step) for step in steps].index(kinds[-1])]
        rule: dict[str, Any] = {"kind": "letterbox", "align": "center", "rounding": "half-even"}
        rule |= {"pad_to": 32} if letterbox.read("use_mini_pad", SWITCH, False) else {}
        modeled = kinds[-1] == "LetterResize" and (
            len(kinds) > 1 or letterbox.read("allow_scale_up", SWITCH, True)
        )
        return _Resizing(rule if modeled else None, shape, line)
    keep_ratio = sizing.read("keep_ratio", SWITCH)
    if (keep_ratio and sorted(padded) != sorted(scale)) or (keep_ratio and not pads):
        rounding = "floor" if "FixScaleResize" in kinds else "half-up"
        rule = short_side(min(scale), max(scale), multiple, rounding)
        shape = typical_shape(min(scale), max(scale), multiple)
        return _Resizing(rule if modeled and not pads else None, shape, line)
    modeled = (
        modeled and sorted(padded) == sorted(scale) and not (height % multiple or width % multiple)
    )
    rule = (
        {"kind": "letterbox", "align": "top-left", "rounding": "half-up"}
        if keep_ratio
        else {"kind": "stretch"}
    )
    shape = {name: round_up_to(side, multiple) for name, side in shape.items()}
    return _Resizing(rule if modeled else None, shape, line)


def read_train_pipeline(reading: Reading, config: Settings, model: Settings) -> None:
    """Read the `training` table, if there is a train pipeline."""
    steps = list(_steps(_pipeline(config, "train")))
    if not steps:
        return
    reading.table("training", steps[0].start)
    by_type = {type_of(step): step for step in reversed(steps)}
    sizing = _sizing(steps, reading.details["older"])
    followed = _crop(reading, by_type, sizing)
    if sizing.has("scale"):
        _train_sizes(reading, model, steps, sizing, by_type)
    elif reading.tables.get("resize") != {"kind": "none"} and _unscaled(steps):
        reading.table("training", resize={"kind": "none"})
    elif not _unscaled(steps):
        reading.unmodeled("a resize by a factor")
    if step := by_type.get("FilterAnnotations"):
        least = min(step.read("min_gt_bbox_wh", NUMBERS, [1.0]))
        least = max(least, reading.tables["training"].get("min_side", 0))
        reading.table("training", step.start, min_side=least)
    for step in model.block("data_preprocessor").blocks("batch_augments"):
        if type_of(step).endswith("BatchSyncRandomResize"):
            sides, gap = step.read("random_size_range", SIDES), step.read("size_divisor", SIDE, 32)
            reading.table("training", step.start, sizes=list(range(sides[0], sides[-1] + 1, gap)))
    followed += [*_RESIZERS, *_LETTERBOXES, "FilterAnnotations"]
    kinds = (type_of(step) for step in steps)
    reading.unmodeled(*(k for k in kinds if k not in followed and not _HARMLESS.search(k)))


def _crop(reading: Reading, by_type: dict[str, Settings], sizing: Settings) -> list[str]:
    """Read the one crop, with its zoom, and return the steps that make it."""
    if step := by_type.get("MinIoURandomCrop"):
        expand = by_type.get("Expand")
        most = max(expand.read("ratio_range", POSITIVES, [1.0, 4.0])) if expand else 1
        crop = {"kind": "ssd", "zoom_out": most, "every_object": True}
        reading.table("training", step.start, crop=crop, min_visible=0.5)
        if step.read("min_ious", NUMBERS, _MIN_IOUS) != _MIN_IOUS:
            reading.unmodeled("MinIoURandomCrop's own min_ious")
        return ["MinIoURandomCrop", "Expand"]
    if step := by_type.get("RandomSquareCrop"):
        zooms = [1 / choice for choice in step.read("crop_choice", POSITIVES)]
        reading.table("training", step.start, zoom=zooms, crop={"kind": "window"}, min_visible=0.5)
        return ["RandomSquareCrop"]
    if step := by_type.get("YOLOv5RandomAffine") or by_type.get("RandomAffine"):
        zoom = step.read("scaling_ratio_range", POSITIVES, [0.5, 1.5])
        crop = {"kind": "mosaic" if "Mosaic" in by_type else "window"}
        reading.table("training", step.start, zoom=zoom_range(zoom[0], zoom[-1]), crop=crop)
        if type_of(step) == "YOLOv5RandomAffine":
            reading.table("training", min_side=step.read("min_bbox_size", NUMBER, 2))
            reading.table("training", min_visible=step.read("min_area_ratio", NUMBER, 0.1))
        turns = {"max_rotate_degree": 10, "max_shear_degree": 2}
        reading.unmodeled(*(k for k, default in turns.items() if step.read(k, NUMBER, default)))
        return [type_of(step), "Mosaic"]
    step = by_type.get("RandomCrop")
    if step and sizing.has("ratio_range") and sizing.has("scale"):
        size = sorted(step.read("crop_size", POSITIVES))
        if size == sorted(_scales(sizing)[0]) and step.read(
            "crop_type", WORD, "absolute"
        ).startswith("absolute"):
            zoom = sizing.read("ratio_range", POSITIVES)
            reading.table(
                "training", step.start, zoom=zoom_range(zoom[0], zoom[-1]), crop={"kind": "window"}
            )
            del sizing["ratio_range"]
            return ["RandomCrop"]
    return []


def _train_sizes(
    reading: Reading,
    model: Settings,
    steps: list[Settings],
    sizing: Settings,
    by_type: dict[str, Settings],
) -> None:
    """Read the training resize and its sizes, where they differ from the test pipeline's."""
    scales, line, tested = _scales(sizing), sizing.line("scale"), reading.tables["input"]
    ranged = (
        "RandomChoiceResize" not in by_type
        and sizing.read("multiscale_mode", WORD, "range") == "range"
    )
    if sizing.has("ratio_range"):
        factors, ranged = sizing.read("ratio_range", POSITIVES), True
        scales = [
            (min(int(w * f), MAX_SIDE) or 1, min(int(h * f), MAX_SIDE) or 1)
            for w, h in scales[:1]
            for f in factors
        ]
    width, height = max(scales, key=min)
    letterbox = bool(by_type.keys() & {"Mosaic", *_LETTERBOXES})
    keep_ratio = letterbox or sizing.read("keep_ratio", SWITCH)
    # `sizes` can scale the whole input only if training's has the same proportions as the test's.
    similar = all(w * tested["height"] == h * tested["width"] for w, h in scales)
    own = reading.tables.get("resize", {})
    if "RandomSquareCrop" in by_type:
        rule, sizes, default = short_side(min(width, height), MAX_SIDE + 1, 1, "none"), [], 0
    elif not keep_ratio or (similar and (len(scales) > 1 or own.get("kind") == "letterbox")):
        rule = (
            {"kind": "letterbox", "align": "top-left", "rounding": "half-up"}
            if keep_ratio
            else {"kind": "stretch"}
        )
        rule = own if own.get("kind") == rule["kind"] else rule
        sizes, default = [max(scale) for scale in scales], max(tested["height"], tested["width"])
        if not similar:
            reading.unmodeled(f"the proportions of the training size {width}x{height}")
    else:
        rounding = "floor" if "FixScaleResize" in by_type else own.get("rounding", "half-up")
        sizes = [min(scale) for scale in scales]
        default = own["short"] if len(set(sizes)) > 1 and "short" in own else max(sizes)
        rule = short_side(default, max(map(max, scales)), _multiple(model, steps), rounding)
        if len({max(scale) for scale in scales}) > 1:
            reading.unmodeled("the changing limit of the long side")
    reading.table("training", line, resize=rule if rule != own else None)
    if len(set(sizes)) > 1 and ranged:
        reading.table("training", line, sizes={"min": min(sizes), "max": max(sizes)})
    elif set(sizes) - {default}:
        reading.table("training", line, sizes=sizes)
