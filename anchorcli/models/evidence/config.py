"""A model file in the place of a config."""

from anchorcli.base.errors import InputError, worded
from anchorcli.base.files import PathLike
from anchorcli.base.shapes import ShapeLike
from anchorcli.detector.file import Tables, to_tables
from anchorcli.detector.source import Source
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.files.model import read_model


def model_source(path: PathLike, shape: ShapeLike | None = None) -> Source:
    """A model file as a config: its own anchors if it holds them, and otherwise only its grids."""
    model = read_model(path, shape)
    maker = ReadingMaker(model)
    if known := [to_tables(r.detector) for r in maker.all if r.embedded and r.detector]:
        # Where several families decode alike, only what they share is known.
        tables: Tables = {k: v for k, v in known[0].items() if all(t.get(k) == v for t in known)}
        tables |= {key: known[0][key] for key in ("input", "grid", "anchors")}
        if tables.get("framework") == "yolov5":  # These anchors have been trained with.
            tables["training"] = {**tables["training"], "autoanchor": False}
    elif not (per_cell := maker.per_cell):
        raise InputError(
            "the file does not show how many anchors each cell has.",
            f"{_identify()} finds its detector.",
            path=path,
        )
    else:
        tables = {
            "version": 1,
            "input": {"height": model.shape.height, "width": model.shape.width},
            "grid": {"strides": list(model.strides), "rounding": "ceil", "offset": 0.5},
            "anchors": {"kind": "points", "per_cell": list(per_cell), "only_counts": True},
        }
        grids = Source(model.path, tables).detector().lattice().levels
        if [(level.rows, level.columns) for level in grids] != [k[:2] for k in model.levels]:
            raise InputError(
                "its grids do not follow from strides alone.",
                f"{_identify()} shows them, and the presets that have them.",
                path=path,
            )
    tables["description"] = f"Read from {model.name}"
    return Source(
        model.path, tables, assumed=model.assumed, files=(model.path,), classes=model.classes
    )


def _identify() -> str:
    return worded(cli="`anchorcli identify MODEL --image PHOTO`", python="`identify_model`")
