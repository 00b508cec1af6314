"""Seeded synthetic datasets, shaped like COCO, in each format. Each is written once to SCRATCH.

Every writer takes the arguments of `synthetic`, and the same arguments give the same boxes.
"""

import io
import json
import os
from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path

import numpy as np
from PIL import Image

from anchorcli.datasets.dataset import Dataset
from benchmarks.harness import SCRATCH

TRAIN2017 = (118_000, 860_000)
"""The images and boxes of COCO's train2017, whose file is about 450 MB."""

_SHAPES = [(480, 640), (427, 640), (640, 480), (426, 640), (640, 427), (375, 500), (612, 612)]
_SHARES = [0.36, 0.25, 0.14, 0.09, 0.07, 0.06, 0.03]


def synthetic(
    images: int, boxes: int, *, classes: int = 80, distinct_sizes: bool = False, seed: int = 0
) -> Dataset:
    """A dataset in memory. With `distinct_sizes`, no two images have the same shape."""
    rng = np.random.default_rng(seed)
    if distinct_sizes:
        span = max(500, int((2 * images) ** 0.5))
        shapes = 300 + np.stack(divmod(rng.choice(span * span, images, replace=False), span), 1)
    else:
        # As in COCO, most photos have one of a few shapes, and the rest any short side.
        shapes = rng.choice(_SHAPES, images, p=_SHARES)
        odd = np.flatnonzero(rng.random(images) < 0.4)
        shapes[odd, shapes[odd].argmin(1)] = rng.integers(240, 500, len(odd))
    crowding = rng.lognormal(0, 0.9, images)
    image = np.sort(rng.choice(images, boxes, p=crowding / crowding.sum()))
    limits = shapes[image, ::-1]
    size, ratio = rng.lognormal(np.log(55), 1.05, boxes), rng.lognormal(-0.15, 0.7, boxes)
    sides = (size[:, None] * ratio[:, None] ** [0.5, -0.5]).clip(1.5, limits - 0.01)
    corner = rng.random((boxes, 2)) * (limits - sides)
    frequency = 1 / np.arange(1, classes + 1)
    return Dataset(
        "synthetic",
        [f"{i:012d}.jpg" for i in range(images)],
        shapes,
        np.concatenate([corner, corner + sides], 1).round(2),
        image,
        rng.choice(classes, boxes, p=frequency / frequency.sum()),
        [f"class_{i}" for i in range(classes)],
    )


def _cached(suffix: str) -> Callable[[Callable[..., None]], Callable[..., Path]]:
    """Make `write(dataset, path)` take `synthetic`'s arguments and return the path."""

    def decorate(write: Callable[..., None]) -> Callable[..., Path]:
        @wraps(write)
        def generate(images: int, boxes: int, **options: object) -> Path:
            words = [
                write.__name__,
                images,
                boxes,
                *(f"{k}={v}" for k, v in sorted(options.items())),
            ]
            path = SCRATCH / ("-".join(map(str, words)) + suffix)
            if not path.exists():
                SCRATCH.mkdir(exist_ok=True)
                draft = path.with_name(f"{path.name}.{os.getpid()}.part")
                own = {k: options.pop(k) for k in write.__kwdefaults__ or () if k in options}
                write(synthetic(images, boxes, **options), draft, **own)
                draft.replace(path)
            return path

        return generate

    return decorate


@_cached(".json")
def coco_file(dataset: Dataset, path: Path, *, polygons: bool = True) -> None:
    """A COCO file whose annotations, one in a hundred a crowd, are in no order of image."""
    rng = np.random.default_rng(0)
    # Polygons are there for their bulk, so they come from a pool and do not follow the boxes.
    lengths = rng.lognormal(3.01, 0.7, 4096).astype(int) + 3
    pool = [str([(rng.random(2 * n) * 480).round(2).tolist()]).replace(" ", "") for n in lengths]
    images = (
        f'{{"license":1,"file_name":"{name}","height":{height},"width":{width},'
        f'"date_captured":"2013-11-14 16:28:13","id":{i + 1}}}'
        for i, (name, (height, width)) in enumerate(
            zip(dataset.names, dataset.shapes.tolist(), strict=True)
        )
    )
    categories = (f'{{"id":{i + 1},"name":"{name}"}}' for i, name in enumerate(dataset.classes))
    order = rng.permutation(len(dataset.boxes))
    rows = zip(
        *(c[order].tolist() for c in (dataset.image, dataset.label, dataset.boxes)), strict=True
    )
    with path.open("w") as file:
        file.write(f'{{"info":{{}},"images":[{",".join(images)}],"annotations":[')
        for i, (image, label, (x1, y1, x2, y2)) in enumerate(rows):
            file.write(
                f'{"," * (i > 0)}{{"segmentation":{pool[i % len(pool)] if polygons else "[]"},'
                f'"area":{(x2 - x1) * (y2 - y1) * 0.6},"iscrowd":{int(i % 100 == 99)},'
                f'"image_id":{image + 1},"bbox":[{x1},{y1},{x2 - x1:.2f},{y2 - y1:.2f}],'
                f'"category_id":{label + 1},"id":{i + 1}}}'
            )
        file.write(f'],"categories":[{",".join(categories)}]}}')


@_cached(".csv")
def csv_file(dataset: Dataset, path: Path) -> None:
    """A CSV file with TensorFlow's columns."""
    with path.open("w") as file:
        file.write("filename,width,height,class,xmin,ymin,xmax,ymax\n")
        for name, height, width, objects in _images(dataset):
            for label, x1, y1, x2, y2 in objects:
                file.write(f"{name}.jpg,{width},{height},class_{label},{x1},{y1},{x2},{y2}\n")


@_cached("")
def voc_folder(dataset: Dataset, path: Path) -> None:
    """A folder with `Annotations`, as labelImg writes them, and `JPEGImages`."""
    (path / "Annotations").mkdir(parents=True)
    _write_pictures(dataset, path / "JPEGImages")
    for name, height, width, objects in _images(dataset):
        items = "".join(
            f"\t<object>\n\t\t<name>class_{label}</name>\n\t\t<pose>Unspecified</pose>\n"
            "\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
            f"\t\t\t<xmin>{x1:.0f}</xmin>\n\t\t\t<ymin>{y1:.0f}</ymin>\n"
            f"\t\t\t<xmax>{x2:.0f}</xmax>\n\t\t\t<ymax>{y2:.0f}</ymax>\n\t\t</bndbox>\n\t</object>\n"
            for label, x1, y1, x2, y2 in objects
        )
        (path / "Annotations" / f"{name}.xml").write_text(
            f"<annotation>\n\t<folder>JPEGImages</folder>\n\t<filename>{name}.jpg</filename>\n"
            "\t<source>\n\t\t<database>Unknown</database>\n\t</source>\n"
            f"\t<size>\n\t\t<width>{width}</width>\n\t\t<height>{height}</height>\n"
            f"\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n{items}</annotation>\n"
        )


@_cached("")
def yolo_folder(dataset: Dataset, path: Path, *, pictures: bool = True) -> None:
    """A folder with `data.yaml`, `labels/train` and, with `pictures`, `images/train`."""
    (path / "labels" / "train").mkdir(parents=True)
    (path / "data.yaml").write_text(f"train: images/train\nnames: {dataset.classes}\n")
    if pictures:
        _write_pictures(dataset, path / "images" / "train")
    for name, height, width, objects in _images(dataset):
        rows = (
            f"{label} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
            f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
            for label, x1, y1, x2, y2 in objects
        )
        (path / "labels" / "train" / f"{name}.txt").write_text("".join(rows))


@_cached("")
def kitti_folder(dataset: Dataset, path: Path) -> None:
    """A folder of KITTI object labels, which hold no image sizes."""
    path.mkdir()
    for name, _, _, objects in _images(dataset):
        rows = (
            f"class_{label} 0.00 0 -1.57 {x1} {y1} {x2} {y2} 1.65 1.67 3.64 -0.65 1.71 9.70 -1.59\n"
            for label, x1, y1, x2, y2 in objects
        )
        (path / f"{name}.txt").write_text("".join(rows))


@_cached(".xml")
def cvat_file(dataset: Dataset, path: Path) -> None:
    """A file of CVAT for images."""
    with path.open("w") as file:
        file.write("<annotations>\n  <version>1.1</version>\n")
        for i, (name, height, width, objects) in enumerate(_images(dataset)):
            file.write(f'  <image id="{i}" name="{name}.jpg" width="{width}" height="{height}">\n')
            file.writelines(
                f'    <box label="class_{label}" source="manual" occluded="0" xtl="{x1}" '
                f'ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0">\n    </box>\n'
                for label, x1, y1, x2, y2 in objects
            )
            file.write("  </image>\n")
        file.write("</annotations>\n")


@_cached(".txt")
def keras_yolo_file(dataset: Dataset, path: Path) -> None:
    """A list of keras-yolo3."""
    with path.open("w") as file:
        for name, _, _, objects in _images(dataset):
            boxes = (f"{x1},{y1},{x2},{y2},{label}" for label, x1, y1, x2, y2 in objects)
            print(f"{name}.jpg", *boxes, file=file)


@_cached(".json")
def createml_file(dataset: Dataset, path: Path) -> None:
    """A file of Create ML."""

    def record(label: int, x1: float, y1: float, x2: float, y2: float) -> dict:
        place = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
        return {"label": f"class_{label}", "coordinates": place}

    items = [
        {"image": f"{name}.jpg", "annotations": [record(*each) for each in objects]}
        for name, _, _, objects in _images(dataset)
    ]
    path.write_text(json.dumps(items))


@_cached("")
def labelme_folder(dataset: Dataset, path: Path) -> None:
    """A folder of LabelMe files with rectangles, saved without their images' data."""
    path.mkdir()
    for name, height, width, objects in _images(dataset):
        rest = {"group_id": None, "description": "", "shape_type": "rectangle", "flags": {}}
        shapes = [{"label": f"class_{o[0]}", "points": [o[1:3], o[3:]], **rest} for o in objects]
        image = {"imagePath": f"{name}.jpg", "imageHeight": height, "imageWidth": width}
        content = {"version": "5.5.0", "shapes": shapes, "imageData": None, **image}
        (path / f"{name}.json").write_text(json.dumps(content, indent=2))


@_cached("")
def dota_folder(dataset: Dataset, path: Path) -> None:
    """A folder of DOTA's `labelTxt` files, whose boxes are all upright."""
    path.mkdir()
    for name, _, _, objects in _images(dataset):
        rows = (
            f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} class_{label} 0\n"
            for label, x1, y1, x2, y2 in objects
        )
        (path / f"{name}.txt").write_text("".join(["imagesource:GoogleEarth\ngsd:0.15\n", *rows]))


@_cached("")
def visdrone_folder(dataset: Dataset, path: Path) -> None:
    """A folder of VisDrone's annotations, in whole pixels and ten categories."""
    path.mkdir()
    for name, _, _, objects in _images(dataset):
        rows = (
            f"{int(x1)},{int(y1)},{x2 - x1:.0f},{y2 - y1:.0f},1,{label % 10 + 1},0,0\n"
            for label, x1, y1, x2, y2 in objects
        )
        (path / f"{name}.txt").write_text("".join(rows))


@_cached(".json")
def label_studio_file(dataset: Dataset, path: Path) -> None:
    """Label Studio's export, with one annotation per task."""
    tasks = []
    for name, height, width, objects in _images(dataset):
        region = {"original_width": width, "original_height": height, "type": "rectanglelabels"}
        region |= {"from_name": "label", "to_name": "image"}
        regions = []
        for label, x1, y1, x2, y2 in objects:
            value = {"x": 100 * x1 / width, "y": 100 * y1 / height, "rotation": 0}
            value |= {"width": 100 * (x2 - x1) / width, "height": 100 * (y2 - y1) / height}
            regions.append(region | {"value": value | {"rectanglelabels": [f"class_{label}"]}})
        annotations = [{"completed_by": 1, "result": regions}]
        tasks.append({"annotations": annotations, "data": {"image": f"{name}.jpg"}})
    path.write_text(json.dumps(tasks))


def _images(dataset: Dataset) -> Iterator[tuple[str, int, int, list[tuple[float, ...]]]]:
    """Each image's stem, height, width, and its objects as class, x1, y1, x2, y2."""
    objects = list(zip(dataset.label.tolist(), *dataset.boxes.T.tolist(), strict=True))
    starts = np.searchsorted(dataset.image, np.arange(len(dataset.names) + 1)).tolist()
    for i, (height, width) in enumerate(dataset.shapes.tolist()):
        yield Path(dataset.names[i]).stem, height, width, objects[starts[i] : starts[i + 1]]


def _write_pictures(dataset: Dataset, folder: Path) -> None:
    @cache
    def blank(height: int, width: int) -> bytes:
        buffer = io.BytesIO()
        Image.new("L", (width, height)).save(buffer, "JPEG", optimize=True)
        return buffer.getvalue()

    folder.mkdir(parents=True)
    for name, shape in zip(dataset.names, dataset.shapes.tolist(), strict=True):
        (folder / name).write_bytes(blank(*shape))
