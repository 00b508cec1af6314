"""`python -m scripts.references`: rewrite the generated ends of the command and preset pages."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from anchorcli.cli.app import COMMANDS, PANELS, app
from anchorcli.detector.file import to_tables
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load
from scripts.examples import ROOT

MARK = "<!-- Everything below is written by `python -m scripts.references`. -->\n"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in (headers, *rows))
    header, *lines = (f"| {' | '.join(line)} |" for line in cells)
    return "\n".join([header, "|---" * len(headers) + "|", *lines])


def row(parameter: Any) -> tuple[str, str]:
    """An argument's or option's usage and meaning."""
    flags = ", ".join(parameter.opts) if parameter.param_type_name == "option" else ""
    usage = f"{flags} {parameter.metavar or ''}".strip()
    default = "" if parameter.default in (None, False) else f" Default: {parameter.default}."
    return f"`{usage}`", f"{parameter.help}{default}"


def commands() -> Iterator[str]:
    """The command reference. An option that several commands share is described once."""
    group: Any = typer.main.get_command(app)
    built = {name: group.commands.get(name) for name in COMMANDS}
    every = [p for command in built.values() for p in command.params]
    uses = Counter(row(p) for p in every if p.param_type_name == "option")
    shared: dict[str, list[Any]] = {"Common": []}
    for parameter in {row(p): p for p in every if uses[row(p)] > 1}.values():
        shared.setdefault(parameter.rich_help_panel or "Common", []).append(parameter)
    for title, members in shared.items():
        yield from [f"## {title} options", table(["Option", "Meaning"], map(row, members))]
    for panel, names in PANELS.items():
        yield f"## {panel}"
        for name in names.split():
            about, _, example = inspect.cleandoc(built[name].help).partition("\n\nExample: ")
            yield from [f"### {name}", " ".join(about.split()), f"    {example}"]
            if own := [row(p) for p in built[name].params if uses[row(p)] < 2]:
                yield table(["Option", "Meaning"], own)
            if others := [
                flag for flag in shared_options(built[name], shared) if flag != "`--json`"
            ]:
                yield f"Shared options: {', '.join(others)}."


def shared_options(command: Any, shared: dict[str, list[Any]]) -> Iterator[str]:
    """Links to the groups of options that a command takes, and the flags of its common ones."""
    taken = set(map(row, command.params))
    for title, members in shared.items():
        link = f"[{title.lower()}](#{title.lower()}-options)"
        has, lacks = (
            [f"`{p.opts[0]}`" for p in members if (row(p) in taken) == want]
            for want in (True, False)
        )
        if title == "Common":
            yield from has
        elif has:
            yield f"{link} (without {' or '.join(lacks)})" if lacks else link


def presets() -> Iterator[str]:
    """The table of the preset reference."""
    rows = []
    for name in preset_names():
        detector = load(name)
        lattice, tables = detector.lattice(), to_tables(detector)
        per_cell = detector.per_cell if len(set(detector.per_cell)) > 1 else detector.per_cell[:1]
        rule = tables.get("matching", {"kind": "unknown"})
        thresholds = f" {rule['positive']:g}/{rule['negative']:g}" if "positive" in rule else ""
        lists = (",".join(map(str, numbers)) for numbers in (detector.grid.strides, per_cell))
        figures = [lattice.shape, f"{lattice.total:,}", *lists, tables["resize"]["kind"]]
        rows.append([f"`{name}`", detector.description, *figures, rule["kind"] + thresholds])
    headers = ["Shape", "Anchors", "Strides", "Per cell", "Resize", "Matching"]
    yield table(["Preset", "Detector", *headers], rows)


GENERATED = {ROOT / "docs/commands.md": commands, ROOT / "docs/presets.md": presets}


def current(page: Path) -> str:
    """A page's text, with its generated end as it should be now."""
    written = page.read_text("utf-8").partition(MARK)[0]
    return written + MARK + "\n" + "\n\n".join(GENERATED[page]()) + "\n"


if __name__ == "__main__":
    for page in GENERATED:
        page.write_text(current(page), "utf-8")
