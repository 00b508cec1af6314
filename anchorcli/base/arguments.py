"""Checking a public function's arguments against its annotations."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from numbers import Integral
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, ParamSpec, TypeVar, Union, get_args, get_origin

from anchorcli.base.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")


class _Type(NamedTuple):
    """An annotation in words, and the test of a value against it."""

    words: str
    accepts: Callable[[Any], bool]


_ANYTHING = _Type("anything", lambda value: True)
# NumPy's and PyTorch's scalars pass for Python's.
_SCALARS = {
    NoneType: _Type("None", lambda value: value is None),
    bool: _Type("True or False", lambda value: hasattr(value, "__int__") and value in (0, 1)),
    int: _Type("a whole number", lambda value: isinstance(value, Integral) or _is_index(value)),
    float: _Type("a number", lambda value: hasattr(value, "__float__") and _is_scalar(value)),
    str: _Type("a string", lambda value: isinstance(value, str)),
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` raise `InputError` for an argument that its annotation rules out.

    The test comes before the call and catches nothing, so a TypeError of our own stays one.
    Any iterable passes for a tuple or a list. Arrays are left to `as_array`.
    """

    @cache
    def types() -> tuple[list[str], dict[str, _Type]]:
        parameters = inspect.signature(function).parameters.values()
        positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return positional, {p.name: _type(p.annotation) for p in parameters}

    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        positional, expected = types()
        for name, value in (*zip(positional, args, strict=False), *keywords.items()):
            if name in expected and not expected[name].accepts(value):
                plain = isinstance(value, str | float | int | None)
                given = f"{value!r:.40}" if plain else f"this {type(value).__name__}"
                raise InputError(f"`{name}` cannot be {given}.", f"Pass {expected[name].words}.")
        return function(*args, **keywords)

    return call


def _type(annotation: Any) -> _Type:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        members = [_type(part) for part in parts]
        words = " or ".join(dict.fromkeys(member.words for member in members))
        return _Type(words, lambda value: any(member.accepts(value) for member in members))
    if origin is Literal:
        words = " or ".join(map(repr, parts))
        return _Type(words, lambda value: isinstance(value, str | int) and value in parts)
    if origin in _SCALARS:
        return _SCALARS[origin]
    unchecked = origin in (Any, inspect.Parameter.empty) or hasattr(origin, "__array__")
    if unchecked or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return _ANYTHING
    if issubclass(origin, Mapping):
        return _Type("a dict", lambda value: isinstance(value, Mapping))
    if parts and issubclass(origin, Iterable):
        return _list_of(_type(parts[0]) if len(set(parts) - {...}) == 1 else _ANYTHING)
    name = origin.__name__
    return _Type(f"{'an' if name[0] in 'AEIOU' else 'a'} {name}", lambda v: isinstance(v, origin))


def _list_of(item: _Type) -> _Type:
    def accepts(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return item is _ANYTHING or all(map(item.accepts, value))
        return isinstance(value, Iterable) and not isinstance(value, str | bytes)

    return _Type("a list" if item is _ANYTHING else f"a list (each item {item.words})", accepts)


def _is_scalar(value: Any) -> bool:
    return not getattr(value, "ndim", 0)


def _is_index(value: Any) -> bool:
    return hasattr(value, "__index__") and _is_scalar(value)
