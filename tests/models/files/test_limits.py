"""What reaches a model's input, and the sizes from which a file is refused or cut off."""

import io
import os
import zipfile

import numpy as np
import pytest

import anchorcli
from anchorcli.detector.resize import Normalization
from anchorcli.models.evidence.normalizations import Stated, normalizations
from anchorcli.models.files.metadata import tflite_metadata
from anchorcli.models.files.photo import Photo, PhotoView
from tests.models.files import tiny

SAME = PhotoView(1, 1, 0, 0)


def echo(path, shape):
    """A model that puts out the top left pixel of each cell, as its input holds it."""
    net = tiny.Net(None, shape)
    weights = np.eye(8, shape[1])[..., None, None]
    return net.save(path, [net.Conv("image", weights, strides=[32, 32])])


def received(photo, normalization, view=SAME):
    """The first three channels of the input, in its last cell."""
    return photo.run(normalization, view)[0][0, :3, -1, -1].tolist()


@pytest.fixture
def model(tmp_path):
    return anchorcli.read_model(echo(tmp_path / "a.onnx", (1, 3, 64, 64)))


@pytest.mark.parametrize(("channels", "expected"), [("rgb", [190, 40, 5]), ("bgr", [5, 40, 190])])
def test_each_color_keeps_its_own_mean_and_deviation_in_either_order(model, channels, expected):
    normalization = Stated(channels=channels).over(Normalization((10, 20, 30), (1, 2, 4)))
    orange = Photo(model, np.full((64, 64, 3), (200, 100, 50), np.uint8))
    assert received(orange, normalization) == expected


def test_the_input_beside_a_photo_or_without_one_has_the_gray_of_the_yolos(model):
    guess = normalizations(Stated(mean=0, std=1))[0]
    small = Photo(model, np.zeros((16, 16, 3), np.uint8))
    assert received(small, guess) == received(Photo.blank(model), guess) == [114] * 3


def test_an_input_may_have_4096_by_4096_pixels_over_its_whole_batch(tmp_path):
    path = echo(tmp_path / "a.onnx", (4, 1, "h", "w"))
    assert anchorcli.read_model(path, 2048).strides == (32,)
    with pytest.raises(anchorcli.InputError, match="over the limit"):
        anchorcli.read_model(path, (2048, 2080))


def test_a_file_may_have_2_gib(model, monkeypatch):
    monkeypatch.setattr(os.path, "getsize", lambda path: 2_147_000_000)
    assert anchorcli.read_model(model.path).shape == (64, 64)
    monkeypatch.setattr(os.path, "getsize", lambda path: 2_148_000_000)
    with pytest.raises(anchorcli.InputError, match="larger than the limit"):
        anchorcli.read_model(model.path)


@pytest.mark.parametrize(("length", "is_read"), [(1_040_000, True), (1_050_000, False)])
def test_a_label_file_is_read_up_to_1_mib(length, is_read):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("meta.txt", "x" * length + "\nzebra\n")
    assert ("zebra" in tflite_metadata(b"", file.getvalue()).classes) == is_read
