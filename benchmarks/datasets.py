"""Reading datasets, against the fastest of hotcoco, globox and supervision for each format.

The peers only load a file. For COCO, our process also computes the statistics. hotcoco keeps the
polygons, which we skip. For VOC and CVAT, Python's XML parser alone takes longer than hotcoco's
whole reading. pygixml is faster, but it is in alpha, has no wheel for Linux on ARM, gives no line
for an error, and adds a condition to its MIT license.
"""

import json
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from anchorcli import read_dataset, stats
from benchmarks import inputs
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    SHARED,
    Comparison,
    figure,
    process,
    script,
    seconds,
    time_and_memory,
)

SIZE = (20_000, 146_000)
"""The images and boxes of the datasets in formats other than COCO."""

REAL = (
    *("aerial/visdrone", "aerial/dota", "aerial/nwpu.json", "formats/voc100/cvat.xml"),
    *(
        "formats/cvat/video-tracks.xml",
        "formats/voc100/labelme",
        "formats/label-studio/rotated.json",
    ),
    *("datasets/bccd/Annotations", "datasets/stanford-drone/train_annotations.csv"),
)

_COCO_SCRIPTS = {
    "hotcoco": "from hotcoco import COCO; print(len(COCO(sys.argv[1]).get_ann_ids()))",
    "pycocotools": "from pycocotools.coco import COCO; print(len(COCO(sys.argv[1]).anns))",
}


def page() -> Iterator[Comparison]:
    yield from _coco(*inputs.TRAIN2017, "hotcoco")
    yield _against_fastest("YOLO", inputs.yolo_folder(*SIZE))
    yield _against_fastest("VOC", inputs.voc_folder(*SIZE))
    yield _against_fastest("CVAT", inputs.cvat_file(*SIZE))


def run() -> Iterator[Comparison]:
    yield from _coco(5_000, 37_000, "hotcoco")
    yield from _coco(*inputs.TRAIN2017, "pycocotools")
    yield _against_fastest("LabelMe", inputs.labelme_folder(*SIZE))
    yield _against_fastest("DOTA", inputs.dota_folder(*SIZE))
    yield from _growth()


def report() -> None:
    if not SHARED.is_dir():
        print(f"\nThe real datasets are skipped: there is no {SHARED}.")
        return
    print("\n| Real dataset | Boxes | `stats` | `read_dataset()` |\n|---|--:|--:|--:|")
    for name in REAL:
        read = partial(read_dataset, SHARED / name)
        times = process(ANCHORCLI, "stats", SHARED / name, repeats=3).seconds, seconds(read, 3)
        print(f"| {name} | {len(read().boxes):,} | {' | '.join(map(figure, times))} |", flush=True)


def _coco(images: int, boxes: int, name: str) -> Iterator[Comparison]:
    path = inputs.coco_file(images, boxes)
    ours = process(ANCHORCLI, "stats", path, "--json", repeats=3)
    peer = script(f"import sys; {_COCO_SCRIPTS[name]}", path, repeats=3 if name == "hotcoco" else 1)
    assert json.loads(ours.output)["boxes"] == int(peer.output.split()[-1]) == boxes
    job = f"`stats`, a {path.stat().st_size / 1e6:.0f} MB COCO file"
    return time_and_memory(job, ours, f"{name}, loading only", peer)


def _peers(form: str, path: Path) -> dict[str, partial]:
    """The call with which each peer that has the format reads it."""
    with warnings.catch_warnings(action="ignore"):
        from globox import AnnotationSet
        from hotcoco import COCO
        from supervision import DetectionDataset

    if form == "YOLO":
        labels, images = path / "labels" / "train", path / "images" / "train"
        # hotcoco wants the labels and `data.yaml` in one folder.
        flat = SCRATCH / f"flat-{path.name}"
        if not flat.exists():
            flat.mkdir()
            for file in [*labels.iterdir(), path / "data.yaml"]:
                (flat / file.name).hardlink_to(file)
        return {
            "hotcoco": partial(COCO.from_yolo, str(flat), str(images)),
            "globox": partial(AnnotationSet.from_yolo_v5, labels, image_folder=images),
            "supervision": partial(
                DetectionDataset.from_yolo, *map(str, (images, labels, path / "data.yaml"))
            ),
        }
    if form == "VOC":
        folders = path / "JPEGImages", path / "Annotations"
        return {
            "hotcoco": partial(COCO.from_voc, str(path)),
            "globox": partial(AnnotationSet.from_pascal_voc, folders[1]),
            "supervision": partial(DetectionDataset.from_pascal_voc, *map(str, folders)),
        }
    return {
        "CVAT": {
            "hotcoco": partial(COCO.from_cvat, str(path)),
            "globox": partial(AnnotationSet.from_cvat, path),
        },
        "LabelMe": {"globox": partial(AnnotationSet.from_labelme, path)},
        "DOTA": {"hotcoco": partial(COCO.from_dota, str(path))},
    }[form]


def _corners(peer: str, found: object) -> np.ndarray:
    """(M, 4) the xyxy boxes of what a peer read."""
    if peer == "globox":
        return np.array([box.ltrb for box in found.all_boxes])
    if peer == "supervision":
        return np.vstack([detections.xyxy for detections in found.annotations.values()])
    boxes = np.array([each["bbox"] for each in found.dataset["annotations"]])
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _against_fastest(form: str, path: Path) -> Comparison:
    peers = _peers(form, path)
    name = min(peers, key=lambda name: seconds(peers[name], 1))
    expected = np.sort(_corners(name, peers[name]()), 0)
    # Some peers take VOC's pixels to count from 1.
    np.testing.assert_allclose(np.sort(read_dataset(path).boxes, 0), expected, atol=1.01)
    job = f"`read_dataset()`, {form}, {SIZE[0]:,} images"
    return Comparison(job, seconds(partial(read_dataset, path), 3), name, seconds(peers[name], 3))


def _growth() -> Iterator[Comparison]:
    """Each format beside ten times its own time on a tenth of the boxes."""
    varied = {"classes": 1_000, "distinct_sizes": True}
    for name, write, (images, boxes) in (
        ("COCO", partial(inputs.coco_file, polygons=False, **varied), (200_000, 2_000_000)),
        ("CSV", partial(inputs.csv_file, **varied), (200_000, 2_000_000)),
        ("VOC", inputs.voc_folder, SIZE),
        ("YOLO", inputs.yolo_folder, SIZE),
        ("KITTI", inputs.kitti_folder, SIZE),
        ("VisDrone", inputs.visdrone_folder, SIZE),
        ("DOTA", inputs.dota_folder, SIZE),
        ("CVAT", inputs.cvat_file, SIZE),
        ("LabelMe", inputs.labelme_folder, SIZE),
        ("Label Studio", inputs.label_studio_file, SIZE),
        ("Keras YOLO", inputs.keras_yolo_file, SIZE),
        ("Create ML", inputs.createml_file, SIZE),
    ):
        small, large = (
            seconds(lambda path=path: stats(read_dataset(path)), repeats=2)
            for path in (write(images // 10, boxes // 10), write(images, boxes))
        )
        job = f"`stats(read_dataset())`, {name}, {boxes:,} boxes"
        yield Comparison(job, large, "a tenth of it, times ten", 10 * small)
