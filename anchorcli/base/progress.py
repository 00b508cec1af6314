"""How long jobs report their progress to whoever shows it."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the units of work done and their total."""


def unreported(done: int, total: int) -> None:
    """The progress of a job that nobody watches."""
