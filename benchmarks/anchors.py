"""Generating and exporting anchors, and how quickly the arithmetic commands start.

polars starts from a finished table, while our CSV times include building the anchors. With
fractional corners, formatting the distinct values and placing each line's pieces set our floor,
and a second thread does not lower it. The torchvision script imports torch, builds the anchors and
writes them with polars.
"""

import os
from collections.abc import Iterator

import numpy as np

from anchorcli.detector.export import export
from anchorcli.loading import load
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    Comparison,
    process,
    script,
    seconds,
    torch_seconds,
)

PRESET = "torchvision-retinanet"
SHAPES = [(800, 1344), (1056, 992), (2080, 3360)]

EMPTY_APP = """
import typer
app = typer.Typer()
app.command()(lambda: None)
app([])
"""

TORCHVISION_SCRIPT = """
import sys, polars, torch
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import _default_anchorgen
shape = tuple(map(int, sys.argv[1].split("x")))
maps = [torch.empty(1, 1, *(-(-side // 2**level) for side in shape)) for level in range(3, 8)]
[boxes] = _default_anchorgen()(ImageList(torch.empty(1, 3, *shape), [shape]), maps)
polars.DataFrame(boxes.numpy()).write_csv(sys.argv[2])
"""


def generating(shape: tuple[int, int]) -> Comparison:
    import torch
    from torchvision.models.detection.image_list import ImageList
    from torchvision.models.detection.retinanet import _default_anchorgen

    detector, generator = load(PRESET), _default_anchorgen()
    anchors = detector.anchors(shape)
    images = ImageList(torch.empty(1, 3, *shape), [shape])
    maps = [torch.empty(1, 1, level.rows, level.columns) for level in anchors.lattice.levels]
    assert np.array_equal(generator(images, maps)[0], anchors.boxes)
    return Comparison(
        f"`anchors()`, {len(anchors):,} anchors at {anchors.shape}",
        seconds(lambda: detector.anchors(shape), 200),
        "torchvision `AnchorGenerator`",
        torch_seconds(lambda: generator(images, maps), 200),
    )


def formatting(preset: str, shape: tuple[int, int], bare: bool = False) -> Comparison:
    import polars

    lattice, file = load(preset).lattice(shape), SCRATCH / "anchors.csv"
    export(lattice, file)
    corners = dict.fromkeys(["x1", "y1", "x2", "y2"], polars.Float32)
    frame = polars.read_csv(file, schema_overrides=corners, columns=list(corners) if bare else None)
    frame = frame.rechunk()
    boxes = load(preset).anchors(shape).boxes
    np.testing.assert_allclose(frame.select(list(corners)).to_numpy(), boxes, atol=1e-3)
    kind = "whole-number" if (boxes == boxes.round()).all() else "fractional"
    return Comparison(
        f"`export()`, {'bare ' if bare else ''}CSV of {len(boxes):,} {kind} anchors",
        seconds(lambda: export(lattice, os.devnull, "csv", bare=bare), 25),
        "polars `write_csv`",
        seconds(lambda: frame.write_csv(os.devnull), 25),
    )


def exporting(shape: str) -> Comparison:
    import polars

    files = SCRATCH / "anchors.csv", SCRATCH / "their-anchors.csv"
    ours = process(ANCHORCLI, "export", "-p", PRESET, "--shape", shape, "-o", files[0])
    theirs = script(TORCHVISION_SCRIPT, shape, files[1])
    corners = polars.read_csv(files[0], columns=["x1", "y1", "x2", "y2"])
    assert np.array_equal(corners.to_numpy(), polars.read_csv(files[1]).to_numpy())
    job = f"`export`, CSV of {len(corners):,} anchors"
    return Comparison(job, ours.seconds, "a torchvision script", theirs.seconds)


def starting(command: str) -> Comparison:
    ours, empty = process(ANCHORCLI, *command.split(), repeats=15), script(EMPTY_APP, repeats=15)
    return Comparison(f"`{command}`", ours.seconds, "an empty Typer app", empty.seconds)


def page() -> Iterator[Comparison]:
    yield starting("grid --shape 640x832")
    yield generating(SHAPES[0])
    yield exporting("800x1344")
    # torchvision's anchors are whole numbers, which polars writes more slowly than fractions.
    yield formatting(PRESET, SHAPES[0])
    yield formatting("retinanet", SHAPES[1])


def run() -> Iterator[Comparison]:
    yield from map(generating, SHAPES[1:])
    yield exporting("1056x992")
    yield formatting(PRESET, SHAPES[0], bare=True)
    yield formatting("retinanet", SHAPES[1], bare=True)
    yield from (formatting("efficientdet-d0", SHAPES[2], bare) for bare in (False, True))
    yield from map(starting, ("grid --shape 65536", "count --shape 65536", "base-anchors"))
    yield from map(starting, ("locate 4711", "presets", "config"))
    for kind in ("csv", "npy"):
        large, small = (
            process(ANCHORCLI, "export", "--shape", side, "--to", kind, repeats=1).mebibytes
            for side in (10368, 1024)
        )
        job = f"`export` of 20 million anchors as {kind.upper()}, memory"
        yield Comparison(job, large, "a hundredth of them", small, "MiB")
