"""`decode` beside torchvision's own models, whose post-processing is given the same outputs.

It runs where torchvision is installed, as it is for the benchmarks.
"""

from functools import cache

import numpy as np
import pytest

import anchorcli
from tests.models.decoding.exports import export, said, scene

torch = pytest.importorskip("torch")
detection = pytest.importorskip("torchvision.models.detection")
pytestmark = pytest.mark.frameworks

BUILDERS = {
    "torchvision-retinanet": detection.retinanet_resnet50_fpn,
    "torchvision-fasterrcnn": detection.fasterrcnn_resnet50_fpn,
    "torchvision-ssd300": detection.ssd300_vgg16,
    "torchvision-ssdlite320": detection.ssdlite320_mobilenet_v3_large,
}


@cache
def model(preset):
    with torch.device("meta"):  # Only its settings and its anchor generator are used.
        return BUILDERS[preset](weights=None, weights_backbone=None).eval()


def their_anchors(generator, lattice):
    from torchvision.models.detection.image_list import ImageList

    if hasattr(generator, "cell_anchors"):
        generator = type(generator)(generator.sizes, generator.aspect_ratios)
    else:
        settings = {"scales": generator.scales, "steps": generator.steps}
        generator = type(generator)(generator.aspect_ratios, **settings)
    maps = [torch.zeros(1, 1, level.rows, level.columns) for level in lattice.levels]
    return generator(ImageList(torch.zeros(1, 3, *lattice.shape), [lattice.shape]), maps)[0]


def theirs(preset, lattice, deltas, logits, resized):
    """torchvision's boxes, scores and classes, in input pixels."""
    built, counts = model(preset), [level.count for level in lattice.levels]
    deltas, logits = torch.from_numpy(deltas), torch.from_numpy(logits)
    if preset == "torchvision-fasterrcnn":
        anchors = their_anchors(built.rpn.anchor_generator, lattice)
        boxes = built.rpn.box_coder.decode(deltas, [anchors]).view(1, -1, 4)
        (boxes,), (scores,) = built.rpn.filter_proposals(boxes, logits, [resized], counts)
        return boxes.numpy(), scores.numpy(), np.zeros(len(boxes))
    anchors = their_anchors(built.anchor_generator, lattice)
    head = {"bbox_regression": deltas[None], "cls_logits": logits[None]}
    if preset == "torchvision-retinanet":
        head = {key: value.split(counts, 1) for key, value in head.items()}
        anchors = anchors.split(counts)
    (found,) = built.postprocess_detections(head, [anchors], [resized])
    return [found[key].numpy() for key in ("boxes", "scores", "labels")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("preset", "objects", "size", "classes", "capped"),
    [
        ("torchvision-retinanet", 6, 120, 5, False),
        ("torchvision-retinanet", 150, 38, 1, True),
        ("torchvision-retinanet", 150, 70, 20, True),
        ("torchvision-fasterrcnn", 6, 120, 1, False),
        ("torchvision-fasterrcnn", 300, 36, 1, True),
        ("torchvision-ssd300", 4, 90, 20, False),
        ("torchvision-ssd300", 81, 26, 1, True),
        ("torchvision-ssd300", 81, 26, 2, True),
        ("torchvision-ssdlite320", 4, 90, 20, False),
        ("torchvision-ssdlite320", 25, 60, 1, True),
    ],
)
def test_the_detections_are_torchvisions(preset, objects, size, classes, capped, seed):
    detector = anchorcli.load(preset)
    image = [(480, 640), (1080, 1920), (640, 427)][seed]
    at = detector.place(*image)
    anchors = detector.anchors(at.shape)
    deltas, logits = scene(anchors, objects, size, classes, seed)
    if "ssd" in preset:
        logits = np.hstack([np.zeros_like(logits[:, :1]), logits])
    resized = int(at.resized_height), int(at.resized_width)
    boxes, scores, labels = theirs(preset, anchors.lattice, deltas, logits, resized)

    form = "AC,H,W" if preset == "torchvision-fasterrcnn" else "N,C"
    outputs = (export(rows, anchors.lattice, form) for rows in (deltas, logits))
    found = anchorcli.decode(detector, *outputs, image_shape=image)

    assert len(found) == len(boxes) > 0
    # Scores that differ by less than float32 can tell may come in either order.
    distance = np.abs(at.to_input(found.boxes)[:, None] - boxes).max(2)
    same = (distance + (found.classes[:, None] != labels)).argmin(1)
    assert sorted(same) == list(range(len(boxes)))
    np.testing.assert_allclose(at.to_input(found.boxes), boxes[same], atol=2e-3)
    np.testing.assert_allclose(found.scores, scores[same], rtol=1e-5)
    assert found.classes.tolist() == labels[same].tolist()
    assert said(found, "before NMS") or not capped
