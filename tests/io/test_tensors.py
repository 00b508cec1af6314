import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.io.tensors import dequantize, read_tensor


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
