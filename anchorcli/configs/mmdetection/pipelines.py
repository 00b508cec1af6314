"""MMDetection's data pipelines, and the input size and resize that the test pipeline gives."""

import re
from collections.abc import Iterator
from typing import Any

from anchorcli.base.arithmetic import round_up_to
from anchorcli.configs.levels import short_side, typical_shape
from anchorcli.configs.parsers.mmengine import type_of
from anchorcli.configs.parsers.settings import SIDE, SIDES, SWITCH, Settings, SettingType, list_of
from anchorcli.configs.reading import Reading
from anchorcli.detector.schema import Side

RESIZERS = ("Resize", "FixScaleResize", "RandomResize", "RandomChoiceResize", "BatchResize")
LETTERBOXES = ("YOLOv5KeepRatioResize", "LetterResize")
TOP_LEFT_LETTERBOX = {"kind": "letterbox", "align": "top-left", "rounding": "half-up"}

_SCALES = SettingType[list[list[int]]](list_of(list_of(Side)), "pairs of whole sizes")
_CHOICES = ("RandomChoice", "AutoAugment")
# Steps that leave the boxes' sizes and shapes alone, or only hold other steps.
_HARMLESS = re.compile(
    r"Load|Flip|Normalize|Format|Collect|Pack|Tensor|Photo|Color|HSV|Hue|RGB|Gray|Blur|CLAHE|Bright"
    r"|Contrast|Gamma|Noise|Compression|Channel|Erasing|CutOut|Seg|Mask|Text|Remove|FrameSample"
    r"|^(Pad|BatchFixedSizePad|Albu|OneOf|TransformBroadcaster)$"
)


class Pipeline:
    """The steps of the `train` or `test` pipeline, with those inside other steps."""

    def __init__(self, config: Settings, model: Settings, phase: str) -> None:
        preprocessor, listed = model.block("data_preprocessor"), _listed_steps(config, phase)
        if listed and phase == "train":
            listed += preprocessor.blocks("batch_augments")
        self.steps = list(_nested_steps(listed))
        self.by_type = {type_of(step): step for step in reversed(self.steps)}
        self.pads = [step for step in self.steps if type_of(step) == "Pad"]
        self.multiple = max(
            [preprocessor.read("pad_size_divisor", SIDE, 1)]
            + [pad.read("size_divisor", SIDE, 1) for pad in self.pads]
        )
        self.older = not config.has(f"{phase}_dataloader") and (
            config.has("data") or any(step.has("img_scale") for step in self.steps)
        )
        """Whether it is in the layout of version 1 or 2."""
        self.sizing = Settings(config.start)
        """The resizing steps' settings, merged. Version 2 has the size on the step around them."""
        # Version 3 changed this default.
        self.sizing["keep_ratio"] = self.older or "BatchResize" in self.by_type
        for step in self.steps:
            if "Resize" in type_of(step) or type_of(step) in ("MultiScaleFlipAug", "Mosaic"):
                for key in filter(step.has, ("img_scale", "scale", "scales")):
                    self.sizing.put("scale", step[key], step.line(key))
                for key in filter(step.has, ("keep_ratio", "ratio_range", "multiscale_mode")):
                    self.sizing.put(key, step[key], step.line(key))

    def scales(self) -> list[tuple[int, int]]:
        """Each width and height that it resizes to."""
        scale = self.sizing.get("scale")
        if scale is None:
            return []
        nested = isinstance(scale, list | tuple) and scale and isinstance(scale[0], list | tuple)
        pairs = self.sizing.read("scale", _SCALES) if nested else [self.sizing.read("scale", SIDES)]
        return [(pair[0], pair[-1]) for pair in pairs]

    def moving_steps(self) -> list[str]:
        """The types of the steps that may change a box's size or shape."""
        return [kind for kind in map(type_of, self.steps) if not _HARMLESS.search(kind)]

    def factors(self) -> list[Any]:
        """The factors that it resizes by, where it has those in place of sizes."""
        return [step["scale_factor"] for step in self.steps if step.has("scale_factor")]

    def keeps_size(self) -> bool:
        """Whether a pipeline without `scales` leaves the image as large as it is."""
        if factors := self.factors():
            return all(factor in (1, [1], (1, 1)) for factor in factors)
        return not self.moving_steps()


def _listed_steps(config: Settings, phase: str) -> list[Settings]:
    """A dataset's steps, followed by those of the datasets that wrap it."""
    loader = config.block(f"{phase}_dataloader")
    for datasets in (loader.blocks("dataset"), config.block("data").blocks(phase)):
        steps: list[Settings] = []
        while datasets:
            steps = (datasets[0].blocks("pipeline") or _early_steps(datasets[0])) + steps
            datasets = datasets[0].blocks("dataset") or datasets[0].blocks("datasets")
        if steps:
            return steps
    return config.blocks(f"{phase}_pipeline")


def _early_steps(dataset: Settings) -> list[Settings]:
    """Before version 1.0 there were no pipelines, and the dataset had their settings."""
    if not dataset.has("img_scale"):
        return []
    resize, pad, extra = (Settings(dataset.line("img_scale")) for _ in range(3))
    resize.update(type="Resize", img_scale=dataset["img_scale"])
    resize.update(keep_ratio=dataset.get("resize_keep_ratio"))
    resize.update(multiscale_mode=dataset.get("multiscale_mode", "value"))
    pad.update(type="Pad", size_divisor=dataset.get("size_divisor"))
    extra.update(type="extra_aug")
    return [resize, pad, extra] if dataset.has("extra_aug") else [resize, pad]


def _nested_steps(steps: list[Settings]) -> Iterator[Settings]:
    """Each step and those within it. Of a choice among pipelines, the first is followed."""
    for step in steps:
        yield step
        inner = Settings(step.start)
        inner["transforms"] = listed = step.get("transforms", step.get("policies"))
        if type_of(step) in _CHOICES and isinstance(listed, list | tuple) and listed:
            inner["transforms"] = listed[0]
        yield from _nested_steps(inner.blocks("transforms"))


def read_resize(reading: Reading, test: Pipeline, partial: bool, ssd_side: int) -> None:
    """Read the input size and the resize. A `partial` config has no datasets at all."""
    line = test.sizing.line("scale")
    if scales := test.scales():
        if scales[1:]:
            reading.assume(f"the test scale {scales[0]}, the first of {len(scales)}", "input")
        rule, shape = _resize(test, *scales[0])
    elif test.steps or not partial:
        rule = {"kind": "none"} if test.steps and test.keeps_size() else None
        shape = typical_shape(800, 1333, test.multiple) | {"multiple_of": test.multiple}
        reading.assume("an image of 800x1333, since no test pipeline has a size", "input")
    else:
        scale = (ssd_side, ssd_side) if ssd_side else (1333, 800)
        test.sizing["keep_ratio"] = not ssd_side
        rule, shape = _resize(test, *scale)
        reading.assume(f"Resize to {scale}, since no test pipeline has a size", "input")
    reading.table("input", line, **shape)
    if rule:
        reading.table("resize", line, **rule)
    else:
        reading.leave_out("resize", "the test pipeline is missing, or its steps are not modeled")


def _resize(
    test: Pipeline, width: int, height: int
) -> tuple[dict[str, Any] | None, dict[str, int]]:
    """The `resize` table, or None if it is not modeled, and the input's height and width."""
    kinds = [kind for kind in test.moving_steps() if re.search("Resize|Pad|Crop", kind)]
    shape = {"height": height, "width": width}
    if kinds and set(kinds) <= set(LETTERBOXES):
        return _centered_letterbox(test), shape
    plain = len(kinds) <= 1 and set(kinds) <= set(RESIZERS) and not test.factors()
    short, long = sorted((width, height))
    keep_ratio = test.sizing.read("keep_ratio", SWITCH)
    # The sides that a step pads every image to, if one does.
    pads = [pad for pad in test.pads if pad.has("size") or pad.get("pad_to_square")]
    padded = sorted(pads[0].read("size", SIDES, [long, long])) if pads else None
    if keep_ratio and padded != [short, long]:
        rounding = "floor" if "FixScaleResize" in kinds else "half-up"
        rule = short_side(short, long, test.multiple, rounding)
        return rule if plain and not padded else None, typical_shape(short, long, test.multiple)
    whole = {name: round_up_to(side, test.multiple) for name, side in shape.items()}
    if not plain or whole != shape or padded not in (None, [short, long]):
        return None, whole
    return TOP_LEFT_LETTERBOX if keep_ratio else {"kind": "stretch"}, shape


def _centered_letterbox(test: Pipeline) -> dict[str, Any] | None:
    """MMYOLO's resize. Either of its two steps may enlarge small images."""
    if not (step := test.by_type.get("LetterResize")):
        return None
    enlarges = LETTERBOXES[0] in test.by_type or step.read("allow_scale_up", SWITCH, True)
    return {
        "kind": "letterbox",
        "align": "center",
        "rounding": "half-even",
        **({"pad_to": 32} if step.read("use_mini_pad", SWITCH, False) else {}),
        **({} if enlarges else {"enlarge_to": 1}),
    }
