"""Every command, as a process and as a Python call, on an input and on one ten times as large.

On a small input, a process is mostly the start of Python, Typer and NumPy.
"""

import shlex
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import Image

import anchorcli
from anchorcli import load, read_dataset
from benchmarks import inputs
from benchmarks.harness import ANCHORCLI, SCRATCH, SHARED, Comparison, figure, process, seconds

Jobs = dict[tuple[str, str], tuple[str, Callable[[], object]]]
"""By a command and its input: its command line, and the Python call that does the same."""


def tensor_jobs(scale: int) -> Jobs:
    side = 32 * round(22 * scale**0.5)
    name, out = "mmdet-retinanet", SCRATCH / "out"
    detector, options = load(name), f"-p {name} --shape {side}"
    anchors, rng = detector.anchors(side), np.random.default_rng(1)
    dump, deltas, logits = (SCRATCH / f"{part}-{side}.npy" for part in ("dump", "deltas", "logits"))
    anchorcli.export(load(name, offset=0.5).lattice(side), dump, box_format="cxcywh")
    np.save(deltas, rng.standard_normal((len(anchors), 4), np.float32) / 5)
    np.save(logits, rng.standard_normal((len(anchors), 30), np.float32) - 7)
    rows, raw = np.load(dump), [np.load(deltas), np.load(logits)]
    lattice = partial(detector.lattice, side)
    jobs = {
        "grid": (options, lattice),
        "count": (options, lambda: list(map(lattice().crossing, lattice().levels))),
        "base-anchors": (options, lambda: [level.wh for level in lattice().levels]),
        "locate": (f"4711 {options}", lambda: lattice().locate(4711)),
        "export": (f"{options} -o {out}.csv", lambda: anchorcli.export(lattice(), f"{out}.csv")),
        "presets": ("", lambda: list(map(load, anchorcli.preset_names()))),
        "config": (options, lambda: anchorcli.save(detector, f"{out}.toml")),
        "check": (options, lambda: anchorcli.check(detector, side)),
        "identify": (len(anchors), lambda: anchorcli.identify(len(anchors))),
        "recover": (dump, lambda: anchorcli.recover(rows)),
        "diff": (f"{name} {dump} --shape {side}", lambda: anchorcli.diff(detector, rows, side)),
        "decode": (
            f"{deltas} {logits} {options}",
            lambda: anchorcli.decode(detector, raw, shape=side),
        ),
    }
    return {(c, "90,000 anchors"): (f"{c} {line}", call) for c, (line, call) in jobs.items()}


def picture_jobs(scale: int) -> Jobs:
    photo, out, boxes = SCRATCH / f"photo-{scale}.jpg", SCRATCH / "out.png", [[50, 60, 400, 500]]
    shape = tuple(round(side * scale**0.5) for side in (1000, 1500))
    Image.effect_mandelbrot(shape[::-1], (-2, -1, 1, 1), 40).convert("RGB").save(photo)

    def crop() -> None:
        crops = anchorcli.sample_crops(boxes, shape)
        anchorcli.write_image(anchorcli.draw_crops(anchorcli.read_image(photo), crops), out)

    return {
        ("render", "1.5 megapixels"): (
            f"render {photo} -o {out}",
            lambda: anchorcli.render(load(), photo).save(out),
        ),
        ("crop", "1.5 megapixels"): (f"crop {photo} --box 50,60,400,500 -o {out}", crop),
    }


def batch_jobs(scale: int) -> Jobs:
    anchors, rng, images = load("ssd512").anchors(), np.random.default_rng(2), 3 * scale
    corners = rng.uniform(0, 400, (100 * scale, 2))
    boxes = np.hstack([corners, corners + rng.uniform(8, 110, corners.shape)])
    image, labels = np.arange(len(boxes)) % images, rng.integers(1, 21, len(boxes))
    raw = [rng.standard_normal((images, len(anchors), width), np.float32) for width in (4, 21)]
    one, deltas, logits = (SCRATCH / f"batch-{part}-{scale}.npy" for part in range(3))
    for path, array in zip((one, deltas, logits), (boxes, *raw), strict=True):
        np.save(path, array)
    table = SCRATCH / f"batch-{scale}.csv"
    np.savetxt(table, np.column_stack([image, labels, boxes]), "%g", ",")
    return {
        ("match", "100 boxes"): (
            f"match --box-file {one} -p ssd512",
            lambda: anchorcli.match(anchors, boxes).labels,
        ),
        ("loss", "3 images"): (
            f"loss {deltas} {logits} --box-file {table} -p ssd512",
            lambda: anchorcli.multibox_loss(anchors, boxes, labels, *raw, image=image),
        ),
    }


def dataset_jobs(scale: int) -> Jobs:
    size, jobs = (1_500 * scale, 15_000 * scale), {}
    for command, form, write, name in [
        ("stats", "COCO", inputs.coco_file, None),
        ("coverage", "COCO", inputs.coco_file, "detectron2-rpn"),
        ("coverage", "VOC", inputs.voc_folder, "ssd512"),
        ("coverage", "YOLO", inputs.yolo_folder, "yolov7"),
        ("coverage", "KITTI", inputs.kitti_folder, "yolov3"),
        ("coverage", "CSV", inputs.csv_file, "scrfd"),
        ("fit", "COCO", inputs.coco_file, "mmdet-retinanet"),
        ("fit", "YOLO", inputs.yolo_folder, "yolov7"),
    ]:
        path, job = write(*size, seed=3), getattr(anchorcli, command)
        job = partial(job, load(name)) if name else job
        jobs[command, f"15,000 boxes, {form}" + f", `{name}`" * bool(name)] = (
            f"{command} {path} --image-shape 640" + f" -p {name}" * bool(name),
            lambda job=job, path=path: job(read_dataset(path, image_shape=640)),
        )
    return jobs


def page() -> Iterator[Comparison]:
    """`fit` is beside `coverage`. Other fitters find other anchors, so only quality compares."""
    if (path := SHARED / "datasets/voc2007-test/pascal_test2007.json").exists():
        fit, coverage = (
            process(ANCHORCLI, command, path, "-p", "torchvision-retinanet").seconds
            for command in ("fit", "coverage")
        )
        yield Comparison("`fit`, VOC 2007 test, 14,976 boxes", fit, "our `coverage`", coverage)


def report() -> None:
    print("| Command | Small input | Process | x10 | Memory | x10 | Python | x10 |")
    print("|---|---|" + "--:|" * 6)
    for jobs in (tensor_jobs, picture_jobs, batch_jobs, dataset_jobs):
        small, large = jobs(1), jobs(10)
        for command, size in small:
            lines, calls = zip(small[command, size], large[command, size], strict=True)
            runs = [
                process(ANCHORCLI, *shlex.split(line), repeats=3, codes=(0, 1)) for line in lines
            ]
            cells = [figure(run.seconds, "s") for run in runs]
            cells += [figure(run.mebibytes, "MiB") for run in runs]
            cells += [figure(seconds(call, 3), "s") for call in calls]
            print(f"| `{command}` | {size} | {' | '.join(cells)} |", flush=True)
