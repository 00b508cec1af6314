"""Where a run's detector came from. Every command loads this, so it imports little."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import anchorcli
from anchorcli.detector.source import Source


class Origin(NamedTuple):
    """A preset or a config, what the user changed in it, and what was said on reading it."""

    name: str
    overrides: Mapping[str, str]
    files: Sequence[str] = ()
    notes: Sequence[str] = ()
    hyp: Path | None = None

    @classmethod
    def of(cls, source: Source, overrides: Mapping[str, str], notes: Sequence[str] = ()) -> Self:
        """The origin of `source` with `overrides`, on which there are these `notes` already."""
        assumed = [f"assumed {assumption}" for assumption in source.assumptions(overrides)]
        # The file may be what the model was trained with, so its own mistakes do not stop us.
        mistakes = [
            f"{found} See `anchorcli check`."
            for found in anchorcli.check(source, overrides=overrides).findings
            if found.severity == "error" and found.rule != "invalid"
            if not any(found.message in text for text in notes)
        ]
        return cls(source.name, overrides, source.files, (*assumed, *notes, *mistakes))
