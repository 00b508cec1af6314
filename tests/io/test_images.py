import base64
import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from anchorcli.base.errors import InputError
from anchorcli.io.images import as_image, data_url, image_shape, read_image, write_image

pytestmark = pytest.mark.filterwarnings("error")

UPRIGHT = np.kron([[0, 50, 100], [150, 200, 250]], np.ones((16, 16))).astype(np.uint8)

# What a camera stores for each orientation, by the side that its first row and column lie on.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: UPRIGHT[:, ::-1].T,
    7: UPRIGHT[::-1, ::-1].T,
    8: UPRIGHT[::-1].T,
}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"photo.{suffix}"
    Image.fromarray(STORED[orientation]).convert("RGB").save(path, exif=exif)
    assert image_shape(path) == (32, 48)
    pixels = np.array(read_image(path), int)[8::16, 8::16, 0]
    assert np.abs(pixels - [[0, 50, 100], [150, 200, 250]]).max() < 6


def test_the_public_orientation_samples_look_alike(shared):
    paths = sorted((shared / "data/images/exif").iterdir())
    assert [image_shape(path) for path in paths] == [(1200, 1800)] * 8
    first, *others = (np.array(read_image(path, scale=1 / 8), int) for path in paths)
    assert max(np.abs(other - first).mean() for other in others) < 3


def test_every_public_mode_keeps_its_contrast(shared):
    for path in (shared / "data/images/modes").iterdir():
        picture = read_image(path)
        assert (picture.mode, picture.size[::-1]) == ("RGB", image_shape(path))
        assert np.array(picture).std() > 10, path


def test_damaged_exif_leaves_the_picture_as_stored(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png", exif=b"Exif\0\0not a TIFF header")
    assert read_image(tmp_path / "a.png").size == (30, 20)


@pytest.mark.parametrize(("dtype", "suffix"), [("<u2", "png"), (">u2", "tif"), ("f4", "tif")])
def test_deep_grays_span_black_to_white(tmp_path, dtype, suffix):
    Image.fromarray(np.array([[1000, 1200, 2000]], dtype)).save(tmp_path / f"a.{suffix}")
    assert np.array(read_image(tmp_path / f"a.{suffix}"))[0, :, 1].tolist() == [0, 51, 255]


def test_transparency_shows_white(tmp_path):
    pixels = np.array([[[9, 9, 9, 0], [200, 0, 0, 255]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array(read_image(tmp_path / "a.png")).tolist() == [[[255, 255, 255], [200, 0, 0]]]


def test_a_jpeg_is_reduced_no_further_than_asked(tmp_path):
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg", scale=0.2).size == (200, 100)
    assert read_image(tmp_path / "a.jpg", scale=3).size == (800, 400)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="limit of 250,000,000 pixels"):
        read_image(tmp_path / "a.png")


def test_a_phones_200_megapixels_are_read(tmp_path):
    Image.new("L", (8, 8), 128).save(tmp_path / "a.jpg")
    data = bytearray((tmp_path / "a.jpg").read_bytes())
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 12_240, 16_320)
    (tmp_path / "a.jpg").write_bytes(data)
    assert read_image(tmp_path / "a.jpg", scale=0.1).size == (2040, 1530)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_large_gray_scan_is_reduced_to_the_means_of_its_blocks(tmp_path, dtype):
    values = np.random.default_rng(0).integers(0, 256, (1200, 900))
    Image.fromarray((values * (1 if dtype == "u1" else 16)).astype(dtype)).save(tmp_path / "a.tif")
    gray = np.array(read_image(tmp_path / "a.tif", scale=0.3))[..., 0]
    assert np.abs(gray - values.reshape(400, 3, 300, 3).mean((1, 3))).max() <= 1


def test_values_that_are_not_numbers_do_not_set_the_grays():
    gray = np.array(as_image(np.array([[np.nan, -np.inf, 1000, 1200, 2000, np.inf]])))
    assert gray[0, :, 0].tolist() == [0, 0, 0, 51, 255, 255]


@pytest.mark.parametrize("lossless", [False, True])
def test_an_embedded_image_has_no_metadata(tmp_path, lossless):
    exif = Image.Exif()
    exif[0x013B] = "private"
    private = dict.fromkeys(["comment", "icc_profile", "xmp"], b"private")
    Image.new("RGB", (8, 6)).save(tmp_path / "a.jpg", exif=exif, **private)
    data = base64.b64decode(
        data_url(read_image(tmp_path / "a.jpg"), lossless=lossless).split(",")[1]
    )
    assert b"private" not in data
    assert not Image.open(io.BytesIO(data)).info.keys() & {"exif", *private}


def test_postscript_is_not_a_picture(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.eps")
    with pytest.raises(InputError, match="not an image"):
        image_shape(tmp_path / "a.eps")


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_damage_gives_a_picture_or_a_message(tmp_path, name):
    buffer, rng, path = io.BytesIO(), random.Random(0), tmp_path / "damaged"
    Image.fromarray(UPRIGHT).save(buffer, name)
    outcomes = set()
    for _ in range(40):
        data = bytearray(buffer.getvalue())
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])
        try:
            outcomes.add(read_image(path).mode)
        except InputError as error:
            outcomes.add(error.path)
    assert outcomes == {"RGB", path}


@pytest.mark.parametrize(
    ("name", "kind"), [("a.png", "PNG"), ("a.JPG", "JPEG"), ("a.jpeg", "JPEG"), ("a.webp", "WEBP")]
)
def test_the_name_picks_the_format(tmp_path, name, kind):
    write_image(Image.new("RGB", (5, 4)), tmp_path / name)
    with Image.open(tmp_path / name) as image:
        assert (image.format, image.size) == (kind, (5, 4))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a.jpg").write_text("old")
    with pytest.raises(InputError, match="cannot write"):
        write_image(Image.new("RGBA", (5, 4)), tmp_path / "a.jpg")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "form", [lambda a: a, lambda a: a / 255, lambda a: a.transpose(2, 0, 1), np.ndarray.tolist]
)
def test_an_image_may_be_an_array(form):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)
    np.testing.assert_array_equal(as_image(form(pixels)), pixels)


@pytest.mark.parametrize("pixels", [np.zeros(5), np.zeros((6, 7, 2)), np.full((6, 7, 3), -0.5)])
def test_an_array_that_is_no_image_is_refused(pixels):
    with pytest.raises(InputError, match="image"):
        as_image(pixels)
