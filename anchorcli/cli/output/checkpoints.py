"""What `identify` says about a checkpoint."""

from pathlib import Path

from anchorcli.base.text import counted, short_number
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import TableRecipe
from anchorcli.detector.source import Source
from anchorcli.diagnosis.identify.candidates import grids_text, option_list
from anchorcli.reports.description import Parts, Report, Table, Verbatim

_COLUMNS = ("rank", "preset", "shape", "grids", "per_cell", "anchors", "evidence")


def describe_checkpoint(source: Source, detector: Detector) -> Report:
    """Its one candidate, under the keys that a model file's candidates have."""
    lattice = detector.lattice()
    family = source.details.get("preset", detector.framework)
    geometry = grids_text(lattice.grids), option_list(detector.per_cell), lattice.total
    table = Table(_COLUMNS, [[1, family, lattice.shape, *geometry, "embedded"]])
    data = {
        "format": "checkpoint",
        "shape": lattice.shape,
        "normalization": detector.normalization,
        "grids": lattice.grids,
        "classes": source.classes,
        "release": source.details.get("release"),
        "candidates": table,
        "found": 1,
    }
    return Report(data, table, _screen(source, detector, table))


def _screen(source: Source, detector: Detector, table: Table) -> Parts:
    release = source.details.get("release")
    saver = f" of Ultralytics {release}" if release else ""
    facts = [f"{Path(source.name).name} is a checkpoint{saver}."]
    if source.classes:
        facts.append(f"The file names {counted(len(source.classes), 'class')}.")
    yield " ".join(facts)
    yield table
    if isinstance(detector.recipe, TableRecipe):
        yield "Its anchors are these, in pixels:"
        for stride, level in zip(detector.grid.strides, detector.recipe.wh, strict=True):
            sizes = "  ".join(",".join(short_number(side, 2) for side in pair) for pair in level)
            yield Verbatim(f"stride {stride:>3}:  {sizes}")
    yield "Other commands take the file itself, with -c."
