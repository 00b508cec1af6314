import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.io.tensors import (
    dequantize,
    npy_header,
    parse_tensors,
    read_tensor,
    read_tensors,
    write_npy,
)


@pytest.mark.parametrize(
    ("dtype", "values"), [("uint8", [0, 192]), ("int8", [0, -64]), ("float16", [-2])]
)
def test_bare_values_are_little_endian(tmp_path, dtype, values):
    (tmp_path / "out.BIN").write_bytes(b"\x00\xc0")
    assert read_tensor(tmp_path / "out.BIN", dtype).tolist() == values


def test_an_npy_file_keeps_its_own_type(tmp_path):
    np.save(tmp_path / "out.npy", np.array([[1.5]], ">f4"))
    assert read_tensor(tmp_path / "out.npy", "uint8").tolist() == [[1.5]]


@pytest.mark.parametrize(
    ("data", "dtype", "words"),
    [
        (b"1234", None, "does not say their type"),
        (b"1234", "object", "no type 'object'"),
        (b"123", "float32", "3 bytes"),
        (b"", "uint8", "0 bytes"),
        (b"\x93NUMPY..", "uint8", "is an NPY file"),
    ],
)
def test_bad_files(tmp_path, data, dtype, words):
    (tmp_path / "out.bin").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_tensor(tmp_path / "out.bin", dtype)


def test_dequantizing_does_not_wrap_around():
    assert dequantize(np.array([0, 255], np.uint8), 0.5, 200).tolist() == [-100, 27.5]
    assert dequantize(np.array([127], np.int8), 1 / 256, -128).tolist() == [255 / 256]


def test_a_scale_and_zero_point_in_the_wrong_order():
    with pytest.raises(InputError, match="scale first"):
        dequantize([1], -128, 0.1)


@pytest.mark.parametrize("array", [np.arange(6).reshape(2, 3).T, np.zeros((0, 2), np.float32)])
def test_numpy_reads_what_we_write_and_so_do_we(tmp_path, array):
    write_npy(array, tmp_path / "a.npy")
    assert np.array_equal(np.load(tmp_path / "a.npy"), array)
    assert np.array_equal(read_tensor(tmp_path / "a.npy"), array)


def test_pickled_objects_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="pickled"):
        read_tensor(tmp_path / "a.npy")


@pytest.mark.parametrize("data", [b"", b"1,2\n", npy_header(np.dtype("f4"), (10**12, 4))])
def test_a_damaged_file_is_refused(tmp_path, data):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(InputError, match="not a whole NPY"):
        read_tensor(tmp_path / "a.npy")


def test_an_npz_file_gives_its_arrays_in_stored_order(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", scores=[1], boxes=[2.5])
    arrays = read_tensors(tmp_path / "a.npz")
    assert [(name, a.tolist()) for name, a in arrays.items()] == [("scores", [1]), ("boxes", [2.5])]


def test_only_the_preferred_arrays_of_an_archive_are_unpacked(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", boxes=[1], bulk=np.zeros(1000))
    data = (tmp_path / "a.npz").read_bytes()
    assert list(parse_tensors(data, "a.npz", prefer=["boxes"], limit=1000)) == ["boxes"]
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        parse_tensors(data, "a.npz", limit=1000)
    with pytest.raises(InputError, match="not a whole NPZ"):
        parse_tensors(data[:-30], "a.npz")
