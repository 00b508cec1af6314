"""Whatever `export` writes reads back as the same anchors."""

import random

import numpy as np
import pytest

from anchorcli import InputError, diff, export, load, preset_names, read_anchors, recover
from anchorcli.base.boxes import clip_boxes

FILES = [("csv", False), ("csv", True), ("npy", False), ("json", False), ("h", False)]
FORMS = [{"native": True}] + [
    {"box_format": box_format, "normalize": normalize}
    for box_format in ("xyxy", "xywh", "cxcywh", "yxyx", "cycxhw")
    for normalize in (False, True)
]


def odd_lattice(detector, rng):
    """The detector at a random shape that it takes."""
    step = detector.input.multiple_of
    while not detector.input.fixed:
        try:
            return detector.lattice(tuple(rng.randrange(130, 420) // step * step for _ in "hw"))
        except InputError:
            continue
    return detector.lattice()


def cases(name):
    """The native form and one other. Over all presets, the forms and kinds of file take turns."""
    rng, turn = random.Random(name), preset_names().index(name)
    for k, form in enumerate((FORMS[0], FORMS[1 + turn % 10])):
        yield odd_lattice(load(name), rng), *FILES[(turn + turn // 10 + k) % 5], form


def read_back(path, lattice, bare, **form):
    export(lattice, path, bare=bare, **form)
    # Only a file without a header has to be told its format, where that is not the framework's.
    unnamed = bare or path.suffix == ".npy"
    return read_anchors(path, form.get("box_format") if unnamed else None)


@pytest.mark.parametrize("name", preset_names())
def test_an_export_reads_back_as_the_same_anchors(tmp_path, name):
    for lattice, kind, bare, form in cases(name):
        dump = read_back(tmp_path / f"anchors.{kind}", lattice, bare, **form)
        shape = None if kind in ("json", "h") else lattice.shape
        assert diff(lattice.detector, dump, shape).verdict != "different", (lattice.shape, form)
        if dump.box_format != "wh":
            found = recover(dump, shape)
            assert name in found.same_as, (lattice.shape, form)
            assert diff(found.detector, dump, lattice.shape).verdict != "different"
            assert [n.count for n in found.lattice.levels] == [n.count for n in lattice.levels]


@pytest.mark.parametrize("name", ["ssd300", "tf-ssd-mobilenet", "retinaface", "mediapipe-palm"])
def test_a_clipped_export_reads_back_as_the_clipped_anchors(tmp_path, name):
    anchors = load(name).anchors()
    dump = read_back(tmp_path / "anchors.h", anchors, False, clip=True, normalize=True)
    assert diff(anchors.detector, dump).causes == ("units", "clipping")
    found = recover(dump)
    assert found.clipped
    assert (
        np.abs(found.detector.anchors().boxes - clip_boxes(anchors.boxes, *anchors.shape)).max()
        <= 0.002
    )


def test_the_tallest_ssd_keeps_its_level_of_one_column(tmp_path):
    lattice = load("ssd").lattice((561, 302))
    found = recover(read_back(tmp_path / "anchors.npy", lattice, False, native=True), (561, 302))
    assert (found.lattice.levels[-1].rows, found.lattice.levels[-1].columns) == (5, 1)
