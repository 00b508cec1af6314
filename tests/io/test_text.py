import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.files import decode_text as decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["class\ncafé €5 Größe œuf", "é", "# é", "a,1\n" * 5000 + "naïve"])
def test_what_windows_saves_is_read(text, encoding):
    assert decode(text.encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_valid_utf8_is_never_read_as_anything_else(text):
    assert decode(text.encode()) == text


def test_utf8_that_looks_like_another_code_page_stays_utf8():
    assert decode("Ã©Ã¨ coding: latin-1 ¿¿¿".encode()) == "Ã©Ã¨ coding: latin-1 ¿¿¿"


def test_bytes_of_another_code_page_keep_the_ascii_around_them():
    assert decode("a,1,あ、猫,2".encode("shift_jis")).split(",")[::3] == ["a", "2"]
