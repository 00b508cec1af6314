import csv

import numpy as np

from anchorcli.io.csv_writer import Words, write_columns


def test_text_stays_text_and_numbers_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr("anchorcli.io.csv_writer._ROWS_AT_ONCE", 3)
    words = ["=1+1", 'a,"b"', "x\n\x1b[0m", "猫 null"]
    columns = {"name": Words(np.arange(4), words), "value": np.array([0.1, -2, np.nan, 1e-7])}
    write_columns([columns, columns], tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "value"]
    assert [name for name, _ in rows] == ["'=1+1", 'a,"b"', "x\\n\\x1b[0m", "猫 null"] * 2
    assert [value and float(value) for _, value in rows] == [0.1, -2, "", 1e-7] * 2
