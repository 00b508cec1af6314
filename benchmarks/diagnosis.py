"""`identify` beside `grid`, and `recover` and `diff` beside `export`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anchorcli.base.boxes import clip_boxes, from_xyxy
from anchorcli.detector.export import export
from anchorcli.diagnosis.dumps.diff import diff
from anchorcli.diagnosis.dumps.recover import recover
from anchorcli.diagnosis.identify.identify import identify
from anchorcli.loading import load
from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process, seconds

OUTPUTS = [
    "2034",
    "12347",
    "1x255x80x80 1x255x40x40 1x255x20x20",
    "197268 147951",
    "7308 -p ssd300",
]
SIZES = [("tf-ssd-mobilenet", "320"), ("mmdet-retinanet", "800x1344"), ("mmdet-retinanet", "3264")]


def run() -> Iterator[Comparison]:
    grid = process(ANCHORCLI, "grid").seconds
    for outputs in OUTPUTS:
        ours = process(ANCHORCLI, "identify", *outputs.split(), codes=(0, 1)).seconds
        yield Comparison(f"`identify {outputs}`", ours, "`grid`", grid)
    yield Comparison("`identify(2034)` in Python", seconds(partial(identify, 2034)), "`grid`", grid)
    for preset, shape in SIZES:
        yield from _files(preset, shape)
    small, large = map(_shuffled_diff, (692, 2190))
    yield Comparison(
        "`diff()` of 900,000 shuffled rows", large, "a tenth of it, times ten", 10 * small
    )


def _shuffled_diff(side: int) -> float:
    detector = load("mmdet-retinanet")
    rows = np.random.default_rng(0).permutation(detector.anchors(side).boxes)
    return seconds(partial(diff, detector, rows, side), 3)


def _files(preset: str, shape: str) -> Iterator[Comparison]:
    detector = load(preset)
    anchors = detector.anchors(shape)
    size, (height, width) = f"{len(anchors):,} anchors", anchors.shape
    repeats = 5 if len(anchors) < 10**6 else 1
    shifted = load(preset, offset=0.25).anchors(shape).boxes
    arrays = {
        "plain": anchors.boxes,
        "normalized": from_xyxy(anchors.boxes / ([width, height] * 2), "cycxhw"),
        "shuffled": np.random.default_rng(0).permutation(anchors.boxes),
        "shifted and clipped": clip_boxes(shifted, height, width),
    }
    files = {name: SCRATCH / f"{name}.npy" for name in arrays}
    for name, array in arrays.items():
        np.save(files[name], array.astype(np.float32))
    for kind in ("csv", "json", "h"):
        files[kind.upper()] = SCRATCH / f"dump.{kind}"
        export(anchors, files[kind.upper()])

    def timed(*arguments: object) -> float:
        return process(
            ANCHORCLI, *arguments, "--shape", shape, repeats=repeats, codes=(0, 1)
        ).seconds

    peer = ("`export`", timed("export", "-p", preset))
    for name in ("plain", "normalized", "shifted and clipped", "CSV", "JSON", "H"):
        ours = timed("recover", files[name], "-o", SCRATCH / "recovered.toml")
        yield Comparison(f"`recover`, {size}, {name}", ours, *peer)
    for name, file in files.items():
        yield Comparison(f"`diff`, {size}, {name}", timed("diff", preset, file), *peer)
    for name, call in (
        ("recover", partial(recover, shifted)),
        ("diff", partial(diff, detector, shifted, shape)),
    ):
        yield Comparison(f"`{name}()` in Python, {size}", seconds(call, repeats), *peer)
