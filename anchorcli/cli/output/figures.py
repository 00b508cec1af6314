"""Where a command that draws on the user's picture writes its figure."""

import sys
from collections.abc import Iterable
from pathlib import Path

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, is_stream


def figure_path(
    path: Path | None,
    picture: Path | None,
    kind: str,
    inputs: Iterable[PathLike | None],
    *,
    as_json: bool,
) -> Path:
    """The checked `-o`, or else `NAME.kind.png` in the current folder."""
    from anchorcli.io.images import check_image_output

    stem = "" if picture is None or is_stream(picture) else f"{picture.stem}."
    path = path or Path(f"{stem}{kind}.png")
    check_image_output(path, [picture, *inputs])
    if is_stream(path) and (as_json or sys.stdout.isatty()):
        raise InputError("-o - writes a PNG to standard output.", "Pipe it, without --json.")
    return path
