"""Generating and exporting anchors, and how quickly the arithmetic commands start."""

import os
import sys
from collections.abc import Iterator

import numpy as np

from anchorcli.detector.export import export
from anchorcli.loading import load
from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process, seconds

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
        f"`anchors()`, {len(anchors):,} at {anchors.shape}",
        seconds(lambda: detector.anchors(shape), 200),
        "torchvision `AnchorGenerator`",
        seconds(lambda: generator(images, maps), 200),
        3,
    )


def formatting(preset: str, shape: tuple[int, int], bare: bool) -> Comparison:
    import polars

    lattice, file = load(preset).lattice(shape), SCRATCH / "anchors.csv"
    export(lattice, file)
    corners = dict.fromkeys(["x1", "y1", "x2", "y2"], polars.Float32)
    frame = polars.read_csv(file, schema_overrides=corners, columns=list(corners) if bare else None)
    frame = frame.rechunk()
    return Comparison(
        f"{'bare ' * bare}CSV, `{preset}` at {lattice.shape}",
        seconds(lambda: export(lattice, os.devnull, "csv", bare=bare), 25),
        "polars `write_csv`",
        seconds(lambda: frame.write_csv(os.devnull), 25),
        2,
    )


def run() -> Iterator[Comparison]:
    yield from map(generating, SHAPES)
    # torchvision's anchors are whole numbers, which polars writes more slowly than fractions.
    fractional = [("retinanet", SHAPES[1]), ("efficientdet-d0", SHAPES[2])]
    for preset, shape in [(PRESET, SHAPES[0]), (PRESET, SHAPES[1]), *fractional]:
        yield from (formatting(preset, shape, bare) for bare in (False, True))
    file = SCRATCH / "anchors.csv"
    for shape in ("x".join(map(str, sides)) for sides in SHAPES[:2]):
        ours = process(ANCHORCLI, "export", "-p", PRESET, "--shape", shape, "-o", file)
        theirs = process(sys.executable, "-c", TORCHVISION_SCRIPT, shape, file, repeats=3)
        yield Comparison(
            f"`export` at {shape}", ours.seconds, "torchvision script", theirs.seconds, 10
        )
    empty = process(sys.executable, "-c", EMPTY_APP, repeats=15).seconds
    for command in (
        "grid --shape 640x832",
        "grid --shape 65536",
        "count --shape 65536",
        "base-anchors",
        "locate 4711",
        "presets",
        "config",
    ):
        ours = process(ANCHORCLI, *command.split(), repeats=15)
        yield Comparison(f"`{command}`", ours.seconds, "an empty Typer app", empty, 1 / 1.5)
    for kind in ("csv", "npy"):
        ours = process(ANCHORCLI, "export", "--shape", "10368", "--to", kind, repeats=1)
        yield Comparison(
            f"`export` of 20 million, {kind}", ours.mebibytes, "the limit", 300, 1, "MiB"
        )
