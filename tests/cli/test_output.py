import json
import sys

from anchorcli.cli.output.printing import note, print_report
from anchorcli.reports.description import Column, Medium, Report, Table, share

NAMES = ["[/bold]", "=1+1", "\x1b[31m猫\tx"]
TABLE = Table(["name", "boxes", "share"], [[name, 1200, share(1, 8)] for name in NAMES])


def test_a_pipe_gets_plain_values_that_no_spreadsheet_runs(capsys):
    print_report(Report({}, TABLE), as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "name\tboxes\tshare",
        "[/bold]\t1200\t0.125",
        "'=1+1\t1200\t0.125",
        "\\x1b[31m猫\\tx\t1200\t0.125",
    ]


def test_a_terminal_shows_names_as_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    print_report(Report({}, TABLE), as_json=False)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[name, "1,200", "12.5%"] for name in ("[/bold]", "=1+1", "\\x1b[31m猫\\tx")]


def test_json_holds_exact_text_and_no_nan(capsys):
    print_report(Report([NAMES[2], float("nan"), '" NaN', -float("inf")], TABLE), as_json=True)
    assert capsys.readouterr().out == '["\\u001b[31m\\u732b\\tx", null, "\\" NaN", null]\n'


def test_a_terminal_breaks_a_note_between_words_but_not_within_a_command(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    note("see what --what-if or `anchorcli fit -p ssd` says")
    assert capsys.readouterr().err == "note: see what\n--what-if or\n`anchorcli fit -p ssd`\nsays\n"


def test_one_table_gives_every_form(capsys, monkeypatch):
    columns = ["id", Column("box", decimals=1, parts=["x", "y"]), Column("extra", Medium.JSON)]
    table = Table(columns, [[1, (0.25, 2.0), [7]], [2, (3.0, 4.0), []]], "Title", limit=1)
    print_report(Report(table, table), as_json=True)
    assert json.loads(capsys.readouterr().out)[0] == {"id": 1, "box": [0.25, 2], "extra": [7]}
    print_report(Report(table, table), as_json=False)
    assert capsys.readouterr().out == "id\tx\ty\n1\t0.25\t2\n2\t3\t4\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    print_report(Report(table, table), as_json=False)
    title, header, _, row = map(str.split, capsys.readouterr().out.splitlines())
    assert (title, header, row) == (["Title"], ["id", "x", "y"], ["1", "0.2", "2.0"])


def test_only_the_printed_form_is_built():
    records, paragraphs = iter([1]), iter(["text"])
    print_report(Report({"records": records}, TABLE, paragraphs), as_json=False)
    assert (list(records), list(paragraphs)) == ([1], ["text"])


def test_a_share_is_all_or_none_only_if_it_is():
    texts = [share(part, 9000).text for part in (0, 1, 9, 8991, 8999, 9000)]
    assert texts == ["0.0%", "<0.1%", "0.1%", "99.9%", ">99.9%", "100.0%"]
