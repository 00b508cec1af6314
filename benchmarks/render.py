"""`render`, against the matplotlib script that people write for the same figure."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from anchorcli.detector.presets import preset_source
from anchorcli.drawing.render import render
from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process, seconds

PEER = "matplotlib, a Rectangle per box"

# The script is handed its anchors, and skips the axes' limits, which `add_patch` would update.
SCRIPT = """
import sys
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

picture, boxes, output = sys.argv[1:]
figure = Figure((12.8, 10), dpi=100)
axes = figure.subplots()
axes.imshow(Image.open(picture))
for x1, y1, x2, y2 in np.load(boxes).tolist():
    axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="C1", lw=0.5))
figure.savefig(output)
"""


def photo(height: int, width: int) -> Path:
    """A sample photo at this shape, with grain so that it compresses as a camera's does."""
    path = SCRATCH / f"photo-{height}x{width}.jpg"
    if not path.exists():
        sample = Image.open(Path(__file__).parents[1] / "docs/samples/rocket.jpg")
        grain = np.random.default_rng(0).integers(0, 12, (height, width, 1), np.uint8)
        pixels = np.minimum(np.array(sample.resize((width, height))), 243) + grain
        Image.fromarray(pixels).save(path, quality=90)
    return path


def compare(
    shape: tuple[int, int], show: str, level: int, target: float | None, ending: str = "png"
) -> Iterator[Comparison]:
    picture, boxes, output = photo(*shape), SCRATCH / "render.npy", SCRATCH / f"render.{ending}"
    detector = preset_source("retinanet").detector()
    anchors = detector.anchors(shape)
    (chosen,) = anchors.lattice.select([level])
    cells = anchors.boxes[chosen.start : chosen.stop].reshape(-1, chosen.per_cell, 4)
    np.save(boxes, (cells if show == "all" else cells[:: len(cells) // 5][:5]).reshape(-1, 4))

    job = f"`render --show {show} --level {level}`, {shape[0]}x{shape[1]}"
    if ending != "png":
        job += f", as {ending.upper()}"
    samples = 5 if show == "cells" else 1
    peer = process(sys.executable, "-c", SCRIPT, picture, boxes, output, repeats=1)
    ours = process(
        ANCHORCLI,
        "render",
        picture,
        "--show",
        show,
        "-l",
        level,
        "--samples",
        samples,
        "-o",
        output,
    )
    yield Comparison(f"{job}, whole process", ours.seconds, PEER, peer.seconds, target)
    yield Comparison(f"{job}, memory", ours.mebibytes, PEER, peer.mebibytes, unit="MiB")
    call = seconds(
        lambda: render(detector, picture, show=show, levels=[level], samples=samples).save(output),
        3,
    )
    yield Comparison(f"{job}, in Python", call, f"{PEER}, whole process", peer.seconds)


def page() -> Iterator[Comparison]:
    """Nothing else writes such a page, so it stands beside our PNG, and beside the photo."""
    picture, output = photo(832, 1344), SCRATCH / "render.html"
    job = "`render -o anchors.html`, 209,538 anchors"
    ours = process(ANCHORCLI, "render", picture, "-o", output)
    png = process(ANCHORCLI, "render", picture, "-o", SCRATCH / "render.png")
    yield Comparison(f"{job}, whole process", ours.seconds, "our PNG", png.seconds, 1 / 2)
    size, photo_size = (path.stat().st_size / 2**20 for path in (output, picture))
    yield Comparison(f"{job}, file size", size, "the photo and 1 MiB", photo_size + 1, 1, "MiB")


def scan(side: int) -> Iterator[Comparison]:
    picture, boxes = SCRATCH / f"scan-{side}.tif", SCRATCH / "render.npy"
    if not picture.exists():
        gray = Image.open(photo(640, 832)).convert("L").resize((side, side))
        Image.fromarray(np.asarray(gray, np.uint16) * 16).save(picture)
    np.save(boxes, np.zeros((0, 4)))
    job, output = f"`render --level 6`, a 16-bit TIFF of {side:,} px", SCRATCH / "render.png"
    peer = process(sys.executable, "-c", SCRIPT, picture, boxes, output, repeats=1)
    ours = process(ANCHORCLI, "render", picture, "-l", 6, "-o", output, repeats=2)
    yield Comparison(f"{job}, whole process", ours.seconds, "matplotlib", peer.seconds, 2)
    yield Comparison(f"{job}, memory", ours.mebibytes, "matplotlib", peer.mebibytes, unit="MiB")


def run() -> Iterator[Comparison]:
    yield from compare((640, 832), "all", 3, 10)
    yield from compare((800, 1344), "all", 3, 10)
    yield from compare((640, 832), "cells", 6, 2)
    yield from compare((5792, 8688), "cells", 6, 2)
    yield from compare((640, 832), "all", 5, 2, "svg")
    yield from page()
    yield from scan(11_000)
