"""SSD's loss and crop, against torchvision's.

For one image, a fixed cost for checking the tensors and for NumPy's calls is most of our time. The
crops are random and follow slightly different rules, so only their number is the same.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from anchorcli.loading import load
from anchorcli.training.crop import crop_dataset, sample_crops
from anchorcli.training.loss import multibox_loss
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    Comparison,
    process,
    script,
    seconds,
    torch_seconds,
)
from benchmarks.inputs import synthetic

LOSS_SCRIPT = """
import sys, numpy as np
from benchmarks.ssd import torchvision_loss
table = np.loadtxt(sys.argv[3], delimiter=",", skiprows=1)
tensors = np.load(sys.argv[1]), np.load(sys.argv[2])
print(torchvision_loss(table[:, 2:], table[:, 1].astype(int), table[:, 0], *tensors)())
"""

SHEET_SCRIPT = """
import sys, numpy as np, torch
from torchvision import io, tv_tensors, utils
from torchvision.transforms import v2
picture = io.decode_image(sys.argv[1])
corners = np.loadtxt(sys.argv[2], delimiter=",", skiprows=1, usecols=range(4, 8))
boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=picture.shape[1:])
crop = v2.Compose([v2.RandomIoUCrop(), v2.Resize((300, 300)), v2.RandomHorizontalFlip()])
tiles = [utils.draw_bounding_boxes(*crop(picture, boxes)) for _ in range(int(sys.argv[3]))]
io.write_png(utils.make_grid(tiles), sys.argv[4], 2)
"""


def random_boxes(rng, count, sides):
    """Boxes in pictures whose `sides` are width, height; their own are log-uniform fractions."""
    size = np.exp(rng.uniform(np.log(0.03), np.log(0.9), (count, 1)))
    size = (size * rng.uniform(0.6, 1.6, (count, 2))).clip(max=1)
    corner = rng.random((count, 2)) * (1 - size)
    return np.hstack([corner * sides, (corner + size) * sides])


def batch(images, classes, per_image, dtype=np.float32):
    """Boxes, labels, images, deltas and logits for SSD300, where the background mostly wins."""
    rng = np.random.default_rng(0)
    count = images * per_image
    logits = 2 * rng.standard_normal((images, 8732, classes), np.float32)
    logits[..., 0] += 8
    deltas = rng.standard_normal((images, 8732, 4), np.float32)
    labels, image = rng.integers(1, classes, count), np.sort(rng.integers(0, images, count))
    return random_boxes(rng, count, 300), labels, image, deltas.astype(dtype), logits.astype(dtype)


def torchvision_loss(boxes, labels, image, deltas, logits):
    """A call that matches and sums the loss as `SSD.forward` does, without the network."""
    from types import SimpleNamespace

    import torch
    from torchvision.models.detection import _utils, ssd
    from torchvision.ops import box_iou

    coder, matcher = _utils.BoxCoder((10, 10, 5, 5)), _utils.SSDMatcher(0.5)
    model = SimpleNamespace(box_coder=coder, neg_to_pos_ratio=3)
    anchors = torch.from_numpy(load("torchvision-ssd300").anchors().boxes.copy())
    targets = [
        {"boxes": torch.tensor(boxes[rows]).float(), "labels": torch.tensor(labels[rows])}
        for rows in (image == index for index in range(len(logits)))
    ]
    empty = torch.full((len(anchors),), -1)

    def call():
        outputs = {"bbox_regression": deltas, "cls_logits": logits}
        outputs = {name: torch.from_numpy(values).float() for name, values in outputs.items()}
        matched = [
            matcher(box_iou(target["boxes"], anchors)) if len(target["boxes"]) else empty
            for target in targets
        ]
        losses = ssd.SSD.compute_loss(model, targets, outputs, [anchors] * len(targets), matched)
        return float(sum(losses.values()))

    return call


def loss_in_python(images, classes, per_image, dtype=np.float32):
    boxes, labels, image, deltas, logits = inputs = batch(images, classes, per_image, dtype)
    anchors, theirs = load("torchvision-ssd300").anchors(), torchvision_loss(*inputs)

    def ours():
        return multibox_loss(anchors, boxes, labels, deltas, logits, image=image).total

    # The two break ties between equal anchors in different precisions.
    assert abs(ours() / theirs() - 1) < 0.02
    job = f"`multibox_loss()`, batch of {images}, {classes} classes, {per_image} boxes each"
    job += "" if dtype is np.float32 else f", {np.dtype(dtype)}"
    repeats = 7 if images > 1 else 100
    return Comparison(job, seconds(ours, repeats), "torchvision", torch_seconds(theirs, repeats))


def loss_as_command(images, classes):
    boxes, labels, image, *tensors = batch(images, classes, 7)
    files = [SCRATCH / f"loss-{name}" for name in ("deltas.npy", "logits.npy", "boxes.csv")]
    for path, tensor in zip(files, tensors, strict=False):
        np.save(path, tensor)
    table, header = np.column_stack([image, labels, boxes]), "image,class,x1,y1,x2,y2"
    np.savetxt(files[2], table, "%g", ",", header=header, comments="")
    ours = process(
        ANCHORCLI, "loss", *files[:2], "--box-file", files[2], "-p", "torchvision-ssd300"
    )
    theirs = script(LOSS_SCRIPT, *files, repeats=2)
    job = f"`loss`: batch {images}, {classes} classes"
    return Comparison(job, ours.seconds, "a torchvision script", theirs.seconds)


def torchvision_windows(data, images):
    """The time that `RandomIoUCrop` takes to pick a window for each of `images`."""
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms.v2 import RandomIoUCrop

    torch.manual_seed(0)
    crop, samples = RandomIoUCrop(), []
    for index in images:
        shape = tuple(data.shapes[index].tolist())
        corners = torch.tensor(data.boxes[data.image == index]).float()
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=shape)
        samples.append([torch.zeros(1, 1, 1).expand(3, *shape), boxes])
    return torch_seconds(lambda: [crop.make_params(sample) for sample in samples], 1)


def windows_of_dataset(images, boxes):
    data = synthetic(images, boxes)
    job = f"crop windows: {images:,} images, {boxes:,} boxes"
    # Its search is slowest for an image without boxes, which training would skip.
    theirs = torchvision_windows(data, np.unique(data.image))
    return Comparison(job, seconds(lambda: crop_dataset(data)), "RandomIoUCrop", theirs)


def windows_of_picture(count):
    data = synthetic(1, 7)
    ours = seconds(lambda: sample_crops(data.boxes, tuple(data.shapes[0]), count))
    theirs = torchvision_windows(data, [0] * count)
    return Comparison(f"crop windows: {count} of one picture", ours, "RandomIoUCrop", theirs)


def sheet_as_command(height, width, count):
    picture, table, sheet = (SCRATCH / name for name in ("crop.jpg", "crop.csv", "crops.png"))
    rng = np.random.default_rng(2)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 20, width // 20, 3), np.uint8))
    coarse.resize((width, height), Image.Resampling.BICUBIC).save(picture)
    rows = [
        f"crop.jpg,{width},{height},object,{','.join(map(str, box))}\n"
        for box in random_boxes(rng, 7, (width, height))
    ]
    table.write_text("".join(["filename,width,height,class,xmin,ymin,xmax,ymax\n", *rows]))
    ours = process(ANCHORCLI, "crop", picture, "--dataset", table, "-n", count, "-o", sheet)
    theirs = script(SHEET_SCRIPT, picture, table, count, sheet, repeats=2)
    job = f"`crop`: a sheet of {count} from {height}x{width}"
    return Comparison(job, ours.seconds, "a torchvision script", theirs.seconds)


def page() -> Iterator[Comparison]:
    yield loss_in_python(32, 81, 7)
    yield loss_in_python(1, 21, 3)


def run() -> Iterator[Comparison]:
    yield loss_in_python(32, 81, 7, np.float16)
    yield loss_in_python(32, 21, 3)
    yield loss_in_python(8, 2, 300)
    yield loss_in_python(4, 1001, 7)
    yield loss_as_command(1, 21)
    yield loss_as_command(32, 81)
    yield windows_of_dataset(2000, 14_000)
    yield windows_of_dataset(500, 35_000)
    yield windows_of_picture(12)
    yield sheet_as_command(480, 640, 12)
    yield sheet_as_command(4000, 6000, 48)
