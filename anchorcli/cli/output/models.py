"""What `identify` says about a model file."""

import anchorcli
from anchorcli.base.text import counted
from anchorcli.diagnosis.identify.candidates import grids_text, option_list
from anchorcli.reports.description import Column, Columns, Medium, Parts, Report, Styled, Table

_STYLES = {"embedded": "green", "confirmed": "green", "dimensions": "", "refuted": "dim"}
_OUTPUTS: Columns = (
    Column("name", heading="output"),
    "dimensions",
    Column("dtype", heading="type"),
    Column("quant", Medium.JSON),
    "holds",
)
_CANDIDATES: Columns = (
    "rank",
    "preset",
    "changes",
    *(Column(key, Medium.PROGRAMS) for key in ("shape", "grids", "per_cell", "anchors")),
    "evidence",
    Column("reason", heading="on the image"),
)


def describe(result: "anchorcli.ModelIdentification", limit: int) -> Report:
    """The input, the outputs and the candidates."""
    model = result.model
    tensors = [
        [tensor.name, _dimensions(tensor.shape), tensor.dtype, tensor.quant, holds]
        for tensor, holds in zip(model.outputs, result.roles, strict=True)
    ]
    rows = [_row(rank, model, c) for rank, c in enumerate(result.candidates[:limit], 1)]
    outputs, table = Table(_OUTPUTS, tensors), Table(_CANDIDATES, rows)
    advice = [f"{result.problem.cause} {result.problem.remedy}"] if result.problem else []
    data = {
        "format": model.format,
        "shape": model.shape,
        "input": {
            **{"name": model.input.name, "dimensions": model.input.shape},
            **{"dtype": model.input.dtype, "quant": model.input.quant},
        },
        "normalization": result.normalization,
        "outputs": outputs,
        "grids": [level[:2] for level in model.levels],
        "classes": model.classes,
        "candidates": table,
        "found": len(result.candidates),
    }
    return Report(data, table, _screen(result, outputs, table, advice), advice)


def _screen(
    result: "anchorcli.ModelIdentification", outputs: Table, candidates: Table, advice: list[str]
) -> Parts:
    model = result.model
    facts = [f"{model.name} takes {_dimensions(model.input.shape).text} {model.input.dtype}."]
    if result.normalization:
        facts.append(f"Its pixels are {result.normalization}.")
    if model.levels:
        facts.append(f"Its head has grids of {grids_text(level[:2] for level in model.levels)}.")
    if model.classes:
        facts.append(f"The file names {counted(len(model.classes), 'class')}.")
    yield " ".join(facts)
    yield outputs
    if result.candidates:
        yield candidates
    yield from (sentence[0].upper() + sentence[1:] for sentence in advice)


def _row(rank: int, model: "anchorcli.Model", c: "anchorcli.ModelCandidate") -> list[object]:
    lattice = c.detector and c.detector.lattice()
    geometry: list[object] = [None] * 3
    if lattice:
        grids = [(level.rows, level.columns) for level in lattice.levels]
        geometry = [grids_text(grids), option_list(lattice.detector.per_cell), lattice.total]
    evidence = Styled(c.evidence, c.evidence, _STYLES[c.evidence])
    return [rank, c.preset, c.changes or None, model.shape, *geometry, evidence, c.reason or None]


def _dimensions(shape: tuple[int, ...]) -> Styled:
    return Styled(shape, "x".join(map(str, shape)))
