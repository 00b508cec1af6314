import errno
import os

import pytest

from anchorcli.base.errors import InputError
from anchorcli.base.files import check_output, read_text, whole_file


def fail_halfway(path, fault):
    with whole_file(path) as file:
        file.write(b"new")
        raise fault


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path, fault, raised):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(raised):
        fail_halfway(path, fault)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and POSIX permissions")
def test_writing_keeps_a_link_and_the_files_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with whole_file(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_an_input_is_recognized_under_another_name(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").hardlink_to(tmp_path / "input")
    with pytest.raises(InputError, match="would replace an input"):
        check_output(tmp_path / "link", [None, tmp_path / "input"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "text").write_text("犬 = 1", encoding)
    assert read_text(tmp_path / "text") == "犬 = 1"


def test_a_file_past_its_limit_is_refused(tmp_path):
    (tmp_path / "text").write_text("12345")
    with pytest.raises(InputError, match="limit of 4 bytes"):
        read_text(tmp_path / "text", 4)
