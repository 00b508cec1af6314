"""Telling which of many files a name stands for, whatever its folder, ending or letter case."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote

from anchorcli.base.file_names import PICTURE_SUFFIXES
from anchorcli.datasets.folders import LABEL_FOLDERS, PICTURE_FOLDERS, path_parts

_ENDINGS = frozenset(suffix[1:] for suffix in (*PICTURE_SUFFIXES, ".txt", ".xml"))
_ROLES = LABEL_FOLDERS | PICTURE_FOLDERS
_DEPTH = 4


class NameIndex:
    """Paths by their stem. Where stems repeat, the folders nearest to the file decide."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._by_stem: dict[str, list[int]] = {}
        self._by_key: dict[str, dict[tuple[str, ...], list[int]]] = {}
        for position, path in enumerate(paths):
            self._by_stem.setdefault(stem(path), []).append(position)

    def find(self, name: str) -> list[int]:
        """The positions of the paths that suit `name` best: none, one, or several that tie."""
        word = stem(name)
        alike = self._by_stem.get(word, [])
        if len(alike) < 2:
            return alike
        if word not in self._by_key:
            self._by_key[word] = {}
            for position in alike:
                for key in _keys(self._paths[position]):
                    self._by_key[word].setdefault(key, []).append(position)
        return next(filter(None, map(self._by_key[word].get, _keys(name))))


def stem(path: str) -> str:
    """A file's name in lower case, without its ending or escapes such as `%20`."""
    name = divided(path)[1]
    name = (unquote(name) if "%" in name else name).lower()
    start, _, ending = name.rpartition(".")
    return start if ending in _ENDINGS else name


def divided(path: str) -> tuple[str, str]:
    """The folder and the name of a path that was written on any system."""
    folder, _, name = path.replace("\\", "/").rpartition("/")
    return folder, name


@lru_cache(maxsize=1024)
def telling_folders(folder: str) -> tuple[str, ...]:
    """The last names along `folder`, without those like `images` that pictures and labels swap."""
    return tuple(part for part in path_parts(folder.lower()) if part not in _ROLES)[-_DEPTH:]


def _keys(path: str) -> Iterator[tuple[str, ...]]:
    """Ever looser descriptions of `path`. Every path of the same stem shares the last."""
    folder, name = divided(path)
    folders = telling_folders(folder)
    for start in range(len(folders) + 1):
        yield (*folders[start:], name)
        yield (*folders[start:], "")
