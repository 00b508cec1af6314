"""Broken and hostile checkpoints."""

import os
import pickle
import random
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import anchorcli
from anchorcli import InputError
from tests.models.checkpoints.saving import (
    Call,
    Storage,
    anchored_head,
    legacy,
    model,
    named,
    pickled,
    points_head,
    tensor,
    zipped,
)

YAML = {"backbone": [[-1, 1, "Conv", [8, 3, 2]]], "head": [[[0], 1, "Detect", ["nc", "anchors"]]]}
SAVED = [
    {"model": model(anchored_head(), yaml=YAML), "opt": {"imgsz": 64, "hyp": {"scale": 0.5}}},
    {
        "ema": model(points_head("Pose", kpt_shape=[4, 3])),
        "train_args": {"imgsz": [64], "mosaic": np.float32(1), "close_mosaic": 1},
        "version": "8.0.1",
    },
]


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_nothing_that_a_file_names_is_called_or_imported(read, tmp_path, monkeypatch):
    marker = tmp_path / "made"
    assert read(SAVED[0] | {"extra": Call(os.mkdir, str(marker))}).classes == ("cat", "dog")
    Path("planted.py").write_text(f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="only weights"):
        read(zipped(b"\x80\x02cplanted\nthing\n)R."))
    assert not marker.exists()


def test_no_file_that_a_checkpoint_names_is_opened(read):
    Path("base.py").write_text("model = dict()")
    with pytest.raises(InputError, match="builds on other files"):
        read({"meta": {"cfg": "_base_ = 'base.py'"}})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "not a file that torch.save wrote"),
        (zipped(*pickled(SAVED[0]))[:-30], "cut short"),
        (legacy(SAVED[0])[:-1], "cut short"),
        (zipped(*pickled(SAVED[0]), method=zipfile.ZIP_BZIP2), "not laid out"),
        (zipped(b"", folder="a/data.pkl/").replace(b"data.pkl", b"data.txt"), "ordinary zip"),
    ],
    ids=["empty", "pointer", "page", "cut zip", "cut legacy", "bzip2", "other zip"],
)
def test_ordinary_accidents_are_named(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_torchscript_is_named(saved):
    with zipfile.ZipFile(saved({}), "a") as file:
        file.writestr("archive/constants.pkl", b"")
    with pytest.raises(InputError, match="TorchScript"):
        anchorcli.load("best.pt")


def doubling(kind, times=60):
    """A value that a pickle holds in a few bytes, and that has 2**times leaves."""
    value = kind([1])
    for _ in range(times):
        value = kind([value, value])
    return value


def within_itself():
    looped = model()
    looped._modules["again"] = looped
    return looped


def view(first, shape, steps):
    return Call(named("_rebuild_tensor_v2"), Storage(np.ones(3, "f4")), first, shape, steps)


HOSTILE = {
    "a huge memo index": lambda: zipped(b"\x80\x02Nr\xff\xff\xff\x7f."),
    "a huge length": lambda: zipped(b"\x80\x02X\xff\xff\xff\x7f."),
    "a zip bomb": lambda: zipped(b"\x80\x02X\0\0\0\2" + bytes(2**25), method=zipfile.ZIP_DEFLATED),
    "a key without end": lambda: zipped(b"}" + pickle.dumps(doubling(tuple), 2)[:-1] + b"Ns."),
    "a deep key": lambda: zipped(b"}N" + b"\x85" * 20_000 + b"Ns."),
    "strides without end": lambda: model(points_head(stride=doubling(list))),
    "a model within itself": within_itself,
    "a huge tensor": lambda: model(points_head(stride=view(0, (2**40,), (0,)))),
    "a tensor outside its storage": lambda: model(points_head(stride=view(2**40, (3,), (1,)))),
}


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_file_is_refused_in_little_memory(saved, make):
    path = saved(make())

    def refuse():
        with pytest.raises(InputError):
            anchorcli.load(path)

    assert peak_of(refuse) < 20_000_000


def test_settings_without_end_are_cut_off(read):
    wide = [[[[[0] * 99] * 99] * 99] * 99] * 99
    assert read(model(anchored_head(), yaml={"backbone": wide})).detector().per_cell == (2, 2, 2)


@pytest.mark.parametrize(("before", "side"), [(4_900, 64), (5_100, 640)])
def test_settings_are_cut_off_after_5000_values(read, before, side):
    options = {"classes": [0] * before, "imgsz": 64}
    assert read({"model": model(anchored_head()), "opt": options}).detector().input.width == side


def test_the_limit_on_steps(read):
    with pytest.raises(InputError, match="limit of 700,000 steps"):
        read(zipped(b"N" * 700_001 + b"."))
    with pytest.raises(InputError, match="limit of 700,000 steps"):
        read(zipped(b"}" * 234_000 + b"."))


@pytest.mark.parametrize("save", [lambda value: zipped(*pickled(value)), legacy])
def test_a_pickle_may_have_4_mib(read, save):
    assert read(save(SAVED[0] | {"notes": "x" * 4_100_000})).classes == ("cat", "dog")
    with pytest.raises(InputError, match="4 MiB"):
        read(save(SAVED[0] | {"notes": "x" * 4_200_000}))


def test_a_long_list_of_members_is_not_read(saved):
    with zipfile.ZipFile(saved(SAVED[0]), "a") as file:
        for number in range(70):
            file.writestr(f"{number:060000}", b"")
    with pytest.raises(InputError, match="4 MiB"):
        anchorcli.load("best.pt")


@pytest.mark.parametrize("write", [lambda value: zipped(*pickled(value)), legacy])
def test_the_weights_are_not_read(saved, write):
    path = saved(write(SAVED[0] | {"optimizer": tensor(np.zeros(15_000_000, "f2"))}))
    anchorcli.load(path)
    assert peak_of(lambda: anchorcli.load(path)) < 10_000_000


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.choice(
            [rng.randbytes(1), bytes([rng.choice(b"N)]}(tReu\x88\x85")]), data[other : other + 5]]
        )
    return bytes(data)


def swapped(value, rng):
    """`value` with one part, somewhere within it, of another type."""
    parts = vars(value) if hasattr(value, "_modules") else value
    if not (isinstance(parts, dict | list) and parts and rng.random() < 0.9):
        return rng.choice(
            [None, -1, 0, 2**70, np.nan, "a", [], [[]], {}, {"_modules": 1}, tensor([]), model()]
        )
    key = rng.choice(list(parts) if isinstance(parts, dict) else range(len(parts)))
    key = "_modules" if "_modules" in parts and rng.random() < 0.3 else key
    parts = parts.copy()
    parts[key] = swapped(parts[key], rng)
    if not hasattr(value, "_modules"):
        return parts
    changed = type(value)()
    vars(changed).update(parts)
    return changed


@pytest.mark.filterwarnings("ignore:invalid.*escape sequence")
@pytest.mark.parametrize("value", SAVED, ids=["anchors", "points"])
def test_a_fuzzed_file_gives_a_detector_or_an_input_error(read, value):
    rng, (data, storages) = random.Random(0), pickled(value)
    makers = [
        lambda: zipped(mutated(data, rng), storages),
        lambda: mutated(zipped(data, storages), rng),
        lambda: mutated(legacy(value), rng),
        lambda: swapped(value, rng),
    ]
    rounds, detectors = int(os.environ.get("ANCHORCLI_FUZZ_ROUNDS", 100)), 0
    for make in makers * rounds:
        with suppress(InputError):
            detectors += read(make()).detector().lattice().total > 0
    assert rounds / 2 < detectors < 3 * rounds
