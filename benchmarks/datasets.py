"""Reading datasets, against hotcoco, globox and supervision, and at ten times the size."""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from anchorcli.datasets.reading import read_dataset
from anchorcli.datasets.statistics import stats
from benchmarks import inputs
from benchmarks.harness import ANCHORCLI, Comparison, process, seconds

_HOTCOCO = "import sys; from hotcoco import COCO; COCO(sys.argv[1])"


def run() -> Iterator[Comparison]:
    yield from _coco()
    yield from _folders()
    yield from _growth()


def _coco() -> Iterator[Comparison]:
    for (images, boxes), aim in (((5_000, 37_000), None), (inputs.TRAIN2017, 2)):
        path, job = inputs.coco_file(images, boxes), f"`stats`, COCO, {boxes:,} boxes"
        ours = process(ANCHORCLI, "stats", path, repeats=3)
        peer = process(sys.executable, "-c", _HOTCOCO, path, repeats=3)
        name = "hotcoco, loading only"
        yield Comparison(job, ours.seconds, name, peer.seconds, aim)
        yield Comparison(job, ours.mebibytes, name, peer.mebibytes, aim, "MiB")


def _folders() -> Iterator[Comparison]:
    with warnings.catch_warnings(action="ignore"):
        from globox import AnnotationSet
        from supervision import DetectionDataset

    yolo = inputs.yolo_folder(100_000, 730_000)
    labels, pictures = yolo / "labels" / "train", yolo / "images" / "train"
    yield _against_faster(
        "`read_dataset`, 100,000 YOLO files and their pictures' sizes",
        yolo,
        globox=lambda: AnnotationSet.from_yolo_v5(labels, image_folder=pictures),
        supervision=lambda: DetectionDataset.from_yolo(
            str(pictures), str(labels), str(yolo / "data.yaml")
        ),
    )
    voc = inputs.voc_folder(20_000, 146_000)
    yield _against_faster(
        "`read_dataset`, 20,000 VOC files",
        voc,
        globox=lambda: AnnotationSet.from_pascal_voc(voc / "Annotations"),
        supervision=lambda: DetectionDataset.from_pascal_voc(
            str(voc / "JPEGImages"), str(voc / "Annotations")
        ),
    )
    cvat, labelme = inputs.cvat_file(20_000, 146_000), inputs.labelme_folder(20_000, 146_000)
    job = "`read_dataset`, CVAT, 146,000 boxes"
    yield _against_faster(job, cvat, globox=lambda: AnnotationSet.from_cvat(cvat))
    job = "`read_dataset`, 20,000 LabelMe files"
    yield _against_faster(job, labelme, globox=lambda: AnnotationSet.from_labelme(labelme))


def _against_faster(job: str, path: Path, **peers: Callable[[], object]) -> Comparison:
    ours = seconds(partial(read_dataset, path), repeats=2)
    best, name = min((seconds(call, repeats=1), name) for name, call in peers.items())
    if len(peers) > 1:
        name += f", the faster of {' and '.join(peers)}"
    return Comparison(job, ours, name, best, 2)


def _growth() -> Iterator[Comparison]:
    """Each format beside ten times its own time on a tenth of the boxes."""
    varied = {"classes": 1_000, "distinct_sizes": True}
    for name, write, images, boxes in (
        ("COCO", partial(inputs.coco_file, polygons=False, **varied), 200_000, 2_000_000),
        ("CSV", partial(inputs.csv_file, **varied), 200_000, 2_000_000),
        ("VOC", inputs.voc_folder, 20_000, 146_000),
        ("YOLO", inputs.yolo_folder, 100_000, 730_000),
        ("KITTI", inputs.kitti_folder, 20_000, 146_000),
    ):
        small, large = (
            seconds(lambda path=path: stats(read_dataset(path)), repeats=2)
            for path in (write(images // 10, boxes // 10), write(images, boxes))
        )
        job = f"`stats(read_dataset())`, {name}, {boxes:,} boxes"
        yield Comparison(job, large, "10 x a tenth of the boxes", 10 * small)
