import ast
import subprocess
import sys

import pytest

from anchorcli.base.text import counted, inert_cell, printable, shell_word, short_number


def test_escapes_are_spelled_out_and_other_scripts_kept():
    assert printable("犬\x1b[31m\n\u202e") == "犬\\x1b[31m\\n\\u202e"


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("a\tb", "a\\tb"), ("t-shirt", "t-shirt")],
)
def test_a_cell_never_starts_a_formula(text, cell):
    assert inert_cell(text) == cell


def test_numbers_read_as_people_write_them():
    assert [short_number(v) for v in (100.0, 45.2548, -1e-9)] == ["100", "45.255", "0"]
    assert [counted(1, "box"), counted(1200, "box")] == ["1 box", "1,200 boxes"]


@pytest.mark.parametrize(
    "word", ["plain", "a b.toml", "10,13;16,30;", 'anchors={kind="points",per_cell=[1,2]}', "a&b"]
)
def test_the_systems_shell_reads_a_quoted_word_whole(word):
    show = f'{shell_word(sys.executable)} -c "import sys; print(sys.argv[1:])"'
    shown = subprocess.check_output(f"{show} {shell_word(word)}", shell=True, text=True)
    assert ast.literal_eval(shown) in ([word], [word.replace('"', "'")])
