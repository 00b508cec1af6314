"""Groups of options that several commands share, which Typer lacks."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any


class OptionGroup:
    """Base of a dataclass whose fields are Typer parameters. A command takes it as one argument."""


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with each `OptionGroup` parameter replaced by the group's fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup)
    }
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        parameters.extend(inspect.signature(group).parameters.values())

    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        command(**values)

    expanded.__doc__ = command.__doc__
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    expanded.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return expanded
