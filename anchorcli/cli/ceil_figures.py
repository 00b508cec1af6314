"""What `grid` and `count` both say about the round-half rule."""

from anchorcli.cli.output.printing import note
from anchorcli.detector.lattice import Lattice, ceil_lattice


def ceil_figures(lattice: Lattice, levels: list[int] | None) -> dict[str, object]:
    """Say what ceil gives where the round-half rule differs, and return that as JSON keys."""
    if not (padded := ceil_lattice(lattice)):
        return {}
    ours, theirs = lattice.select(levels), padded.select(levels)
    total = sum(level.count for level in theirs)
    changed = [
        f"{b.rows}x{b.columns} on level {b.number}"
        for a, b in zip(ours, theirs, strict=True)
        if a.count != b.count
    ]
    if not changed:
        return {}
    note(
        f"padded stride-2 convolutions round up instead, to {total:,} anchors: "
        f"{', '.join(changed)}. Use --rounding ceil for such a network."
    )
    return {"ceil": {"total": total, "grids": [(level.rows, level.columns) for level in theirs]}}
