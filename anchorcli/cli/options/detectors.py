"""The options that choose a detector and change its settings."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, NamedTuple

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.base.shapes import Shape
from anchorcli.cli.options import OptionGroup, parameter
from anchorcli.cli.output.printing import note
from anchorcli.detector.anchor_lists import anchors_file
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS
from anchorcli.detector.presets import DEFAULT_PRESET, preset_names, preset_source
from anchorcli.detector.source import Source
from anchorcli.loading import with_hyp
from anchorcli.reports.origin import Origin

_option = partial(parameter, panel="Detector")


class Chosen(NamedTuple):
    """A detector, and the preset name or file path that the user gave for it."""

    name: str
    detector: Detector


@dataclass(frozen=True)
class Overrides(OptionGroup):
    """The options that change a detector's settings."""

    strides: Annotated[
        list[str] | None, _option("--strides LIST", "One stride per level, such as 8,16,32.")
    ] = None
    sizes: Annotated[
        list[str] | None,
        _option(
            "--sizes LIST",
            "Anchor sizes, in the detector's own unit: one per level (32,64), or several per "
            'level with ";" between levels ("8,16;32,64").',
        ),
    ] = None
    scales: Annotated[
        list[str] | None,
        _option("--scales LIST", "Factors that multiply each size, such as 1,1.5."),
    ] = None
    ratios: Annotated[
        list[str] | None,
        _option(
            "--ratios LIST",
            "Aspect ratios as WIDTH:HEIGHT (2:1,1:1), or as the numbers that the detector's own "
            "config would have (0.5,1,2).",
        ),
    ] = None
    anchors: Annotated[
        list[str] | None,
        _option(
            "--anchors PAIRS",
            'YOLO-style WIDTH,HEIGHT pairs, or a file of them. Separate levels with ";" ("10,13 '
            '16,30; 30,61 62,45"), or give one list, which is shared among the levels by size.',
        ),
    ] = None
    offset: Annotated[
        str | None,
        _option(
            "--offset NUMBER", "Where anchors sit in their cell: 0.5 is its center, 0 its corner."
        ),
    ] = None
    rounding: Annotated[
        str | None,
        _option(
            "--rounding RULE",
            "How input size / stride is rounded to a number of cells: ceil, floor or half-up.",
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        _option(
            "--set KEY=VALUE",
            "Change any setting that `anchorcli config` prints, such as matching.positive=0.6. "
            "Repeatable.",
        ),
    ] = None

    @cached_property
    def edits(self) -> dict[str, str]:
        """The overrides that were given, as `Source.detector` takes them."""
        given = [(name, _joined(name, getattr(self, name))) for name in SHORTHANDS]
        edits = {name: value for name, value in given if value is not None}
        if (path := anchors_file(edits.get("anchors"))) and not os.path.isfile(path):
            edits["anchors"] = read_text(path, MAX_CONFIG_BYTES)  # A pipe can be read only once.
        keys = {SHORTHANDS[name]: value for name, value in edits.items()}
        for setting in self.settings or ():
            name, equals, value = (part.strip() for part in setting.partition("="))
            if not equals:
                raise InputError(f"--set {setting} has no value.", "Write --set table.key=value.")
            key = name if value.startswith("{") else SHORTHANDS.get(name, name)
            for earlier in keys:
                if earlier.startswith(f"{key}.") or (earlier == key and keys[key] != value):
                    raise InputError(
                        f"--set {setting} would undo another option, which sets {earlier}.",
                        "Give each setting once.",
                    )
            edits[name] = keys[key] = value
        return edits

    def apply(self, source: Source) -> Chosen:
        """The detector of `source` with the overrides. What was assumed is printed as notes."""
        return Chosen(source.name, self.recorded(source)[0])

    def recorded(self, source: Source) -> tuple[Detector, Origin]:
        """Likewise, with where the detector came from, for the record of a run."""
        detector, notes = source.edited(self.edits)
        origin = Origin.of(source, self.edits, notes)
        note(*origin.notes)
        return detector, origin


def _joined(name: str, values: list[str] | str | None) -> str | None:
    """The values of a repeated option as one list. Values that are whole levels stay levels."""
    if not isinstance(values, list):
        return values
    lists = [set(re.findall(r"[^,\s]+", value)) for value in values if ";" not in value]
    if name in ("ratios", "scales") and len(set().union(*lists)) < sum(map(len, lists)):
        raise InputError(
            f"the lists of --{name} add up, and they share a value.", "Give each value once."
        )
    if name == "anchors" and len(values) > 1 and any(map(anchors_file, values)):
        raise InputError("--anchors takes one file.", "Put every level's anchors in it.")
    several_pairs = name == "anchors" and any(len(re.findall(r"[\d.]+", v)) > 2 for v in values)
    return (";" if several_pairs or ";" in "".join(values) else ",").join(values)


@dataclass(frozen=True)
class _Sources(OptionGroup):
    """A class of its own, so that the help lists these before the overrides."""

    presets: Annotated[
        list[str] | None,
        _option(
            "--preset -p NAME",
            f"A built-in detector, as listed by `anchorcli presets`. Defaults to {DEFAULT_PRESET} "
            "where a command does not need yours.",
            autocompletion=preset_names,
        ),
    ] = None
    configs: Annotated[
        list[Path] | None,
        _option(
            "--config -c FILE",
            "Your framework's config or checkpoint, an ONNX or TFLite model, or a detector file. "
            "If it holds several sets of anchors, choose one with FILE#NAME.",
        ),
    ] = None
    hyp: Annotated[
        Path | None,
        _option(
            "--hyp FILE",
            "Training settings to add to -p or -c: a hyp.yaml or opt.yaml of YOLOv5 or YOLOv7, "
            "or Ultralytics' args.yaml.",
        ),
    ] = None


@dataclass(frozen=True)
class DetectorOptions(Overrides, _Sources):
    """`-p`, `-c` and the overrides."""

    @property
    def given(self) -> bool:
        """Whether the user named a detector."""
        return bool(self.presets or self.configs)

    @cached_property
    def _named(self) -> list[Source]:
        """They are read once, since a file may be a pipe."""
        shape = self.command_values.get("shape")  # A model file may have no input size of its own.
        shape = shape[0] if isinstance(shape, list) and shape else shape or None
        presets = map(preset_source, self.presets or ())
        configs = [anchorcli.read_config(path, shape=shape) for path in self.configs or ()]
        return [with_hyp(source, self.hyp) for source in (*presets, *configs)]

    @property
    def files(self) -> list[Path]:
        """Every file that the detectors may be read from, which no output may replace."""
        configs = [file for source in self._named for file in source.files]
        return [Path(file) for file in (*configs, *(self.anchors or ()), self.hyp) if file]

    def sources(self, *, required: bool = False) -> list[Source]:
        """The presets, then the configs. With neither, the default preset unless `required`."""
        if required and not self.given:
            raise InputError(
                "no detector was named, and the result depends on which one you use.",
                "Pass -p NAME (see `anchorcli presets`) or -c FILE.",
            )
        return self._named or [with_hyp(preset_source(DEFAULT_PRESET), self.hyp)]

    def source(self, *, required: bool = False) -> Source:
        """The preset or config of a command that takes only one."""
        first, *others = self.sources(required=required)
        if others:
            raise InputError("this command takes one detector.", "Pass a single -p or -c.")
        return first

    def one(self, *, required: bool = False) -> Chosen:
        """The detector of a command that takes only one, with the overrides."""
        return self.apply(self.source(required=required))

    def recorded(self, source: Source) -> tuple[Detector, Origin]:
        detector, origin = super().recorded(source)
        return detector, origin._replace(hyp=self.hyp)

    @contextmanager
    def explaining_counts(self, shape: Shape | None) -> Iterator[None]:
        """Add `identify`'s explanation to an error about the number of anchors in a tensor."""
        try:
            yield
        except anchorcli.AnchorCountError as error:
            source, edits = self.source(), self.edits
            if error.shape != source.detector(edits).input.shape:
                shape = error.shape
            with suppress(InputError):  # Such as more dimensions than a head's outputs have.
                found = anchorcli.identify(
                    *error.dimensions, shape=shape, among=[source], overrides=edits
                )
                if found.explanation:
                    error.remedy = f"{found.explanation} Pass the model's own --shape or detector."
            raise
