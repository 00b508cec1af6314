"""Protobuf's text format, read without a schema."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.settings import MAX_DEPTH, Settings, typed
from anchorcli.detector.source import Line

_TOKEN = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\w.+/-]+|\n|\S""")
_WORD = re.compile(r"[\w.+/-]+")
_CLOSERS = {"{": "}", "<": ">"}
_SWITCHES = {"true": True, "t": True, "false": False, "f": False}


class _Token(NamedTuple):
    text: str
    line: Line


def parse_message(text: str, path: str) -> Settings:
    """The fields of a message. One that is repeated, or written in brackets, holds a list.

    An extension or `Any` field is named without its brackets. Escapes in strings stay as written.
    """
    return _Parser(text, path).message(Line(path), "", 0)


def _tokens(text: str, path: str) -> Iterator[_Token]:
    number = 1
    for found in _TOKEN.finditer(text):
        if found[0] == "\n":
            number += 1
        elif not found[0].startswith("#"):
            yield _Token(found[0], Line(path, number))
    while True:
        yield _Token("", Line(path, number))


class _Parser:
    def __init__(self, text: str, path: str) -> None:
        self._tokens = _tokens(text, path)
        self._next = next(self._tokens)

    def message(self, start: Line, closer: str, depth: int) -> Settings:
        if depth > MAX_DEPTH:
            raise start.error(f"it is nested more than {MAX_DEPTH} deep.", "Check the braces.")
        message = Settings(start)
        while not self._skip(closer):
            if not self._next.text:
                raise start.error("this block is never closed.", f"Add its {closer}.")
            line, name = self._next.line, self._name()
            value = self._field(line, depth)
            if name not in message:
                message.put(name, value, line)
            else:
                if not isinstance(message[name], list):
                    message[name] = [message[name]]
                message[name] += value if isinstance(value, list) else [value]
            if not self._skip(","):
                self._skip(";")
        return message

    def _name(self) -> str:
        bracketed = self._skip("[")
        if not self._next.text[:1].isidentifier():
            raise self._unexpected("a field's name")
        name = self._take()
        if bracketed and not self._skip("]"):
            raise self._unexpected("]")
        return name

    def _field(self, line: Line, depth: int) -> object:
        if not self._skip(":") and self._next.text not in ("[", *_CLOSERS):
            raise self._unexpected(": or {")
        if not self._skip("["):
            return self._value(line, depth)
        values: list[object] = []
        while not self._skip("]"):
            if values and not self._skip(","):
                raise self._unexpected(", or ]")
            values.append(self._value(line, depth))
        return values

    def _value(self, line: Line, depth: int) -> object:
        if closer := _CLOSERS.get(self._next.text):
            self._take()
            return self.message(line, closer, depth + 1)
        if _WORD.fullmatch(self._next.text):
            return _scalar(self._take())
        parts = []
        while len(self._next.text) > 1 and self._next.text[0] in "\"'":
            parts.append(self._take()[1:-1])
        if not parts:
            raise self._unexpected("a value")
        return "".join(parts)

    def _take(self) -> str:
        taken, self._next = self._next, next(self._tokens)
        return taken.text

    def _skip(self, text: str) -> bool:
        found = self._next.text == text
        if found:
            self._take()
        return found

    def _unexpected(self, wanted: str) -> InputError:
        found = f"{self._next.text!r:.40}" if self._next.text else "the end of the file"
        return self._next.line.error(
            f"expected {wanted}, but found {found}.",
            "Write fields as `name: value` or `name { ... }`, and decimals with a point.",
        )


def _scalar(word: str) -> object:
    # Whole numbers are written as in C, and a float may end in f.
    if re.fullmatch(r"-?0([0-7]{1,22}|[xX][\da-fA-F]{1,16})", word):
        return int(word, 16 if "x" in word.lower() else 8)
    if re.fullmatch(r"-?[\d.][\d.eE+-]*+[fF]", word):
        word = word[:-1]
    return _SWITCHES.get(word.lower(), typed(word))
