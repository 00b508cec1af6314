import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.io.npy import npy_header, read_npy, write_npy


@pytest.mark.parametrize("array", [np.arange(6).reshape(2, 3).T, np.zeros((0, 2), np.float32)])
def test_numpy_reads_what_we_write_and_so_do_we(tmp_path, array):
    write_npy(array, tmp_path / "a.npy")
    assert np.array_equal(np.load(tmp_path / "a.npy"), array)
    assert np.array_equal(read_npy(tmp_path / "a.npy"), array)


def test_pickled_objects_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="pickled"):
        read_npy(tmp_path / "a.npy")


@pytest.mark.parametrize("data", [b"", b"1,2\n", npy_header(np.dtype("f4"), (10**12, 4))])
def test_a_damaged_file_is_refused(tmp_path, data):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(InputError, match="not a whole NPY"):
        read_npy(tmp_path / "a.npy")
