"""Pickles, read as plain data.

Python's own unpickler is not safe even with a harmless `find_class`: a few bytes make it reserve
gigabytes, or hash a tuple for hours. Here a class is only ever a name, every key is text, and no
instruction copies or visits what earlier ones built, so the cost follows the number of them.
"""

import itertools
import pickletools
import re
import struct
from typing import IO, Any

from anchorcli.base.errors import InputError

# YOLO26n takes 73,000 instructions, and YOLOv9e with its moving average and optimizer 456,000.
# A step is an instruction, and this many are read in about half a second.
MAX_STEPS = 700_000
_MAX_SETTINGS = 5_000  # A model's YAML and a run's options each have a few hundred values.
_DEEPEST_SETTING = 6  # A layer's arguments lie four lists deep in a model's YAML, and may nest.

_WORD = re.compile(r"[\w.]{1,60}")
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"),
    *("BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
# MMEngine saves its whole log under this key, after the config. It can be hundreds of megabytes.
_LOG = "message_hub"


class Pickled(dict[str, Any]):
    """What stands in for a class or one of its objects. An `OrderedDict`'s items are its own."""

    __slots__ = ("arguments", "kind", "state")

    def __init__(self, kind: str, arguments: Any = ()) -> None:
        self.kind = kind
        """The name of the class or function, without its module."""
        self.arguments = arguments
        self.state: Any = None

    def __bool__(self) -> bool:
        return True


def fields(value: object) -> dict[str, Any]:
    """An object's attributes or a dict's items. Anything else has none."""
    if isinstance(value, Pickled) and isinstance(value.state, dict):
        return value.state
    return value if isinstance(value, dict) else {}


def plain(value: object) -> Any:
    """A copy as numbers, words, lists and dicts, cut off where it grows past any real settings.

    Text other than a word becomes None, so that no path in the file can reach a message.
    """
    budget = iter(range(_MAX_SETTINGS))

    def copy(value: object, depth: int) -> Any:
        if isinstance(value, Pickled) and value.kind == "scalar":
            return _numpy_number(*value.arguments)
        if isinstance(value, dict) and depth:
            items = zip(fields(value).items(), budget, strict=False)
            return {key: copy(item, depth - 1) for (key, item), _ in items}
        if isinstance(value, list | tuple) and depth:
            return [copy(item, depth - 1) for item, _ in zip(value, budget, strict=False)]
        is_word = isinstance(value, str) and _WORD.fullmatch(value)
        return value if is_word or isinstance(value, int | float) else None

    return copy(value, _DEEPEST_SETTING)


def _numpy_number(dtype: Pickled, data: Any) -> Any:
    """Tuners leave NumPy's numbers among the settings. Protocol 2 spells their bytes as text."""
    code = {"f8": "<d", "f4": "<f", "i8": "<q", "i4": "<i"}.get(as_key(dtype.arguments[0]))
    data = data.arguments[0][:8].encode("latin-1") if isinstance(data, Pickled) else data
    return code and struct.unpack(code, data)[0]


def unpickle(stream: IO[bytes], count: int) -> tuple[list[Any], list[Any]]:
    """The next `count` pickles in `stream`, and their references to what is stored beside them."""
    references: list[Any] = []
    stack: list[Any] = []
    outer: list[list[Any]] = []  # The stacks that marks have set aside.
    memo: list[Any] = [None] * MAX_STEPS  # Python numbers its entries in order.
    unnumbered = itertools.count()
    argument: Any
    steps = 0
    instructions = itertools.chain(*(pickletools.genops(stream) for _ in range(count)))
    for opcode, argument, _ in instructions:
        if (steps := steps + 1) > MAX_STEPS:
            raise InputError(f"reading it passes the limit of {MAX_STEPS:,} steps.")
        match opcode.name:
            case "LONG_BINPUT" | "BINPUT" | "MEMOIZE":
                memo[next(unnumbered) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case name if name in _LITERALS:
                if argument == _LOG and len(outer) == 1:
                    return [_put({}, stack)], references
                stack.append(argument)
            case "REDUCE" | "NEWOBJ":
                arguments = stack.pop()
                stack[-1] = Pickled(stack[-1].kind, arguments)
            case "MARK":
                outer.append(stack)
                stack = []
            case "TUPLE" | "APPENDS" | "SETITEMS" | "ADDITEMS" | "FROZENSET":
                marked, stack = stack, outer.pop()
                _collect(opcode.name, stack, marked)
            case "STOP":
                unnumbered = itertools.count()
            case name:
                steps += 2  # These take up to three times as long.
                _rarer_step(name, argument, stack, references)
    return stack, references


def _rarer_step(name: str, argument: Any, stack: list[Any], references: list[Any]) -> None:
    match name:
        case "EMPTY_DICT":
            stack.append({})
        case "EMPTY_LIST" | "EMPTY_SET":
            stack.append([])
        case "TUPLE1" | "TUPLE2" | "TUPLE3":
            _collect("TUPLE", stack, _take(stack, int(name[-1])))
        case "APPEND":
            _collect("APPENDS", stack, _take(stack, 1))
        case "SETITEM":
            _collect("SETITEMS", stack, _take(stack, 2))
        case "BUILD":
            state = stack.pop()
            stack[-1].state = state
        case "GLOBAL":
            stack.append(Pickled(as_key(argument.rpartition(" ")[2])))
        case "STACK_GLOBAL":
            stack.append(Pickled(as_key(_take(stack, 2)[1])))
        case "BINPERSID":
            # Before PyTorch 1.6, a module's class was saved as a reference, with its source.
            if stack[-1][0] == "module":
                stack[-1] = stack[-1][1]
            else:
                references.append(stack[-1])
        case "PROTO" | "FRAME":
            pass
        case _:
            raise ValueError(f"torch.save does not write {name}")


def _take(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _collect(name: str, stack: list[Any], items: list[Any]) -> None:
    if name in ("TUPLE", "FROZENSET"):
        stack.append(tuple(items))
    elif name == "SETITEMS":
        _put(stack[-1], items)
    elif not isinstance(stack[-1], Pickled):  # The items of a deque or the like are not needed.
        stack[-1].extend(items)


def _put(owner: dict[str, Any], items: list[Any]) -> dict[str, Any]:
    for key, value in zip(items[::2], items[1::2], strict=True):
        owner[as_key(key)] = value
    return owner


def as_key(key: object) -> str:
    """A key as text. Numbers can be chosen so that their hashes collide, but text cannot."""
    return str(key)[:200] if isinstance(key, str | int) else ""
