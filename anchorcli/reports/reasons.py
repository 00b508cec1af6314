"""Which reasons a result has, and for which classes."""

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import percent


def ranked_reasons(result: Coverage) -> list[tuple[str, int]]:
    """The reasons that occur, with their counts, commonest first."""
    return sorted(((why, n) for why, n in result.reasons.items() if n), key=lambda item: -item[1])


def main_classes(result: Coverage, reason: str) -> str:
    """A phrase, with its leading comma, on the classes that have this reason most."""
    if len(result.by_class) < 2:
        return ""
    total = result.reasons[reason]
    counts = {name: each.reasons.get(reason, 0) for name, each in result.by_class.items()}
    first, second, *_ = sorted(counts, key=counts.__getitem__, reverse=True)
    if counts[first] == total:
        return f", {'all ' if total > 1 else ''}of the class {first}"
    if counts[first] >= 0.9 * total:
        return f", nearly all of the class {first}"
    leaders = (f"{name} ({percent(counts[name] / total, 0)})" for name in (first, second))
    return f", led by the classes {' and '.join(leaders)}"
