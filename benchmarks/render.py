"""`render`, against the matplotlib script that people write for the same figure.

The script is handed the anchors that we draw, and makes a figure of the same size. It skips the
axes' limits, which `add_patch` would update, and shrinks a large image with OpenCV first.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from anchorcli import load, render
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    Comparison,
    Usage,
    process,
    script,
    seconds,
    time_and_memory,
)

PEER = "a matplotlib script"

SCRIPT = """
import sys
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

picture, boxes, output, *size = sys.argv[1:]
image = Image.open(picture)
width, height = image.size
if width > 2000:
    import cv2
    factor = 1500 / width
    image = cv2.imread(picture, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    image = image[..., ::-1] if image.ndim == 3 else image
figure = Figure([int(side) / 100 for side in size], dpi=100)
axes = figure.subplots()
axes.imshow(image, cmap="gray", extent=(0, width, height, 0))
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


def scan(side: int) -> Path:
    """A square, gray TIFF with 12 of its 16 bits in use, as scientific cameras write."""
    path = SCRATCH / f"scan-{side}.tif"
    if not path.exists():
        gray = Image.open(photo(640, 832)).convert("L").resize((side, side))
        Image.fromarray(np.asarray(gray, np.uint16) * 16).save(path)
    return path


def both_sides(
    picture: Path, show: str, level: int, ending: str = "png"
) -> tuple[Usage, str, Usage]:
    """Our process, and the script's on the same anchors."""
    boxes, output = SCRATCH / "render.npy", SCRATCH / f"render.{ending}"
    drawn = render(load(), picture, show=show, levels=[level])
    anchors = load().anchors(drawn.shape)
    (chosen,) = anchors.lattice.select([level])
    cells = anchors.boxes[chosen.start : chosen.stop].reshape(chosen.rows, chosen.columns, -1, 4)
    cells = cells if show == "all" else [cells[row, column] for _, row, column in drawn.cells]
    to_image = np.tile(np.divide(drawn.image_shape, drawn.shape)[::-1], 2)
    np.save(boxes, np.reshape(cells, (-1, 4)) * to_image)
    ours = process(ANCHORCLI, "render", picture, "--show", show, "-l", level, "-o", output)
    arguments = picture, boxes, output.with_stem("their-render"), *drawn.image.size
    return ours, PEER, script(SCRIPT, *arguments, repeats=1 if show == "all" else 3)


def whole_process(
    shape: tuple[int, int], show: str, level: int, ending: str = "png"
) -> Iterator[Comparison]:
    job = f"`render {'--show all ' if show == 'all' else ''}--level {level}`"
    job += f", a {shape[0]}x{shape[1]} photo{'' if ending == 'png' else f' as {ending.upper()}'}"
    return time_and_memory(job, *both_sides(photo(*shape), show, level, ending))


def in_python(shape: tuple[int, int]) -> Comparison:
    picture, output = photo(*shape), SCRATCH / "render.png"
    call = seconds(lambda: render(load(), picture, levels=[6]).save(output), 3)
    whole = process(ANCHORCLI, "render", picture, "-l", 6, "-o", output).seconds
    return Comparison(f"`render()`, a {shape[0]}x{shape[1]} photo", call, "our process", whole)


def as_html() -> Iterator[Comparison]:
    """Nothing else writes such a page, so it stands beside our PNG, and beside the photo."""
    picture, output = photo(832, 1344), SCRATCH / "render.html"
    job = "`render -o anchors.html`, 209,538 anchors"
    ours = process(ANCHORCLI, "render", picture, "-o", output)
    png = process(ANCHORCLI, "render", picture, "-o", SCRATCH / "render.png")
    yield Comparison(job, ours.seconds, "our PNG", png.seconds)
    size, photo_size = (path.stat().st_size / 2**20 for path in (output, picture))
    yield Comparison(f"{job}, file size", size, "the photo", photo_size, "MiB")


def page() -> Iterator[Comparison]:
    yield next(whole_process((640, 832), "cells", 6))
    yield next(whole_process((640, 832), "all", 3))
    job = "`render --level 6`, an 11,000 px 16-bit TIFF"
    yield from time_and_memory(job, *both_sides(scan(11_000), "cells", 6))


def run() -> Iterator[Comparison]:
    yield from whole_process((800, 1344), "all", 3)
    yield from whole_process((5792, 8688), "cells", 6)
    yield from whole_process((640, 832), "all", 5, "svg")
    yield from map(in_python, [(640, 832), (5792, 8688)])
    yield from as_html()
