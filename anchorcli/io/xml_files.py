"""The text of XML files, made safe to parse."""

import json
import re
from contextlib import suppress
from xml.parsers.expat import errors

from anchorcli.base.errors import InputError

_CODE_PAGE = re.compile(
    rb"""\s*<\?xml[^>]*encoding=["']((?:gb|big5|shift|euc|iso|windows|cp|koi|latin)[-\w]*)""", re.I
)
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


def xml_text(data: bytes, path: str) -> str:
    """An XML file's text, in the encoding that it declares. Entities are refused."""
    text = data.decode(json.detect_encoding(data), "backslashreplace")  # The default is Unicode.
    # Files that were saved again as UTF-8 keep their declaration. A code page's bytes may be valid
    # UTF-8 by chance, but hardly ever as its three-byte characters, such as Chinese ones.
    declared = None if data.isascii() else _CODE_PAGE.match(data)
    if declared and ("\\x" in text or max(text) < "\u0800"):
        with suppress(LookupError):
            text = data.decode(declared[1].decode(), "backslashreplace")
    if "!" in text and ("<!ENTITY" in text or "<!ATTLIST" in text):
        cause = "it declares XML entities or defaults, which can expand without bound."
        raise InputError(cause, "Remove its DOCTYPE.", path=path)
    # Scripts that print XML leave the & in a path as it is.
    return _BARE_AMPERSAND.sub("&amp;", text) if "&" in text else text


def invalid_xml(code: int, line: int, text: str, path: str) -> InputError:
    """The error for Expat's `code`, at a `line` of `text` without its leading white space."""
    line += text.count("\n", 0, len(text) - len(text.lstrip()))
    cause = f"it is not valid XML: {errors.messages[code]}."
    return InputError(cause, "Correct the file, or remove it.", path=path, line=line)
