"""Finding an array of numbers in source code, whatever the language.

Every language writes an array as brackets around numbers. So the innermost brackets are rows, and
rows with only a comma, brackets or a constructor's name between them make one array.
"""

import re

from anchorcli.base.errors import InputError

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|(?://|#(?!define))[^\n]*", re.DOTALL)
_ONE_VALUE = re.compile(r"[(\[]([^][(){},\s]*+)[)\]]")  # Float(0.5), (float) or a size: [896]
_ROW = re.compile(r"[\[({]([^][(){}]*+)[\])}]")
_BETWEEN_ROWS = re.compile(r"[\s\])}\\]*+(?:,[^;=\])}]*+|,[\s\])}]*+,[^;=]*+|[-\s\[({]*+)")
_LABEL = re.compile(r"""(?<![\w.])["'.]?([A-Za-z_]\w*+)["']?\s*+[:=]""")
# A name, or a suffix as in 0.5f. Starting with the letter makes the search several times faster.
_NAME_OR_SUFFIX = re.compile(r"[A-Za-z_](?:(?<![\w.].)[\w.]*+|(?<=[\d.][fFdD_])f?(?:32|64)?\b)")
_DIGIT = re.compile(r"(?<![A-Za-z_\d])\d")
_SHORT_ARRAY = 200
"""In characters. Arrays this short, such as strides or variances, may stand beside the anchors."""


def array_as_table(text: str) -> str | None:
    """The one large array in `text` as a table of words, or None if the text is not source code.

    Labels such as `x: 0.5` become the table's header.
    """
    if not any(bracket in text for bracket in "[({"):
        return None
    code = _ONE_VALUE.sub(r" \1 ", _COMMENT.sub("", text))
    parts = _ROW.split(code)
    arrays: list[list[str]] = [[], []]
    for before, row in zip(parts[::2], parts[1::2], strict=False):
        if not _BETWEEN_ROWS.fullmatch(before):
            arrays.append([])
        if _DIGIT.search(row):
            arrays[-1].append(row.replace("\n", " "))
    texts = sorted(("\n".join(rows) for rows in arrays), key=len, reverse=True)
    if 2 * _digits("".join(texts)) <= _digits(code):
        return None  # A table whose title or header has brackets.
    array, rival = texts[:2]
    if len(rival) > min(len(array) // 2, _SHORT_ARRAY):
        raise InputError("it holds several arrays.", "Keep only the one with the anchors.")
    unclosed = sum(map(code.count, "[({")) != sum(map(code.count, "])}"))
    if unclosed or re.search(r"\.\.\.[,\s]", code):  # NumPy prints ... for rows it leaves out.
        raise InputError("a part of its array is missing.", "Save the whole array again.")
    labels = _LABEL.findall(array) if ":" in array or "=" in array else []
    rows = _NAME_OR_SUFFIX.sub("", _LABEL.sub(" ", array) if labels else array)
    rows = rows.replace(",", " ").replace("\\", " ")
    if odd := re.search(r"[^-+.\deE\s]", rows) or re.search(r"[-+] ", rows):
        cause = f"its array's values are not plain numbers: one has {odd[0].strip()!r}."
        raise InputError(cause, "Run the code, and save the values that it gives.")
    if "\n" not in array:
        return "\n".join(rows.split())
    header = _LABEL.findall(array.partition("\n")[0])
    if labels != header * (array.count("\n") + 1):
        raise InputError("its rows have different labels.", "Give them the same, in one order.")
    return f"{' '.join(header)}\n{rows}"


def _digits(text: str) -> int:
    return sum(map(text.count, "0123456789"))
