from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.public_names import file_name, public_names, without_folders


def test_paths_become_file_names_and_twins_are_numbered():
    names = ["/home/ada/m.yaml", r"C:\Users\Bo Li\m.yaml", "configs/n.py", "/home/ada/m.yaml"]
    assert public_names(names) == ["m.yaml (1)", "m.yaml (2)", "n.py", "m.yaml (1)"]


def test_a_name_that_is_no_path_stays():
    assert public_names(["1/2 scale", "w/h"]) == ["1/2 scale", "w/h"]


def test_the_home_folder_does_not_name_the_account():
    assert file_name(Path.home()) == "~"


@pytest.mark.parametrize(
    ("note", "public"),
    [
        ("/srv/ada/cfg.py, line 3: w/h is 1/3.", "cfg.py, line 3: w/h is 1/3."),
        ("such as client/a.txt: not read.", "such as a.txt: not read."),
        (r"3 images of D:\ada\lists\val.txt.", "3 images of val.txt."),
        ("looked in ../ada/photos and ~/x/y", "looked in photos and y"),
        ("such as https://example.org/ada/a.jpg", "such as a.jpg"),
    ],
)
def test_a_note_keeps_only_the_names_of_files(note, public):
    assert without_folders(note) == public


@given(st.lists(st.sampled_from(["ada", "Bo Li", "data (1)", "v1.2", "O'Neil, Inc"]), min_size=1))
def test_no_folder_of_a_known_path_is_left(folders):
    for root, separator in ("/", "/"), ("", "/"), ("C:\\", "\\"):
        folder = root + separator.join(folders) + separator
        note = f"left out {folder}b.txt, which is empty."
        assert without_folders(note, [f"{folder}a.json"]) == "left out b.txt, which is empty."
