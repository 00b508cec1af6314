"""JSON files, decoded straight into typed records, with the line of any fault."""

import mmap
import os
import re
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from typing import Any, TypeVar, get_type_hints

import msgspec

from anchorcli.base.errors import InputError
from anchorcli.base.files import decode_text, read_bytes

T = TypeVar("T")
C = TypeVar("C")

_BATCH_BYTES = 1 << 20
_BETWEEN_RECORDS = re.compile(rb"\}\s*+,(?=\s*+\{)")

# Python's own json module writes these for floats, though they are not JSON.
_NOT_FINITE = re.compile(rb"(?:NaN|Infinity|-Infinity)(?=\s*[,\]}])")


class WrongValue(InputError):  # noqa: N818
    """Valid JSON that is not of the wanted type. It has a line if the fault is in a record."""


def read_json(path: str, kind: type[T]) -> T:
    """The file's value as `kind`, whose fields alone are decoded. Quoted numbers are numbers."""
    return parse_json(read_bytes(path), kind, path)


def read_json_in_batches(
    path: str, kind: type[T], key: str | None, convert: Callable[[Any], C]
) -> tuple[T, list[C]]:
    """Like `read_json`, for a file that is mostly one list of records, under `key`.

    Without a `key`, the file is that list. The records are given to `convert` a batch at a time, so
    that they are never all in memory. The result holds the rest of the file, and what `convert`
    returned for each batch.
    """
    try:
        with open(path, "rb") as file:
            batches = []
            head = _before_list(file, key)
            records = msgspec.json.Decoder(get_type_hints(kind)[key] if key else kind, strict=False)
            while head and (batch := _next_batch(file, records)):
                batches.append(convert(batch))
            value = msgspec.json.decode(head + file.read(), type=kind, strict=False)
    except (OSError, UnicodeError, msgspec.DecodeError, RecursionError):
        value, batches = read_json(path, kind), []  # It mends the text, or says what is wrong.
    return value, [*batches, convert((getattr(value, key) if key else value) or [])]


def _before_list(file: BufferedReader, key: str | None) -> bytes:
    """Read up to the first record under a top-level `key`. Without one, read nothing."""
    if os.fstat(file.fileno()).st_size <= _BATCH_BYTES:
        return b""
    if key is None:
        return file.read(1) if file.peek(1).startswith(b"[") else b""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        start = re.search(rb'"%s"\s*:\s*\[' % key.encode(), mapped)
        end = start.end() if start else 0
        del start  # A match would keep the mapping from closing.
    head = file.read(end)
    if head:  # This raises an error unless the key is at the top level.
        msgspec.json.decode(head + b"]}", type=msgspec.Raw)
    return head


def _next_batch(file: BufferedReader, records: msgspec.json.Decoder[Any]) -> Any:
    """The next records of a list, or None near its end, where the file's position then stays.

    The text is cut at a `},{`. If that was not between two records, the batch is not valid JSON.
    """
    position, text = file.tell(), bytearray(b"[").ljust(_BATCH_BYTES)
    file.readinto(memoryview(text)[1:])
    if cut := _BETWEEN_RECORDS.search(text, _BATCH_BYTES * 3 // 4):
        text[cut.end() - 1] = ord("]")
        with suppress(msgspec.DecodeError):
            batch = records.decode(memoryview(text)[: cut.end()])
            file.seek(position + cut.end() - 1)
            return batch
    file.seek(position)
    return None


def parse_json(data: bytes, kind: type[T], path: str) -> T:
    """The value in the content of a file, as `read_json` gives it. `path` is for error messages."""
    decoder = msgspec.json.Decoder(kind, strict=False)
    # Nearly every file is strict JSON in UTF-8, which needs no pass over its text.
    with suppress(UnicodeError, msgspec.DecodeError, RecursionError):
        return decoder.decode(data)
    data = decode_text(data).encode(errors="replace")
    if b"NaN" in data or b"Infinity" in data:
        data = _NOT_FINITE.sub(b"null", data)
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        cause = re.sub(r" - at \$\.?", " at ", str(error).replace("`", "")) + "."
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
    if at := re.search(r"at `\$(?:\.(\w+))?\[(\d+)\]", message):
        with suppress(msgspec.DecodeError, RecursionError, LookupError, ValueError):
            table = msgspec.json.decode(data, type=dict[str, msgspec.Raw])[at[1]] if at[1] else data
            record = msgspec.json.decode(table, type=list[msgspec.Raw])[int(at[2])]
            return data.count(b"\n", 0, data.find(record, data.find(table))) + 1
    return None
