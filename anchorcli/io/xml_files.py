"""XML files, parsed by Expat in the encoding that they declare, and without entities."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.parsers import expat

from anchorcli.base.errors import InputError

MAX_DEPTH = 1_000
"""Annotations are a few levels deep. Each open level takes about a hundred times its text."""

_PIECE = 1 << 16
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_FIRST_OF_THREE_BYTES = "\u0800"


class XmlFile:
    """The content of an XML file. `path` is for error messages."""

    def __init__(self, data: bytes, path: str) -> None:
        text = _decoded(data)
        # Scripts that print XML leave the & in a path as it is.
        if "&" in text and "<![CDATA[" not in text:
            text = _BARE_AMPERSAND.sub("&amp;", text)
        self.path, self._text = path, text.lstrip()
        self._lines_before = text.count("\n", 0, len(text) - len(self._text))
        if "<!DOCTYPE" in text:
            self._refuse_entities()

    def root(self) -> Element:
        """The whole tree."""
        *_, top = self._growing()
        return top[0]

    def children(self) -> Iterator[Element]:
        """Each child of the root. They are parsed a few at a time, and never all in memory."""
        for top in self._growing():
            for root in top:
                yield from root[:-1]
                del root[:-1]
        yield from top[0]

    def line_of(self, tag: str, keys: Mapping[str, str] | None = None, skip: int = 0) -> int | None:
        """The line of the first element with `tag` and the attributes `keys`, after `skip` such."""
        parser, lines = expat.ParserCreate(), []

        def start(name: str, attributes: dict[str, str]) -> None:
            if name.rpartition(":")[2].lower() == tag and keys in (None, attributes):
                lines.append(self._lines_before + parser.CurrentLineNumber)

        parser.StartElementHandler = start
        with suppress(expat.ExpatError):
            parser.Parse(self._text)
        return lines[skip] if skip < len(lines) else None

    def _growing(self) -> Iterator[Element]:
        """An element above the root, each time that a piece of the file has been parsed into it."""
        builder = TreeBuilder()
        top, parser = builder.start("", {}), XMLParser(target=builder)
        try:
            for start in range(0, len(self._text), _PIECE):
                if start:
                    self._check_depth(top)
                    yield top
                parser.feed(self._text[start : start + _PIECE])
            parser.close()
        except ParseError as error:
            cause = f"it is not valid XML: {expat.errors.messages[error.code]}."
            remedy, line = "Correct the file, or remove it.", self._lines_before + error.position[0]
            raise InputError(cause, remedy, path=self.path, line=line) from None
        yield top

    def _check_depth(self, element: Element) -> None:
        for _ in range(MAX_DEPTH + 1):
            if not len(element):
                return
            element = element[-1]
        cause = f"it is nested more than {MAX_DEPTH:,} deep."
        raise InputError(cause, "Check the file.", path=self.path)

    def _refuse_entities(self) -> None:
        def refuse(*_: object) -> None:
            cause = "it declares XML entities or defaults, which can expand without bound."
            raise InputError(cause, "Remove its DOCTYPE.", path=self.path)

        parser = expat.ParserCreate()
        parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
        _parse_start(parser, self._text, 1)


def opening_tags(head: str, count: int) -> list[str]:
    """The first `count` tags of a text, in lower case, with "" for those that it lacks."""
    tags = []
    if head.lstrip().startswith("<"):
        parser = expat.ParserCreate()
        parser.DefaultHandler = len  # With any such handler, Expat leaves entities unexpanded.
        tags = _parse_start(parser, head.lstrip(), count)
    return [tag.rpartition(":")[2].lower() for tag in tags] + [""] * (count - len(tags))


def _parse_start(parser: "expat.XMLParserType", text: str | bytes, count: int) -> list[str]:
    """Run `parser` until it has met `count` tags or a fault, and return the tags."""
    tags: list[str] = []

    def start(tag: str, _: object) -> None:
        tags.append(tag)
        if len(tags) == count:
            raise StopIteration

    parser.StartElementHandler = start
    with suppress(StopIteration, expat.ExpatError, UnicodeError):
        parser.Parse(text)
    return tags


def _decoded(data: bytes) -> str:
    """Expat itself knows no code pages of several bytes, such as GBK."""
    text = data.decode(json.detect_encoding(data), "backslashreplace")  # The default is Unicode.
    if data.isascii():
        return text
    parser, declared = expat.ParserCreate(), []
    parser.XmlDeclHandler = lambda _, encoding, __: declared.append(encoding or "utf-8")
    _parse_start(parser, text.lstrip(), 1)
    # Files that were saved again as UTF-8 keep their declaration. A code page's bytes may be valid
    # UTF-8 by chance, but hardly ever as its three-byte characters, such as Chinese ones.
    may_be_code_page = "\\x" in text or max(text) < _FIRST_OF_THREE_BYTES
    if declared and may_be_code_page and data.lstrip().startswith(b"<?xml"):
        with suppress(LookupError, UnicodeError):
            if (recoded := data.decode(declared[0], "backslashreplace")).lstrip().startswith("<?"):
                return recoded
    return text
