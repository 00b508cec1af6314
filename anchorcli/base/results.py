"""What the library hands back to its caller: results, and the progress of long jobs."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the units of work done and their total."""


def unreported(done: int, total: int) -> None:
    """The progress callback of a job that nobody watches."""


class Result:
    """The base of every frozen dataclass that a public function returns.

    The arrays in its fields and cached properties are read-only, also after unpickling. Its
    `repr`, which is what a notebook shows, is one line made from `summary`.
    """

    def __init_subclass__(cls) -> None:
        # `dataclass` writes its own __repr__ unless the class itself has one.
        cls.__repr__ = vars(cls).get("__repr__", Result.__repr__)  # type: ignore[method-assign]
        for member in vars(cls).values():
            if isinstance(member, cached_property):
                member.func = _returning_read_only(member.func)

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: read_only(value) for name, value in state.items()})

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary()}>"

    def summary(self) -> str:
        """The result in one short line."""
        raise NotImplementedError


def read_only(value: T) -> T:
    """A read-only view of an array, or of each array in a tuple or dict. Nothing is copied."""
    numpy = sys.modules.get("numpy")  # There is no array unless NumPy has been imported.
    frozen: Any = value
    if numpy is None or type(value) in (int, float, bool, str):
        return value
    if isinstance(value, numpy.ndarray):
        frozen = frozen.view()
        frozen.flags.writeable = False
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        frozen = frozen._make(map(read_only, value))
    elif isinstance(value, tuple) and value and isinstance(value[0], numpy.ndarray):
        frozen = tuple(map(read_only, value))
    elif type(value) is dict:
        frozen = {key: read_only(item) for key, item in frozen.items()}
    return frozen  # type: ignore[no-any-return]


def _returning_read_only(method: Callable[[Any], T]) -> Callable[[Any], T]:
    return lambda self: read_only(method(self))
