"""The record of a run: its inputs, every option that changes a figure, and every note."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.recall import Recall
from anchorcli.analysis.remedies import Remedy
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.base.public_names import file_name, public_names, without_folders
from anchorcli.base.text import counted
from anchorcli.configs.paste import differing, dotted
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.formats import TITLES
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.detector.source import Source
from anchorcli.reports.origin import Origin

if TYPE_CHECKING:
    from anchorcli.analysis.fitting.fit import Fit

_FILE_OPTIONS = ("images", "predictions")


class RunRecord(NamedTuple):
    """What one result was made from."""

    origin: Origin
    dataset: Dataset
    options: Mapping[str, Any]
    """Those of the job itself, by keyword."""
    own_notes: Sequence[str]
    """What the job had to say, once its inputs were read."""
    test: Dataset | None = None

    @classmethod
    def of_fit(cls, origin: Origin, fit: "Fit") -> Self:
        """The record of a fit."""
        return cls(origin, fit.dataset, fit.options, fit.notes, fit.test)

    @property
    def notes(self) -> list[str]:
        """Every note, in the order in which the terminal shows them."""
        tested = self.test.all_notes if self.test else ()
        return [*self.origin.notes, *self.dataset.all_notes, *tested, *self.own_notes]

    def public_notes(self) -> list[str]:
        """The notes without any folder."""
        paths = [self.origin.name, *self.origin.files]
        for dataset in filter(None, (self.dataset, self.test)):
            paths += [*dataset.names, *set(dataset.sources)]
        return [without_folders(note, paths) for note in self.notes]

    def titled(self, name: str) -> str:
        """The detector that a report calls `name`, with its overrides and the job's options."""
        return " ".join([name, *self.origin.changes(), *_as_typed(self.options)])

    def facts(self) -> Iterator[tuple[str, str]]:
        """The datasets, each with how it was read, and the files that the detector came from."""
        for heading, dataset in (("Dataset", self.dataset), ("Tested on", self.test)):
            if dataset:
                yield heading, _described(dataset)
        if len(self.origin.files) > 1:
            yield "Detector's files", ", ".join(map(file_name, self.origin.files))


class Run(NamedTuple):
    """One plan of `coverage`: a detector's result, and what else was asked for."""

    origin: Origin
    setting: str
    """The shape and the tiles in words, where the plans differ in them."""
    result: Coverage
    remedies: Sequence[Remedy] | None = None
    recall: Recall | None = None

    @property
    def name(self) -> str:
        """The detector's."""
        return self.origin.name

    @property
    def label(self) -> str:
        """What tells this plan from the others."""
        return f"{self.name} {self.setting}".rstrip()

    @property
    def record(self) -> RunRecord:
        """What this plan's figures were made from."""
        result, tiles, recall = self.result, self.result.tiles, self.recall
        options = {
            "shape": result.shape,
            **({"tile": tiles.shape, "overlap": tiles.overlap} if tiles else {}),
            "seed": result.seed or None,
            **(recall.options if recall else {}),
        }
        notes = [f"{self.name}: {note}." for note in result.notes]
        notes += [f"{note}." for note in recall.notes] if recall else []
        return RunRecord(self.origin, result.dataset, options, notes)


def with_public_names(runs: Sequence[Run]) -> list[Run]:
    """`runs`, with each detector called by its file's name."""
    names = public_names([run.origin.path_or_name for run in runs])
    return [
        run._replace(origin=run.origin._replace(name=name))
        for run, name in zip(runs, names, strict=True)
    ]


def origin_of(detector: Detector, name: str | None, source: Source | None = None) -> Origin:
    """The origin of a detector from Python, whose overrides are its differences from `source`.

    Without a source, the preset that has the detector's description stands in.
    """
    presets = map(preset_source, preset_names())
    alike = (each for each in presets if each.tables["description"] == detector.description)
    if not (source := source or next(alike, None)):
        return Origin(name or detector.description or "the detector", {})
    overrides, now = {}, dotted(detector)
    with suppress(InputError):  # A config that is no detector as it stands has nothing to compare.
        for key in differing(dotted(source.detector()), now):
            overrides[key] = json.dumps(now[key], separators=(",", "=")) if key in now else ""
    return Origin.of(source, overrides)._replace(name=name or source.name)


def dataset_name(dataset: Dataset) -> str:
    """The name of the file that was read, or of the folder if there were several."""
    if not (path := dataset.options.get("path")):
        return "a dataset in memory"
    if is_stream(path):
        return "standard input"
    only, *others = set(dataset.sources) or [path]
    return file_name(only if os.path.isdir(path) and not others else path)


def _described(dataset: Dataset) -> str:
    counts = (dataset.names, "image"), (dataset.boxes, "box"), (dataset.classes, "class")
    facts = [TITLES.get(dataset.format, dataset.format), *(counted(len(a), b) for a, b in counts)]
    options = {**dataset.options, "path": None, "format": None}
    typed = " ".join(_as_typed({"dataset_format": dataset.options.get("format"), **options}))
    return f"{dataset_name(dataset)} ({', '.join(facts)}){typed and f', read with {typed}'}"


def _as_typed(options: Mapping[str, Any]) -> Iterator[str]:
    """The options that were given, as the command line spells them."""
    for keyword, given in options.items():
        flag = f"--{keyword.replace('_', '-')}"
        for value in given if type(given) is tuple else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield f"{flag} {file_name(value) if keyword in _FILE_OPTIONS else value}"
