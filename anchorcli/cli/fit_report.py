"""What `fit` prints and draws."""

import sys
from pathlib import Path
from typing import Literal

from anchorcli.analysis.fitting.fit import Fit
from anchorcli.analysis.fitting.objective import COVERED_BONUS
from anchorcli.analysis.fitting.verdict import LEAST_GAIN, LEAST_IMAGES, Figures
from anchorcli.base.text import counted
from anchorcli.cli.output.printing import Cell, Styled, Table, Verbatim, note, report, share
from anchorcli.configs.frameworks import config_lines
from anchorcli.configs.paste import Snippet
from anchorcli.detector.file import to_tables
from anchorcli.matching import STATUSES

_SMALL_GAIN = 0.05


def show(name: str, result: Fit, what: Literal["all", "lines", "nothing"], as_json: bool) -> None:
    """Print `what` of a fit on standard output. Its advice is always said, if only as notes."""
    snippet, advice = config_lines(result.detector), _advice(result)
    lead = "For" if result.recommendation == "change" else "To change all the same, for"
    heading = f"{lead} {snippet.place}:"
    if what == "all":
        text = [*advice, "", heading, "", *map(Verbatim, snippet.lines)]
        data, table = _data(result, snippet), _table(result)
        report(data, table, as_json=as_json, screen=[_screen(name, result), *text])
        if sys.stdout.isatty() and not as_json:
            return
    for sentence in advice:
        note(sentence)
    if what == "lines":
        print(*snippet.lines, sep="\n")
    elif what == "all" and not as_json:
        # A pipe gets one table, so the lines go beside it.
        print(heading, *snippet.lines, sep="\n", file=sys.stderr)


def draw(name: str, result: Fit, path: Path) -> None:
    """Chart some of the dataset's images under the current anchors and the fitted ones."""
    from anchorcli import draw_fit

    draw_fit(result, name).save(path)


def _columns(result: Fit) -> dict[str, Figures]:
    columns = {"before": result.before, "after": result.after, "refitted": result.refitted}
    return {name: figures for name, figures in columns.items() if figures}


def _data(result: Fit, snippet: Snippet) -> dict[str, object]:
    return {
        "recommendation": result.recommendation,
        "held_out_images": result.held_out_images,
        "before": result.before,
        "after": result.after,
        "refitted": result.refitted,
        "gain": result.gain._asdict(),
        "anchors": to_tables(result.detector)["anchors"],
        "config": {"place": snippet.place, "text": "\n".join(snippet.lines) + "\n"},
    }


def _table(result: Fit) -> Table:
    rows = [
        [name, *vars(figures).values(), result.held_out_images, result.recommendation]
        for name, figures in _columns(result).items()
    ]
    return Table(["anchors", *vars(result.after), "held_out_images", "recommendation"], rows)


def _screen(name: str, result: Fit) -> Table:
    columns = _columns(result)
    cells = [_cells(figures) for figures in columns.values()]
    rows = [[label, *(column[label] for column in cells)] for label in cells[0]]
    boxes = counted(result.after.evaluated, "box")
    where = counted(result.held_out_images, "held-out image")
    if not result.held_out_images:
        where = "the images fitted to, since none can be held out"
    return Table(["", *columns], rows, f"{name} on {boxes} in {where}")


def _cells(figures: Figures) -> dict[str, Cell]:
    cells: dict[str, Cell] = {s: share(getattr(figures, s), figures.evaluated) for s in STATUSES}
    for label, value, digits in (
        ("best IoU", figures.mean_best_iou, 3),
        ("concentric IoU", figures.mean_concentric_iou, 3),
        ("fitness", figures.fitness, 3),
        ("positives a box", figures.positives_per_box, 1),
    ):
        if value is not None:
            cells[label] = Styled(value, f"{value:.{digits}f}")
    return cells


def _advice(result: Fit) -> list[str]:
    sentences = [f"Recommendation: {result.recommendation}.", *_grounds(result), *result.notes]
    if result.detector == result.current:
        return [*sentences, "Nothing better than the current anchors was found."]
    if result.refitted:
        sentences.append(
            "`after` never saw these images. The printed anchors, `refitted`, saw all."
        )
    was, now = list(result.current.per_cell), list(result.detector.per_cell)
    if was != now:
        counts = ", ".join(map(str, now if len(set(now)) > 1 else now[:1]))
        sentences.append(f"The network's head has to change to {counts} anchors a cell.")
    return [*sentences, "New anchors need retraining, and coverage is not accuracy."]


def _grounds(result: Fit) -> list[str]:
    mean, low, high = result.gain
    if low is None:
        return [f"It takes {LEAST_IMAGES} held-out images to tell a gain from noise."]
    if result.before is None:
        return ["The config only counts its anchors, so there are none to keep."]
    iou = "IoU" if result.after.mean_concentric_iou is None else "Concentric IoU"
    score = f"{iou} + {COVERED_BONUS} x covered" if result.after.fitness is None else "Fitness"
    measured = f"{score} moves by {mean:+z.3f} (95%: {low:+z.3f} to {high:+z.3f})"
    if low <= 0:
        return [f"{measured}: no firm gain."]
    if mean < LEAST_GAIN:
        return [f"{measured}: too little to matter."]
    return [f"{measured}: a {'small' if mean < _SMALL_GAIN else 'clear'} gain."]
