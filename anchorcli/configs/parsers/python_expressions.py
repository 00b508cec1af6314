"""Working out a Python expression from its syntax tree, within bounds. Nothing is run."""

import ast
import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.settings import MAX_DEPTH, Settings, Unreadable
from anchorcli.detector.source import Line

MAX_STEPS = 200_000
"""For a whole config: one for each piece of syntax, and one for each item that is made."""
MAX_WHOLE = 2**63
_BITS = MAX_WHOLE.bit_length()  # No whole number in range has a higher power, or more digits.
# Characters and names are copied in bulk, so this many are one step. That lets a config repeat its
# paths freely, and still holds all the text that it can make to a few megabytes.
_BULK = 20

Names: TypeAlias = dict[str, Any]

_SEQUENCES = (list, tuple, str)
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (abs, float, int, max, min, sum)
}
_OF_SEQUENCES: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (enumerate, list, reversed, tuple, zip)
}


class LimitError(InputError):
    """The config takes too much work. Unlike other failures, this ends the reading."""


def parse(text: str, start: Line) -> list[ast.stmt]:
    """The statements of Python source. `start` has a line number if the source is one value."""
    # A syntax tree takes kilobytes for each item, so the longest are not even built.
    if sum(map(text.count, ",;\n")) > MAX_STEPS // 2:
        raise start.error(
            f"it has more than {MAX_STEPS // 2:,} lines and items.", "Leave out its long lists."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = Line(start.path, start.number or getattr(error, "lineno", None))
        cause = error.msg if isinstance(error, SyntaxError) else "too deeply nested, or not text"
        raise line.error(f"this is not valid Python: {cause}.", "Correct it.") from None


class Evaluator:
    """Literals, arithmetic, indexing, comprehensions and a few built-in functions."""

    def __init__(self, start: Line) -> None:
        self.start = start
        """The file being read. With a line number, everything is said to be on that line."""
        self._steps = 0

    def line(self, node: ast.AST) -> Line:
        """Where `node` is."""
        return Line(self.start.path, self.start.number or getattr(node, "lineno", None))

    def refusal(self, node: ast.AST, why: str = "anchorcli runs no code") -> InputError:
        """The error for something that is not worked out."""
        return self.line(node).error(
            f"this cannot be worked out: {why}.",
            "Write the value out, or pass the whole config that training saved.",
        )

    @contextmanager
    def guard(self, node: ast.AST) -> Iterator[None]:
        """Turn what Python itself would raise for `node` into an error that names its line."""
        try:
            yield
        except InputError:
            raise
        except RecursionError:
            raise self.refusal(node, "it is nested too deeply") from None
        except KeyError as error:
            raise self.refusal(node, f"there is no {error!s:.60}") from None
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise self.refusal(node, f"{error!s:.80}") from None

    def spend(self, steps: int) -> None:
        """Count work before it is done."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise LimitError(
                f"this cannot be worked out: it passes the limit of {MAX_STEPS:,} steps.",
                "Write the values out, or pass the whole config that training saved.",
                path=self.start.path,
            )

    def value(self, node: ast.expr, names: Names) -> Any:
        """What `node` comes to: numbers, text, None, lists, tuples, `Settings` or `Unreadable`."""
        self.spend(1)
        match node:
            case ast.Constant(value=None | int() | float() | str() as constant):
                return _bounded(constant)
            case ast.Name(id=name):
                return names[name]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                values = self._items(items, names)
                return values if isinstance(node, ast.List) else tuple(values)
            case ast.Dict() | ast.DictComp():
                return self._dict(node, names)
            case ast.ListComp() | ast.GeneratorExp():
                return [self.value(node.elt, own) for own in self._loops(node.generators, names)]
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.IfExp():
                return self._operation(node, names)
            case ast.Attribute() | ast.Subscript():
                return self._part(node, names)
            case ast.Call():
                return self.call(node, names)
            case ast.JoinedStr():
                return self._formatted(node, names)
            case ast.Set(elts=[ast.Set(elts=[ast.Attribute() as inherited])]):
                # MMEngine's {{_base_.name}}.
                return self.copy(self.value(inherited, names))
        raise self.refusal(node)

    def copy(self, value: Any, kind: type[Settings] = Settings, depth: int = 0) -> Any:
        """A deep copy, with dicts of `kind`. Unlike the original, it is a tree of bounded size."""
        self.spend(1 + len(value) // _BULK if isinstance(value, str) else 1)
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list | tuple):
            return type(value)(self.copy(item, kind, depth + 1) for item in value)
        if not isinstance(value, Settings):
            return value
        copied = kind(value.start)
        for key, item in value.items():
            copied.put(self.copy(key), self.copy(item, kind, depth + 1), value.line(key))
        return copied

    def key(self, node: ast.Attribute | ast.Subscript, names: Names) -> Any:
        """The name, index or slice after a dot or within brackets."""
        if isinstance(node, ast.Attribute):
            return node.attr
        if isinstance(node.slice, ast.Slice):
            bounds = (node.slice.lower, node.slice.upper, node.slice.step)
            return slice(*(bound and self.value(bound, names) for bound in bounds))
        return _hashable(self.value(node.slice, names))

    def bind(self, target: ast.expr, value: Any, names: Names) -> None:
        """Give `value` a name, or unpack it into several."""
        self.spend(1)
        if isinstance(target, ast.Name):
            names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, value, strict=True):
                self.bind(part, item, names)
        else:
            raise self.refusal(target)

    def call(self, node: ast.Call, names: Names) -> Any:
        """A built-in function's result."""
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name == "dict" and name not in names:
            return self.keywords(node, names)
        values = self._items(node.args, names)
        if unreadable := _unreadable(values):
            raise unreadable.error
        if name in names or node.keywords:
            raise self.refusal(node)
        if name == "len":
            return len(*values)
        if name == "range":
            self.spend(len(range(*values)))
            return list(range(*values))
        self.spend(sum(len(v) for v in values if isinstance(v, (*_SEQUENCES, dict))))
        if name in _OF_SEQUENCES:
            result = _OF_SEQUENCES[name](*values)
            return result if isinstance(result, tuple) else list(result)
        flat = [x for v in values for x in (v if isinstance(v, list | tuple) else [v])]
        if name in _OF_NUMBERS and all(isinstance(x, int | float) for x in flat):
            return _bounded(_OF_NUMBERS[name](*values))
        if name == "round" and all(isinstance(x, int | float) and abs(x) < _BITS for x in flat[1:]):
            return _bounded(round(*values))
        raise self.refusal(node)

    def keywords(self, node: ast.Call, names: Names) -> Settings:
        """What `dict` makes of a call's arguments."""
        entries = [(None, argument) for argument in node.args]
        named = [(word.arg, word.value) for word in node.keywords]
        return self._settings(node, [*entries, *named], names)

    def _items(self, nodes: list[ast.expr], names: Names) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items = self.value(node.value, names)
                self.spend(len(items))
                values.extend(items)
            else:
                values.append(self.value(node, names))
        return values

    def _dict(self, node: ast.Dict | ast.DictComp, names: Names) -> Settings:
        if isinstance(node, ast.Dict):
            return self._settings(node, list(zip(node.keys, node.values, strict=True)), names)
        result = Settings(self.line(node))
        for own in self._loops(node.generators, names):
            key = _hashable(self.value(node.key, own))
            result.put(key, self.value(node.value, own), result.start)
        return result

    def _settings(
        self, node: ast.expr, entries: list[tuple[Any, ast.expr]], names: Names
    ) -> Settings:
        """A dict from keys, as names or syntax, and values; no key spreads another dict."""
        result = Settings(self.line(node))
        for key, item in entries:
            value = self.value(item, names)
            if key is not None:
                name = key if isinstance(key, str) else _hashable(self.value(key, names))
                result.put(name, value, self.line(item))
            elif isinstance(value, Settings):
                self.spend(len(value))
                result.put_all(value)
            else:
                raise self.refusal(item)
        return result

    def _loops(self, loops: list[ast.comprehension], names: Names) -> Iterator[Names]:
        if not loops:
            yield names
            return
        self.spend(len(names) // _BULK)
        first, own = loops[0], dict(names)
        for item in self.value(first.iter, names):
            self.spend(1)
            self.bind(first.target, item, own)
            if all(self._truth(test, own) for test in first.ifs):
                yield from self._loops(loops[1:], own)

    def _truth(self, node: ast.expr, names: Names) -> bool:
        value = self.value(node, names)
        if isinstance(value, Unreadable):
            raise value.error
        return bool(value)

    def _part(self, node: ast.Attribute | ast.Subscript, names: Names) -> Any:
        owner, key = self.value(node.value, names), self.key(node, names)
        if unreadable := _unreadable([owner, key]):
            return unreadable
        if isinstance(key, slice):
            self.spend(len(range(len(owner))[key]))
        return owner[key]

    def _formatted(self, node: ast.JoinedStr, names: Names) -> str | Unreadable:
        text = ""
        for part in node.values:
            field = part if isinstance(part, ast.FormattedValue) else ast.FormattedValue(part, -1)
            value = self.value(field.value, names)
            if (
                field.format_spec
                or field.conversion > 0
                or not isinstance(value, int | float | str)
            ):
                return Unreadable(self.refusal(node))
            text += str(value)
            self.spend(len(text) // _BULK)
        return text

    def _operation(self, node: ast.expr, names: Names) -> Any:
        kind: ast.AST
        match node:
            case ast.IfExp():
                return self.value(
                    node.body if self._truth(node.test, names) else node.orelse, names
                )
            case ast.UnaryOp(op=kind, operand=operand):
                values = [self.value(operand, names)]
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                values = [self.value(left, names), self.value(right, names)]
            case _:
                raise self.refusal(node)
        if unreadable := _unreadable(values):
            return unreadable
        sequences = [value for value in values if isinstance(value, _SEQUENCES)]
        numbers = [value for value in values if isinstance(value, int | float)]
        if isinstance(kind, ast.Mod) and sequences:
            raise self.refusal(node)
        joins = isinstance(kind, ast.Add | ast.Mult)
        if type(kind) not in _OPERATORS or (_any_container(values) and not joins):
            raise self.refusal(node)
        if sequences:
            items = sum(map(len, sequences)) * (max([1, *numbers]) if joins else 1)
            self.spend(int(items) // (_BULK if isinstance(sequences[0], str) else 1))
        elif isinstance(kind, ast.Pow) and isinstance(values[0], int) and values[1] > _BITS:
            raise OverflowError("the number is out of range")
        return _bounded(_OPERATORS[type(kind)](*values))


def _any_container(values: list[Any]) -> bool:
    return any(isinstance(value, list | tuple | dict) for value in values)


def _bounded(value: Any) -> Any:
    if isinstance(value, complex) or (isinstance(value, int) and abs(value) > MAX_WHOLE):
        raise OverflowError("the number is out of range")
    return value


def _hashable(key: Any) -> Any:
    # Hashing a tuple of tuples that share their parts can take exponential time.
    if isinstance(key, tuple):
        raise TypeError("a tuple is not taken as a key")
    return key


def _unreadable(values: list[Any]) -> Unreadable | None:
    return next((value for value in values if isinstance(value, Unreadable)), None)
