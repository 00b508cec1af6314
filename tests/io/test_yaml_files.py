from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.io.yaml_files import Tagged, parse_yaml

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(40)
)
CHAIN = "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(100))


def test_values_and_their_lines():
    file = parse_yaml("a: &n 1\nb:\n  c:\n    - *n\n    - [2.5, x]\n")
    assert file.data == {"a": 1, "b": {"c": [1, [2.5, "x"]]}}
    assert [file.line("b"), file.line("b", "c"), file.line("b", "c", 1)] == [2, 3, 5]
    assert file.line("b", "d") is None


def test_a_tag_is_kept_and_never_acted_on():
    data = parse_yaml('a: !!python/object/apply:eval ["1 + 1"]\nb: !x {c: 1}\nd: !y 2').data
    assert list(data.values()) == [
        Tagged("python/object/apply:eval", ["1 + 1"]),
        Tagged("!x", {"c": 1}),
        Tagged("!y", "2"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "200,000 values"),
        (MERGES, "200,000 values"),
        ("a: &a [*a]", "200,000 values"),
        (CHAIN, "64 deep"),
        ("- " * 100_000, "deep|depth"),
        ("[" * 100_000, "deep|depth"),
        ("a: 1" + ":1" * 100_000, "characters long"),
        ("a: 1\nb: [1\nc: 2", "line 3"),
        ("a: 2024-13-45", "month"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_broken_or_unbounded_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text)


WORDS = [
    *"[]{}:,-?'\"\n ",
    "&a ",
    "*a",
    "<<",
    "!!int ",
    "!!bool ",
    "!!timestamp ",
    "!x ",
    "1",
    "\0",
]


@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join))
def test_any_text_gives_data_or_an_input_error(text):
    with suppress(InputError):
        assert parse_yaml(text).line("missing") is None
