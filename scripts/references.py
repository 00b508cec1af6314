"""`python -m scripts.references`: rewrite the generated ends of the command and preset pages."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from anchorcli.cli.app import PANELS, app
from anchorcli.detector.file import to_tables
from anchorcli.detector.presets import load_preset, preset_names
from scripts.examples import ROOT

MARK = "<!-- Everything below is written by `python -m scripts.references`. -->\n"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [headers, ["---"] * len(headers), *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def options(parameters: Iterable[Any]) -> str:
    """A table of arguments and options."""
    rows = []
    for parameter in parameters:
        if parameter.param_type_name == "argument":
            name = parameter.metavar or parameter.name.upper()
        else:
            name = f"{', '.join(parameter.opts)} {parameter.metavar or ''}".strip()
        default = "" if parameter.default in (None, False) else f" Default: {parameter.default}."
        rows.append([f"`{name}`", f"{parameter.help}{default}"])
    return table(["Argument or option", "Meaning"], rows)


def commands() -> Iterator[str]:
    """The paragraphs of the command reference."""
    group: Any = typer.main.get_command(app)
    shared: dict[str, dict[str, Any]] = {"Detector": {}, "Dataset": {}}
    for panel, names in PANELS.items():
        yield f"## {panel}"
        for name in names.split():
            command = group.commands.get(name)
            about, _, example = inspect.cleandoc(command.help).partition("\n\nExample: ")
            yield from [f"### {name}", about, f"```sh\n{example}\n```"]
            yield options(p for p in command.params if p.rich_help_panel not in shared)
            links = []
            for title, members in shared.items():
                if own := {p.name: p for p in command.params if p.rich_help_panel == title}:
                    members.update(own)
                    links.append(f"[{title.lower()} options](#{title.lower()}-options)")
            if links:
                yield f"It also takes {' and '.join(links)}."
    for title, members in shared.items():
        yield from [f"## {title} options", options(members.values())]


def presets() -> Iterator[str]:
    """The tables of the preset reference."""
    geometry, rules = [], []
    for name in preset_names():
        detector = load_preset(name)
        lattice, grid, tables = detector.lattice(), detector.grid, to_tables(detector)
        per_cell = [level.per_cell for level in lattice.levels]
        geometry.append(
            [
                f"`{name}`",
                detector.description,
                lattice.shape,
                f"{lattice.total:,}",
                ", ".join(map(str, grid.strides)),
                per_cell[0] if len(set(per_cell)) == 1 else ", ".join(map(str, per_cell)),
            ]
        )
        matching = [str(value) for value in tables.get("matching", {}).values()]
        if matching[:1] == ["iou"]:
            rule = detector.matching
            matching = [f"iou {rule.positive:g} / {rule.negative:g}, {rule.low_quality}"]
        rules.append(
            [
                f"`{name}`",
                tables["resize"]["kind"],
                grid.rounding,
                grid.step,
                tables["grid"]["offset"],
                " ".join(matching) or "not known",
                tables["decoding"]["kind"],
            ]
        )
    yield "## Anchors"
    yield table(["Preset", "Detector", "Usual shape", "Anchors", "Strides", "Per cell"], geometry)
    yield "## Rules"
    yield table(["Preset", "Resize", "Grid", "Step", "Offset", "Matching", "Decoding"], rules)


GENERATED = {ROOT / "docs/commands.md": commands, ROOT / "docs/presets.md": presets}


def current(page: Path) -> str:
    """A page's text, with its generated end as it should be now."""
    written = page.read_text("utf-8").partition(MARK)[0]
    return written + MARK + "\n" + "\n\n".join(GENERATED[page]()) + "\n"


if __name__ == "__main__":
    for page in GENERATED:
        page.write_text(current(page), "utf-8")
