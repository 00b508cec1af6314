"""The format that the name of a picture or chart to be written asks for."""

from collections.abc import Collection
from pathlib import Path

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, is_stream


def picture_ending(path: PathLike, endings: Collection[str]) -> str:
    """Which of `endings`, such as `png`, the name has. Standard output takes PNG."""
    ending = "png" if is_stream(path) else Path(path).suffix.lower()[1:]
    if ending not in endings:
        *others, last = (f".{known}" for known in endings if known != "jpeg")
        raise InputError(
            "its name does not give a format that can be written.",
            f"End it with {', '.join(others)} or {last}.",
            path=path,
        )
    return ending
