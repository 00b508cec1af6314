"""`python -m benchmarks [--page] [MODULE ...]`: time the named modules, or all, as Markdown.

A module's `page` yields its rows of docs/benchmarks.md, its `run` yields further comparisons, and
its `report` prints tables of another form.
"""

import argparse
import compileall
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import anchorcli
from benchmarks.harness import SCRATCH, Comparison, figure

MODULES = (
    *("anchors", "render", "datasets", "coverage", "tiles", "predictions", "fitting"),
    *("decode", "frames", "models", "ssd", "configs", "checkpoints", "diagnosis", "commands"),
)


def print_table(rows: Iterable[Comparison]) -> None:
    print("| Job | Ours | Against | Theirs | Theirs / ours |")
    print("|---|--:|---|--:|--:|")
    for row in rows:
        ratio = row.peer / row.ours
        digits = 0 if ratio >= 10 else 1 if ratio >= 2.5 else 2
        cells = [row.job, figure(row.ours, row.unit), row.peer_name, figure(row.peer, row.unit)]
        print(f"| {' | '.join(cells)} | {ratio:,.{digits}f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=", ".join(MODULES))
    parser.add_argument("--page", action="store_true", help="only the rows of docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.modules) - set(MODULES):
        parser.error(f"there is no module {min(unknown)}; choose from {', '.join(MODULES)}")
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(anchorcli.__file__).parent, quiet=1)
    SCRATCH.mkdir(exist_ok=True)
    modules = {name: import_module(f"benchmarks.{name}") for name in options.modules or MODULES}
    if options.page:
        print_table(row for each in modules.values() for row in getattr(each, "page", tuple)())
        return
    for name, module in modules.items():
        print(f"\n## {name}\n")
        if parts := [getattr(module, part) for part in ("page", "run") if hasattr(module, part)]:
            print_table(row for part in parts for row in part())
        if hasattr(module, "report"):
            module.report()


main()
