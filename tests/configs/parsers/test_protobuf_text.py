"""Protobuf's text format."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.configs.parsers.protobuf_text import parse_message

names = st.from_regex(r"[a-z_][a-z_0-9]{0,5}", fullmatch=True)
scalars = (
    st.integers(-(10**9), 10**9)
    | st.floats(allow_nan=False)
    | st.booleans()
    | st.text("ab #{}<>[]:,é", max_size=6)
)
messages = st.recursive(
    st.dictionaries(names, scalars | st.lists(scalars, min_size=2, max_size=3), max_size=3),
    lambda inner: st.dictionaries(
        names, inner | st.lists(inner, min_size=2, max_size=3), max_size=3
    ),
    max_leaves=6,
)


def spelled(message, pick):
    """`message` in one of the many ways that the format allows."""

    def value(item):
        if isinstance(item, dict):
            opener, closer = pick(["{}", "<>"])
            return f"{opener}{spelled(item, pick)}{closer}"
        if isinstance(item, str):
            return pick([f'"{item}"', f"'{item[:1]}' \"{item[1:]}\""])
        return pick([str(item), str(item).lower()])

    fields = []
    for name, item in message.items():
        items = [value(one) for one in (item if isinstance(item, list) else [item])]
        if isinstance(item, list) and pick([True, False]):
            items = [f"[{', '.join(items)}]"]
        for text in items:
            colon = pick([":", " : ", " "] if text[0] in "{<" else [":", " :\n"])
            fields.append(name + colon + text + pick([" ", ",", ";", "\n", ' # } "\n']))
    return "".join(fields)


@given(messages, st.randoms(use_true_random=False))
def test_every_spelling_of_a_message_reads_the_same(message, random):
    assert parse_message(spelled(message, random.choice), "f") == message


@given(st.text("ab1.-{}<>[]:,;\"'\\# \n", max_size=30))
def test_any_text_is_a_message_or_an_error_on_one_of_its_lines(text):
    try:
        line = parse_message(text, "f").line("a").number or 1
    except InputError as error:
        line = error.line
    assert 1 <= line <= text.count("\n") + 1


def test_numbers_are_written_as_in_c():
    assert parse_message("a: [0x10, 010, 1.5f, .5, -2e1, 0]", "f") == {
        "a": [16, 8, 1.5, 0.5, -20, 0]
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a {\nb: 1", "line 1: this block is never closed"),
        ("a: 1\n}", "line 2: expected a field's name"),
        ("a: 0,5", "expected a field's name, but found '5'"),
        ("a = 1", "expected : or {"),
        ("a: [1 2]", "expected , or ]"),
        ("a {" * 100, "nested more than 64 deep"),
    ],
)
def test_syntax_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_message(text, "f")
