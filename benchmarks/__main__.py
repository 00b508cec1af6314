"""`python -m benchmarks [NAME ...]`: run the named modules, or all, and print Markdown tables."""

import compileall
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import anchorcli
from benchmarks.harness import SCRATCH, Comparison, figure


def line(row: Comparison) -> str:
    ratio = row.peer / row.ours
    target = "" if row.target is None else f"{row.target:.3g}" + " (missed)" * (ratio < row.target)
    cells = [row.job, figure(row.ours, row.unit), row.peer_name, figure(row.peer, row.unit)]
    return f"| {' | '.join(cells)} | {ratio:,.{0 if ratio >= 20 else 2}f} | {target} |"


def main(names: list[str]) -> None:
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(anchorcli.__file__).parent, quiet=1)
    SCRATCH.mkdir(exist_ok=True)
    for name in names or [module.name for module in pkgutil.iter_modules([Path(__file__).parent])]:
        module = None if name == "__main__" else import_module(f"benchmarks.{name}")
        if hasattr(module, "run") or hasattr(module, "report"):
            print(f"\n## {name}\n")
        if hasattr(module, "run"):
            print("| Job | Ours | Against | Theirs | Theirs / ours | Aim |")
            print("|---|--:|---|--:|--:|--:|")
            for row in module.run():
                print(line(row), flush=True)
        if hasattr(module, "report"):
            module.report()


main(sys.argv[1:])
