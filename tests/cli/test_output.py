import sys

from anchorcli.cli.output.printing import Table, note, report, share

NAMES = ["[/bold]", "=1+1", "\x1b[31m猫\tx"]
TABLE = Table(["name", "boxes", "share"], [[name, 1200, share(1, 8)] for name in NAMES])


def test_a_pipe_gets_plain_values_that_no_spreadsheet_runs(capsys):
    report({}, TABLE, as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "name\tboxes\tshare",
        "[/bold]\t1200\t0.125",
        "'=1+1\t1200\t0.125",
        "\\x1b[31m猫\\tx\t1200\t0.125",
    ]


def test_a_terminal_shows_names_as_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    report({}, TABLE, as_json=False)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[name, "1,200", "12.5%"] for name in ("[/bold]", "=1+1", "\\x1b[31m猫\\tx")]


def test_json_holds_exact_text_and_no_nan(capsys):
    report([NAMES[2], float("nan")], TABLE, as_json=True)
    assert capsys.readouterr().out == '["\\u001b[31m\\u732b\\tx", null]\n'


def test_a_terminal_breaks_a_note_between_words_but_not_within_a_command(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    note("see what --what-if or `anchorcli fit -p ssd` says")
    assert capsys.readouterr().err == "note: see what\n--what-if or\n`anchorcli fit -p ssd`\nsays\n"
