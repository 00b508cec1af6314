"""Names and notes without their folders, for what is shared: a folder can name a user or client."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from anchorcli.base.files import PathLike

# A path starts at a root or leads to a file with an ending, which `w/h` and `1/3` do not.
_FOLDERS = re.compile(
    r"""(?<![^\s(='"`])(?:(?:[A-Za-z]+:|~|\.\.?|)[/\\][^\s'"`<>]*[/\\]"""
    r"""|[^\s(='"`<>]*[/\\](?=[^/\\,;]*\.[A-Za-z]))"""
)


def file_name(path: PathLike) -> str:
    """The last name of `path`, whichever system wrote it, unless that is the user's own."""
    place = Path(os.path.abspath(path))
    return "~" if place == Path(os.path.expanduser("~")) else PureWindowsPath(place).name


def public_names(names: Sequence[str]) -> list[str]:
    """`names`, with each path cut to its file's name. Those that then look alike are numbered."""
    short = {name: file_name(name) if _FOLDERS.search(name) else name for name in names}
    alike = {cut: [name for name in short if short[name] == cut] for cut in short.values()}
    return [
        f"{cut} ({alike[cut].index(name) + 1})" if len(alike[cut := short[name]]) > 1 else cut
        for name in names
    ]


def without_folders(text: str, known: Iterable[PathLike] = ()) -> str:
    """`text` with every path cut to its file's name.

    Not every path can be told from words, so the folders of the `known` paths go first.
    """
    if "/" not in text and "\\" not in text:
        return text
    folders = {os.path.dirname(os.fspath(path).replace("\\", "/")) for path in known}
    folders |= set(map(os.path.abspath, folders))
    above = {each.as_posix() for name in folders for each in (Path(name), *Path(name).parents)}
    for folder in sorted((name for name in above if name.strip("./")), key=len, reverse=True):
        for spelling in (f"{folder}/", f"{folder}/".replace("/", "\\")):
            if spelling in text:
                text = re.sub(rf"(?<![\w-]){re.escape(spelling)}", "/folder/", text)
    return _FOLDERS.sub("", text)
