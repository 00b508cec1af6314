"""Text as spreadsheets and Windows programs save it."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    """Text in UTF-8, in UTF-16 or UTF-32 with a byte-order mark, or else in Windows-1252."""
    from charset_normalizer import from_bytes

    # A sample of one character leaves the library nothing to judge by looks, so bytes that are
    # valid UTF-8 are always read as that.
    matches = from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches.best() or "")
