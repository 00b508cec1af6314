"""The accuracy benchmark's detector: a small torchvision RetinaNet on a frozen ResNet-18."""

import contextlib
import io
import math
from functools import partial

import numpy as np
import timm
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import RetinaNet, RetinaNetHead
from torchvision.ops import FeaturePyramidNetwork, box_iou, sigmoid_focal_loss
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from benchmarks.accuracy.samples import Samples

CHANNELS = 32
STEPS = 2400
WARM_UP = 30
BATCH = 4


@torch.no_grad()
def frozen_features(samples: Samples) -> list[torch.Tensor]:
    """C3 to C5, each (2 I, H, W, C): those of the images, then those of their mirror images."""
    backbone = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3, 4)
    ).eval()
    mean, std = (torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = torch.from_numpy(samples.pixels)
    batches = []
    for batch in torch.cat([pixels, pixels.flip(2)]).split(4):
        batches.append(backbone(((batch / 255 - mean) / std).permute(0, 3, 1, 2)))
    levels = (torch.cat(level).permute(0, 2, 3, 1) for level in zip(*batches, strict=True))
    return [(level / level[::16].std()).contiguous() for level in levels]


class Pyramid(FeaturePyramidNetwork):
    """P3 to P7, from the frozen features of the images whose indices it is given."""

    out_channels = CHANNELS

    def __init__(self, features: list[torch.Tensor]) -> None:
        widths = [level.shape[-1] for level in features]
        super().__init__(widths, CHANNELS, LastLevelP6P7(CHANNELS, CHANNELS))
        self.features = features

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        maps = {str(k): level[images].permute(0, 3, 1, 2) for k, level in enumerate(self.features)}
        return list(super().forward(maps).values())


def average_precision(
    samples: Samples,
    features: list[torch.Tensor],
    generator: AnchorGenerator,
    split: int,
    seed: int,
) -> dict[str, float]:
    """COCO's AP in points, overall and by size, after training with `generator`'s anchors."""
    torch.manual_seed(seed)
    per_cell = generator.num_anchors_per_location()[0]
    head = RetinaNetHead(CHANNELS, per_cell, samples.classes, partial(nn.GroupNorm, 8))
    for tower in (head.classification_head, head.regression_head):
        tower.conv = tower.conv[:2]
    model = RetinaNet(Pyramid(features), samples.classes, anchor_generator=generator, head=head)
    model.to(memory_format=torch.channels_last)
    with torch.no_grad():
        maps = model.backbone(torch.tensor([0]))
    anchors = generator(ImageList(torch.zeros(1, 3, *samples.shape), [samples.shape]), maps)[0]
    training, test = samples.split(split)
    _train(model, samples, anchors, training, seed)
    counts = [level.shape[2] * level.shape[3] * per_cell for level in maps]
    return _coco_scores(samples, test, _detections(model, samples, anchors, counts, test))


def _targets(model: RetinaNet, samples: Samples, anchors: torch.Tensor, image: int) -> tuple:
    """An image's ignored anchors, and its positive ones with their classes and box targets."""
    mirrored, image = divmod(image, len(samples.boxes))
    boxes = torch.tensor(samples.boxes[image], dtype=torch.float32)
    if mirrored:
        boxes[:, [2, 0]] = samples.shape[1] - boxes[:, [0, 2]]
    matched = model.proposal_matcher(box_iou(boxes, anchors))
    ignored = torch.where(matched == model.proposal_matcher.BETWEEN_THRESHOLDS)[0]
    positive = torch.where(matched >= 0)[0]
    owner = matched[positive]
    deltas = model.box_coder.encode_single(boxes[owner], anchors[positive])
    return ignored, positive, torch.tensor(samples.labels[image])[owner], deltas


def _loss(outputs: dict[str, torch.Tensor], targets: list[tuple]) -> torch.Tensor:
    """`RetinaNetHead.compute_loss`, on the whole batch at once, which is much faster."""
    logits = outputs["cls_logits"]
    wanted, weight = torch.zeros_like(logits), torch.empty(*logits.shape[:2], 1)
    for k, (ignored, positive, labels, _) in enumerate(targets):
        wanted[k, positive, labels] = 1
        weight[k] = 1 / max(len(positive), 1)
        weight[k, ignored] = 0
    rows = torch.cat([torch.full_like(target[1], k) for k, target in enumerate(targets)])
    columns, deltas = (torch.cat([target[field] for target in targets]) for field in (1, 3))
    errors = (outputs["bbox_regression"][rows, columns] - deltas).abs()
    focal = sigmoid_focal_loss(logits, wanted) * weight
    return (focal.sum() + (errors * weight[rows, columns]).sum()) / len(targets)


def _train(
    model: RetinaNet, samples: Samples, anchors: torch.Tensor, images: np.ndarray, seed: int
) -> None:
    images = np.hstack([images, images + len(samples.boxes)])
    targets = {i: _targets(model, samples, anchors, i) for i in images.tolist()}
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda k: min((k + 1) / WARM_UP, 1) * (1 + math.cos(math.pi * k / STEPS)) / 2
    )
    random = np.random.default_rng(seed)
    epochs = [random.permutation(images) for _ in range(STEPS * BATCH // len(images) + 1)]
    for batch in torch.tensor(np.hstack(epochs)).split(BATCH)[:STEPS]:
        outputs = model.head(model.backbone(batch))
        optimizer.zero_grad()
        _loss(outputs, [targets[i] for i in batch.tolist()]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5, foreach=True)
        optimizer.step()
        schedule.step()


@torch.no_grad()
def _detections(
    model: RetinaNet, samples: Samples, anchors: torch.Tensor, counts: list[int], images: np.ndarray
) -> np.ndarray:
    """(D, 7) rows of image, x, y, width, height, score and class, as pycocotools loads them."""
    rows = []
    for image in images.tolist():
        outputs = model.head(model.backbone(torch.tensor([image])))
        by_level = {key: list(value.split(counts, 1)) for key, value in outputs.items()}
        found = model.postprocess_detections(by_level, [anchors.split(counts)], [samples.shape])[0]
        boxes = found["boxes"].numpy()
        columns = (boxes[:, :2], boxes[:, 2:] - boxes[:, :2], found["scores"], found["labels"])
        rows.append(np.column_stack([np.full(len(boxes), image), *columns]))
    return np.vstack(rows)


def _coco_scores(samples: Samples, images: np.ndarray, detections: np.ndarray) -> dict[str, float]:
    objects = [
        {"image_id": image, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": 0}
        for image in images.tolist()
        for (x1, y1, x2, y2), label in zip(
            samples.boxes[image].tolist(), samples.labels[image].tolist(), strict=True
        )
    ]
    for number, each in enumerate(objects, 1):
        each.update(id=number, area=each["bbox"][2] * each["bbox"][3])
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": image} for image in images.tolist()],
            "categories": [{"id": k} for k in range(samples.classes)],
            "annotations": objects,
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    places = {"ap": 0, "small": 3, "medium": 4, "large": 5}
    return {name: 100 * float(evaluation.stats[k]) for name, k in places.items()}
