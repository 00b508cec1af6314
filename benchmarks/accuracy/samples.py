"""The accuracy benchmark's datasets: small images of one shape, with their boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import anchorcli

MOST_IMAGES = 900
STRIP = (128, 384)
RECEIPTS = "ICDAR-2019-SROIE"

# Where the annotations are in the repositories that the docs name, and whether to merge classes.
REPOSITORIES = {
    "BCCD_Dataset": ("BCCD", False),
    "raccoon_dataset": (".", False),
    "yolov3_mask_9_4": ("VOCdevkit/VOC2007", True),
}


@dataclass(frozen=True)
class Samples:
    """I images of one shape, each with its (n, 4) xyxy boxes and (n,) class indices."""

    pixels: np.ndarray
    boxes: list[np.ndarray]
    labels: list[np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[1:3]

    @property
    def classes(self) -> int:
        return int(np.hstack(self.labels).max()) + 1

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the training images, and of the random third that is kept for testing."""
        order = np.random.default_rng(seed).permutation(len(self.pixels))
        return np.sort(order[len(order) // 3 :]), np.sort(order[: len(order) // 3])

    def dataset(self, images: np.ndarray) -> anchorcli.Dataset:
        """Some of the images' annotations, as `fit` takes them."""
        return anchorcli.Dataset(
            format="coco",
            names=[str(i) for i in images],
            shapes=np.tile(self.shape, (len(images), 1)),
            boxes=np.vstack([self.boxes[i] for i in images]),
            image=np.repeat(np.arange(len(images)), [len(self.boxes[i]) for i in images]),
            label=np.hstack([self.labels[i] for i in images]),
            classes=[str(k) for k in range(self.classes)],
        )


def read_samples(folder: Path, long_side: int, one_class: bool) -> Samples:
    """The dataset in `folder`: the receipts' repository, or anything that anchorcli reads."""
    if folder.name == RECEIPTS:
        return _receipt_strips(folder)
    inner, merged = REPOSITORIES.get(folder.name, (".", False))
    return _letterboxed(folder / inner, long_side, one_class or merged)


def _letterboxed(folder: Path, long_side: int, one_class: bool) -> Samples:
    dataset = anchorcli.read_dataset(folder)
    endings = (".jpg", ".jpeg", ".png")
    files = {p.stem: p for p in folder.rglob("*") if p.suffix.lower() in endings}
    usable = [i for i in np.unique(dataset.image) if Path(dataset.names[i]).stem in files]
    usable.sort(key=dataset.names.__getitem__)
    chosen = np.random.default_rng(0).permutation(usable)[:MOST_IMAGES]
    scales = long_side / dataset.shapes[chosen].max(1)
    shapes = np.rint(dataset.shapes[chosen] * scales[:, None]).astype(int)
    canvas = -(-shapes.max(0) // 32) * 32
    pixels = np.full((len(chosen), *canvas, 3), 114, np.uint8)
    boxes, labels = [], []
    for row, (i, scale, (height, width)) in enumerate(zip(chosen, scales, shapes, strict=True)):
        top, left = (canvas - (height, width)) // 2
        image = ImageOps.exif_transpose(Image.open(files[Path(dataset.names[i]).stem]))
        resized = image.convert("RGB").resize((width, height), Image.BILINEAR)
        pixels[row, top : top + height, left : left + width] = resized
        own = dataset.image == i
        boxes.append(dataset.boxes[own] * scale + (left, top, left, top))
        labels.append(np.zeros(own.sum(), int) if one_class else dataset.label[own])
    return Samples(pixels, boxes, labels)


def _receipt_strips(folder: Path) -> Samples:
    """One strip of each receipt, around a random line, with the lines that it holds half of."""
    random = np.random.default_rng(0)
    height, width = STRIP
    pixels, boxes = [], []
    for path in sorted((folder / "data" / "img").glob("*.jpg")):
        lines = (folder / "data" / "box" / f"{path.stem}.csv").read_text().splitlines()
        corners = np.array([line.split(",")[:8] for line in lines if line], float).reshape(-1, 4, 2)
        whole = np.hstack([corners.min(1), corners.max(1)])
        # Some receipts were scanned on a much wider page, so the margins are cut off.
        left, right = whole[:, 0].min(), whole[:, 2].max()
        image = Image.open(path).convert("RGB").crop((left, 0, right, whole[:, 3].max()))
        scale = width / image.width
        image = image.resize((width, round(image.height * scale)), Image.BILINEAR)
        whole = (whole - (left, 0, left, 0)) * scale
        top = int(np.clip(random.choice(whole[:, 1]) - height / 2, 0, image.height - height))
        cut = (whole - (0, top, 0, top)).clip(0, (width, height, width, height))
        kept = _areas(cut) > _areas(whole) / 2
        pixels.append(np.asarray(image.crop((0, top, width, top + height))))
        boxes.append(cut[kept])
    return Samples(np.stack(pixels), boxes, [np.zeros(len(each), int) for each in boxes])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)
