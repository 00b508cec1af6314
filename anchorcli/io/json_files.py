"""Large JSON files, decoded straight into typed records, with the line of any fault."""

import mmap
import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from anchorcli.base.errors import InputError
from anchorcli.base.files import read_bytes
from anchorcli.io.text import decode

T = TypeVar("T")

# Python's own json module writes these for floats, though they are not JSON.
_NOT_FINITE = re.compile(rb"(?:NaN|Infinity|-Infinity)(?=\s*[,\]}])")


class WrongValue(InputError):  # noqa: N818
    """Valid JSON that is not of the wanted type. It has a line if the fault is in a record."""


def read_json(path: str, kind: type[T]) -> T:
    """The file's value as `kind`, whose fields alone are decoded. Quoted numbers are numbers."""
    decoder = msgspec.json.Decoder(kind, strict=False)
    # Nearly every file is strict JSON, which needs neither a copy nor a pass over its text.
    with (
        suppress(OSError, ValueError, msgspec.DecodeError, RecursionError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        return decoder.decode(mapped)
    data = decode(read_bytes(path)).encode(errors="replace")
    if b"NaN" in data or b"Infinity" in data:
        data = _NOT_FINITE.sub(b"null", data)
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        cause = f"{str(error).replace('`', '').replace(' - at $.', ' at ')}."
        cause, line = cause[0].lower() + cause[1:], _line_of_record(data, str(error))
        raise WrongValue(cause, "Correct it.", path=path, line=line) from None
    except msgspec.DecodeError as error:
        at = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
        fault, end = (at[1], int(at[2])) if at else ("it is cut short", len(data.rstrip()))
        cause, line = f"it is not valid JSON: {fault}.", data.count(b"\n", 0, end) + 1
        raise InputError(cause, "Correct it, or export it again.", path=path, line=line) from None
    except RecursionError:
        raise InputError("it is nested too deeply.", "Check the file.", path=path) from None


def _line_of_record(data: bytes, message: str) -> int | None:
    """The line on which the record starts that msgspec's `message` places, as `$.images[3]`."""
    if at := re.search(r"at `\$\.(\w+)\[(\d+)\]", message):
        with suppress(msgspec.DecodeError, RecursionError, LookupError, ValueError):
            table = msgspec.json.decode(data, type=dict[str, msgspec.Raw])[at[1]]
            record = msgspec.json.decode(table, type=list[msgspec.Raw])[int(at[2])]
            return data.count(b"\n", 0, data.find(record, data.find(table))) + 1
    return None
