"""What `loss` prints, and its CSV row for each anchor that counts."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from anchorcli.base.text import counted
from anchorcli.cli.output.printing import Cell, Styled, Table, note, report
from anchorcli.detector.anchors import level_of
from anchorcli.detector.coders.encoding import target_names
from anchorcli.detector.model import known
from anchorcli.io.csv_writer import Words, write_columns
from anchorcli.training.loss import Loss, LossTerms

_TERMS = [field.name for field in fields(LossTerms)]


def report_loss(name: str, loss: Loss, figure: Path | None, *, as_json: bool) -> None:
    """Print the loss of the whole batch and of each level."""
    images = len(loss.cross_entropy)
    title = f"{name} at {loss.anchors.shape}: {counted(len(loss.boxes), 'box')}"
    title += f" in {counted(images, 'image')}"
    headers = ["level", *_TERMS]
    rows = [[number, *_cells(terms)] for number, terms in loss.levels.items()]
    total = ["all", *_cells(loss)]
    data = {
        "shape": loss.anchors.shape,
        "images": images,
        "alpha": loss.alpha,
        **{term: getattr(loss, term) for term in _TERMS},
        "levels": Table(headers, rows).records,
        "path": figure,
    }
    narrow = [header.replace("hard_negatives", "mined") for header in headers]
    screen: list[Table | str] = [Table(narrow, rows, title, total), *_summary(loss)]
    report(data, Table(headers, [*rows, total]), as_json=as_json, screen=screen)
    if figure and not as_json:
        note(f"wrote {figure}")


def write_per_anchor(loss: Loss, path: Path) -> None:
    """Write the positives, then the hard negatives, with their undivided losses."""
    image, anchor = np.concatenate([loss.matches[:, :2], loss.mined]).T
    levels = loss.anchors.lattice.levels
    level = level_of(loss.anchors.lattice, anchor)
    own = np.full((len(anchor), 5), np.nan)
    own[: loss.positives] = np.column_stack([loss.smooth_l1, loss.targets])
    names = ["location", *target_names(known(loss.anchors.detector.decoding, "decoding"))]
    box = np.pad(loss.matches[:, 2], (0, loss.hard_negatives), constant_values=-1)
    columns = {
        "image": image,
        "anchor": anchor,
        "level": np.array([each.number for each in levels])[level],
        "kind": Words((box < 0).astype(np.intp), ["positive", "hard-negative"]),
        "box": box,
        "confidence": loss.cross_entropy[image, anchor],
        **dict(zip(names, own.T, strict=True)),
    }
    write_columns([columns], path)


def _cells(terms: LossTerms) -> list[Cell]:
    values = (getattr(terms, term) for term in _TERMS)
    return [value if isinstance(value, int) else Styled(value, _text(value)) for value in values]


def _text(value: float) -> str:
    return f"{value:,.3f}" if value < 1e4 else f"{value:.3g}"


def _summary(loss: Loss) -> list[str]:
    if not loss.positives:
        return []
    return [
        f"loss = confidence {_text(loss.confidence)} + {loss.alpha:g} x location "
        f"{_text(loss.location)} = {_text(loss.total)}, with N = {loss.positives:,}",
        f"Each positive faces {loss.negatives / loss.positives:,.1f} negatives, "
        f"and mining keeps {loss.hard_negatives / loss.positives:,.3g}.",
    ]
