"""The options that pick a detector and edit it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from anchorcli.base.errors import InputError
from anchorcli.cli.options.groups import OptionGroup
from anchorcli.cli.output.printing import note
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS
from anchorcli.detector.presets import DEFAULT_PRESET, preset_names, preset_source
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.detector.source import Source
from anchorcli.loading import read_config


def _option(*flags: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="Detector", **settings)


class Chosen(NamedTuple):
    """A detector, with the preset's name or file's path that the user gave for it."""

    name: str
    detector: Detector


@dataclass(frozen=True)
class Overrides(OptionGroup):
    """The options that edit a detector's keys."""

    strides: Annotated[
        str | None, _option("--strides", metavar="LIST", help="A stride a level: 8,16,32.")
    ] = None
    sizes: Annotated[
        str | None,
        _option("--sizes", metavar="LIST", help="32,64 or, several a level, 8,16;32,64."),
    ] = None
    scales: Annotated[
        str | None, _option("--scales", metavar="LIST", help="Factors of each size: 1,1.5.")
    ] = None
    ratios: Annotated[
        str | None,
        _option("--ratios", metavar="LIST", help="In the detector's own direction, or as W:H."),
    ] = None
    anchors: Annotated[
        str | None,
        _option("--anchors", metavar="TABLE", help='W,H pairs by level: "10,13 16,30; 30,61".'),
    ] = None
    offset: Annotated[
        str | None,
        _option("--offset", metavar="NUMBER", help="A center is (cell + offset) x step."),
    ] = None
    rounding: Annotated[
        str | None,
        _option("--rounding", metavar="RULE", help="Of side / stride: ceil, floor or half-up."),
    ] = None
    settings: Annotated[
        list[str] | None,
        _option("--set", metavar="KEY=VALUE", help="Any key of the detector file. Repeats."),
    ] = None

    @property
    def edits(self) -> dict[str, str]:
        """The overrides that were given, as `Source.detector` takes them."""
        edits = {name: value for name in SHORTHANDS if (value := getattr(self, name)) is not None}
        for setting in self.settings or ():
            key, equals, value = setting.partition("=")
            if not equals:
                raise InputError(f"--set {setting} has no value.", "Write --set table.key=value.")
            edits[key.strip()] = value
        return edits

    def apply(self, source: Source) -> Chosen:
        """The edited detector of `source`, having said what its file left to be assumed."""
        detector = source.detector(self.edits)
        for assumption in source.assumed:
            note(f"assumed {assumption}")
        if (self.sizes or self.anchors) and detector.recipe.unit != "pixels":
            note(
                f"this detector's sizes are in {UNIT_WORDS[detector.recipe.unit]}; "
                "for pixels, add --set anchors.unit=pixels."
            )
        for finding in source.findings:
            if finding.severity == "error":
                note(f"{finding} See `anchorcli check`.")
        return Chosen(source.name, detector)


@dataclass(frozen=True)
class _Sources(OptionGroup):
    presets: Annotated[
        list[str] | None,
        _option(
            "--preset",
            "-p",
            metavar="NAME",
            help="A detector from `anchorcli presets`.",
            autocompletion=preset_names,
        ),
    ] = None
    configs: Annotated[
        list[Path] | None,
        _option(
            "--config",
            "-c",
            metavar="FILE",
            help="Our TOML or a framework's config; FILE#NAME picks a set.",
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
    def _read(self) -> list[Source]:
        return [read_config(path) for path in self.configs or []]

    @property
    def files(self) -> list[Path]:
        """The configs and the files that they inherit from, which no output may replace."""
        return [Path(file) for source in self._read for file in source.files]

    def sources(self, *, required: bool = False) -> list[Source]:
        """Every preset, then every config, that was named; else the default unless `required`."""
        if required and not self.given:
            raise InputError(
                "no detector was named, and a guess would give a plausible wrong answer.",
                "Pass -p NAME (see `anchorcli presets`) or -c FILE.",
            )
        names = (self.presets or []) if self.given else [DEFAULT_PRESET]
        return [*map(preset_source, names), *self._read]

    def source(self, *, required: bool = False) -> Source:
        """The one preset or config of a command that takes only one."""
        first, *others = self.sources(required=required)
        if others:
            raise InputError("this command takes one detector.", "Pass a single -p or -c.")
        return first

    def one(self, *, required: bool = False) -> Chosen:
        """The edited detector of a command that takes only one."""
        return self.apply(self.source(required=required))

    def each(self, *, required: bool = False) -> list[Chosen]:
        """Every detector that was named, edited."""
        return [self.apply(source) for source in self.sources(required=required)]
