import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.datasets.files import stem
from anchorcli.datasets.reading import read_dataset
from anchorcli.datasets.statistics import stats

REFUSED = {
    "panoptic": "panoptic",
    "results-list": "scored detections",
    "pixel-values": "pixels in place of fractions",
}
# The README leaves out three polygons of the first, and counts both annotators of the second.
RECOUNTED = {
    "formats/cvat/project-mixed-shapes.xml": "6",
    "formats/label-studio/rectangles.json": "4",
}


def listed(shared):
    """Each item of the data's README, with its images, boxes, crowds and degenerate boxes."""
    for line in (shared / "data/README.md").read_text().splitlines():
        cells = [cell.strip(" `") for cell in line.split("|")]
        if line.startswith("## "):
            section = line[3:]
        elif line.startswith("| `") and len(cells) > 10:
            yield section + cells[1], cells[5:9]


def test_every_item_gives_its_counts_or_its_cause(shared):
    items = dict(listed(shared))
    assert len(items) > 50
    for item, counts in items.items():
        cause = next((v for k, v in REFUSED.items() if k in item), None)
        if cause:
            with pytest.raises(InputError, match=cause):
                read_dataset(shared / "data" / item)
            continue
        counts[1] = RECOUNTED.get(item, counts[1])
        found = stats(read_dataset(shared / "data" / item))
        figures = found.images, found.boxes, found.skipped["crowd"], found.skipped["degenerate"]
        assert [f"{figure:,}" for figure in figures] == counts, item


@pytest.mark.parametrize(
    "copy",
    ["coco-cvat.json", "coco-converted.json", "darknet", "openimages.csv", "cvat.xml", "labelme"],
)
def test_the_copies_of_voc100_agree_box_by_box(shared, copy):
    voc, other = (read_dataset(shared / "data/formats/voc100" / name) for name in ("voc", copy))
    position = {stem(name): i for i, name in enumerate(other.names)}
    assert len(other.boxes) == 273
    for image, name in enumerate(voc.names):
        scale = voc.shapes[image, [1, 0, 1, 0]] if other.normalized else 1
        assert objects(other, position[stem(name)], scale) == objects(voc, image)


def objects(dataset, image, scale=1):
    """An image's classes and boxes, to 0.01 px, in an order that does not depend on the file's."""
    rows = dataset.image == image
    classes = (dataset.classes[i] for i in dataset.label[rows])
    return sorted(zip(classes, np.round(dataset.boxes[rows] * scale, 2).tolist(), strict=True))


@pytest.mark.parametrize(
    ("item", "split", "images"),
    [
        ("bccd", "train", 205),
        ("bccd", "trainval", 292),
        ("coco-yolo-24", "val", 8),
        ("ships-yolo", "val", 133),
    ],
)
def test_splits(shared, item, split, images):
    assert len(read_dataset(shared / "data/datasets" / item, split=split).names) == images


def test_sizes_come_from_pictures_where_the_files_have_none(shared):
    assert read_dataset(shared / "data/formats/voc/size-zero").shapes.tolist() == [[400, 300]] * 3
    ships = stats(read_dataset(shared / "data/datasets/ships-yolo"))
    assert (ships.unsized_images, ships.over_edge) == (34, 7)


@pytest.mark.parametrize(
    ("item", "counts"),
    [("visdrone", (10, 605, 9)), ("dota", (4, 146, 0)), ("nwpu.json", (650, 3921, 0))],
)
def test_the_aerial_datasets_give_their_counts(shared, item, counts):
    found = stats(read_dataset(shared / "data/aerial" / item))
    assert (found.images, found.boxes, found.skipped["ignored"]) == counts
