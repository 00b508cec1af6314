"""Where a run's detector came from. Every command loads this, so it imports little."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import anchorcli
from anchorcli.base.public_names import file_name
from anchorcli.base.text import shell_word
from anchorcli.detector.overrides import as_options
from anchorcli.detector.source import Source


class Origin(NamedTuple):
    """A preset or a config, what the user changed in it, and what was said on reading it."""

    name: str
    overrides: Mapping[str, str]
    source: Source | None = None
    notes: Sequence[str] = ()
    hyp: Path | None = None

    @property
    def files(self) -> Sequence[str]:
        """The config and the others that were read with it."""
        return self.source.files if self.source else ()

    @property
    def path_or_name(self) -> str:
        """`name`, as a whole path if it is a config's, so that it cannot be taken for words."""
        return os.path.abspath(self.name) if self.name in self.files else self.name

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
        return cls(source.name, overrides, source, (*assumed, *notes, *mistakes))

    def changes(self) -> list[str]:
        """The options that changed the detector, as they are typed, with files by name alone."""
        if not (self.overrides or self.hyp):
            return []
        overrides = {
            key: file_name(value) if os.path.isfile(value) else value
            for key, value in self.overrides.items()
        }
        hyp = [f"--hyp {shell_word(file_name(self.hyp))}"] if self.hyp else []
        return [*as_options(overrides), *hyp]
