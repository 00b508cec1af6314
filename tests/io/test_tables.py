import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.io.tables import parse_table

CLEAN = "name,x,y,w,h\ncafé au lait,1.5,2,3,1400\nb,5,6.25,7,8\n"
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "python on windows": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaced": CLEAN.replace(",", " , "),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1400", "1.400"),
    "thousands commas": CLEAN.replace("1400", '"1,400"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("6.25", '"6,25"'),
    "title": "Boxes of 2024,,,,\nExported,by,me\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing cells": CLEAN.replace("0\n", "0,,\n"),
    "joined": CLEAN.replace("\nb", "\nname,x,y,w,h\nb"),
    "capitals and units": CLEAN.replace("name,x,y", "Name,X (px),Y_"),
    "savetxt": "# " + CLEAN,
}


def table(text):
    return parse_table(text.encode(), "t.csv")


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text):
    read = table(text)
    assert read.header == ["name", "x", "y", "w", "h"]
    assert read.texts(0) == ["café au lait", "b"]
    assert read.numbers([1, 2, 3, 4]).tolist() == [[1.5, 2, 3, 1400], [5, 6.25, 7, 8]]


@pytest.mark.parametrize(
    "text", ["1,2.5,3,4", " 1   2.5\t3 4 ", "1;2,5;3;4", "1 2,5 3 4", "1, 2.5, 3, 4"]
)
def test_a_table_needs_no_header(text):
    read = table(text)
    assert read.header is None
    assert read.numbers(range(4)).tolist() == [[1, 2.5, 3, 4]]


def test_a_title_with_two_numbers_is_no_row_of_data():
    table = parse_table(b"Batch,3,7\nx1,y1,x2,y2\n1,2,3,4\n5,6,7,8", "t.csv")
    assert (table.header, len(table)) == (["x1", "y1", "x2", "y2"], 2)


def test_short_rows_are_filled_but_not_to_many_times_the_files_size():
    def table(columns):
        header = ",".join(f"c{k}" for k in range(columns))
        return parse_table(f"{header}\n".encode() + b"1,2,3,4\n" * 20_000, "t.csv")

    assert table(60).width == 60
    with pytest.raises(InputError, match="far shorter"):
        table(70)


def test_lines_count_titles_empty_rows_and_breaks_inside_quotes():
    assert list(table('title\nn,a,b,c\n\n"x\ny",1,2,3\nz,4,5,6\n').lines) == [4, 6]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a,b,c,d\n1,2,3,4\n1,two,3,4", 3, "b is 'two', not a number"),
        ("a,b,c,d\n1,2,3,4\n1,2,3", 3, "d is empty"),
        ("a,b,c,d\n1,2,3,inf", 2, "d is 'inf'"),
        ("a,b,c,d\n1,5,2,3,4", 2, "5 cells"),
        ('a,b,c,d\n1,2,3,"4\n1,2,3,4', 2, "quote"),
        ('a,b,c,d\n1,2,3,"1,400"', 2, "decimals or for thousands"),
        ("a;b;c;d\n1;2;3;1.400", 2, "decimals or for thousands"),
        ("1,2\n1,2,3,4\n1,2,3,4", 1, "column 3 is empty"),
    ],
)
def test_a_broken_row_is_named_by_its_line(text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        table(text).numbers(range(4))
    assert caught.value.line == line


def test_blanks_are_nan_only_on_request():
    values = table("a,b,c,d\n1,2,3,4\n1,,NA,4").numbers([1, 2], blanks=True)
    np.testing.assert_array_equal(values, [[2, 3], [np.nan, np.nan]])


def test_kinds_tell_numbers_from_text():
    assert table("a.jpg,,1,2,3,cat\nb.jpg,,,,,\n").kinds() == "t-nnnt"


def test_a_name_used_twice_is_refused():
    with pytest.raises(InputError, match="two columns"):
        table("x,X,y,z\n1,2,3,4").find("x")


@given(
    st.lists(st.tuples(st.text('ab ,;"é猫', max_size=6), *[st.floats(-1e4, 1e4)] * 4), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [list("nabcd"), *([f"n{name}n", *(f"{v:.17e}" for v in values)] for name, *values in rows)]
    )
    read = table(text.getvalue())
    assert read.texts(0) == [f"n{row[0]}n" for row in rows]
    assert read.numbers([1, 2, 3, 4]).tolist() == [list(row[1:]) for row in rows]
