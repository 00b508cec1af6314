"""Decoding and suppression beside torchvision's post-processing, which must keep the same boxes.

On a small head, a fixed cost for checking the tensors and for NumPy's calls on each level is most
of our time.
"""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from anchorcli.base.boxes import aligned_iou
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode
from benchmarks.harness import (
    ANCHORCLI,
    SCRATCH,
    Comparison,
    process,
    script,
    seconds,
    torch_seconds,
)

# The mean and deviation of the background's logits. About 0, 0.003%, 15% and all reach 0.05.
SCORES = {"sparse": (-9, 1), "typical": (-7, 1), "dense": (-4, 1), "untrained": (0, 1)}

_SCRIPT = """
import sys, numpy, torch
from types import SimpleNamespace
from torchvision.models.detection import RetinaNet, _utils
counts = [151200, 37800, 9450, 2457, 693]
deltas, logits, anchors = (torch.from_numpy(numpy.load(path)) for path in sys.argv[1:])
model = SimpleNamespace(score_thresh=0.05, topk_candidates=1000, nms_thresh=0.5,
    detections_per_img=300, box_coder=_utils.BoxCoder((1, 1, 1, 1)))
deltas, logits = deltas[None].split(counts, 1), logits[None].split(counts, 1)
head = {"bbox_regression": deltas, "cls_logits": logits}
[found] = RetinaNet.postprocess_detections(model, head, [anchors.split(counts)], [(800, 1344)])
print(*found["scores"].tolist())
"""


def page() -> Iterator[Comparison]:
    yield _retinanet("typical", (800, 1344), 80)
    yield _ssd()


def run() -> Iterator[Comparison]:
    for scores in ("sparse", "dense", "untrained"):
        yield _retinanet(scores, (800, 1344), 80)
    yield _retinanet("typical", (800, 1344), 80, minimum=0)
    yield _retinanet("typical", (800, 1344), 80, by_level=True)
    yield _retinanet("typical", (320, 416), 20)
    yield _retinanet("typical", (2528, 4256), 80)
    yield _rpn()
    yield _process()


def _compare(job, ours, theirs):
    """Both calls return detections, best first."""
    found, expected = ours(), theirs()
    np.testing.assert_allclose(found.scores, expected["scores"], rtol=1e-4)
    # Scores that float32 cannot tell apart may come in either order.
    np.testing.assert_allclose(np.sort(found.boxes, 0), np.sort(expected["boxes"], 0), atol=0.01)
    return Comparison(
        f"`decode()`, {job}", seconds(ours, 9), "torchvision", torch_seconds(theirs, 5)
    )


def _outputs(anchors, classes, scores):
    """Seeded deltas and logits, with 20 objects that the anchors around them respond to."""
    rng = np.random.default_rng(0)
    mean, deviation = SCORES[scores]
    deltas = rng.standard_normal((len(anchors), 4), np.float32) / 5
    logits = rng.standard_normal((len(anchors), classes), np.float32) * deviation + mean
    for _ in range(20):
        center, half = rng.uniform(0.1, 0.9, 2) * anchors.shape[::-1], rng.uniform(15, 150, 2)
        iou = aligned_iou(anchors.boxes, np.hstack([center - half, center + half]).astype("f"))
        logits[:, rng.integers(classes)] += 14 * iou * (iou > 0.3)
    return deltas, logits


def _model(weights, **settings):
    """What torchvision's post-processing methods read from their model."""
    from torchvision.models.detection._utils import BoxCoder

    return SimpleNamespace(box_coder=BoxCoder(weights), **settings)


def _retinanet(scores, shape, classes, *, minimum=0.05, by_level=False):
    import torch
    from torchvision.models.detection import RetinaNet

    detector = load("torchvision-retinanet")
    anchors = detector.anchors(shape)
    levels = anchors.lattice.levels
    counts = [level.count for level in levels]
    raw = _outputs(anchors, classes, scores)
    model = _model(
        (1, 1, 1, 1),
        score_thresh=minimum,
        topk_candidates=1000,
        nms_thresh=0.5,
        detections_per_img=300,
    )
    deltas, logits = (torch.from_numpy(tensor)[None].split(counts, 1) for tensor in raw)
    head = {"bbox_regression": deltas, "cls_logits": logits}
    theirs = [torch.tensor(anchors.boxes).split(counts)]
    if by_level:
        raw = [
            tensor[v.start : v.stop].reshape(v.rows, v.columns, -1).transpose(2, 0, 1).copy()
            for tensor in raw
            for v in levels
        ]
    details = [f"{scores} scores"] if scores != "typical" else []
    details += ["no minimum"] if not minimum else ["channels first"] if by_level else []
    return _compare(
        ", ".join([f"RetinaNet, {len(anchors):,} anchors x {classes} classes", *details]),
        lambda: decode(detector, raw, shape=shape, min_score=minimum),
        lambda: RetinaNet.postprocess_detections(model, head, theirs, [shape])[0],
    )


def _ssd():
    import torch
    from torchvision.models.detection.ssd import SSD

    detector = load("torchvision-ssd300")
    anchors = detector.anchors()
    deltas, logits = _outputs(anchors, 91, "typical")
    logits[:, 0] = 0
    model = _model(
        (10, 10, 5, 5),
        score_thresh=0.01,
        topk_candidates=400,
        nms_thresh=0.45,
        detections_per_img=200,
    )
    head = {
        "bbox_regression": torch.from_numpy(deltas)[None],
        "cls_logits": torch.from_numpy(logits)[None],
    }
    theirs = [torch.tensor(anchors.boxes)]
    return _compare(
        f"SSD300, {len(anchors):,} anchors x 91 classes",
        lambda: decode(detector, deltas, logits),
        lambda: SSD.postprocess_detections(model, head, theirs, [(300, 300)])[0],
    )


def _rpn():
    import torch
    from torchvision.models.detection.rpn import RegionProposalNetwork

    detector = load("torchvision-fasterrcnn")
    anchors = detector.anchors()
    deltas, logits = _outputs(anchors, 1, "dense")
    top = {"testing": 1000}
    rpn = RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, top, top, 0.7).eval()
    counts = [level.count for level in anchors.lattice.levels]
    corners = [torch.tensor(anchors.boxes)]

    def theirs():
        boxes = rpn.box_coder.decode(torch.from_numpy(deltas), corners).view(1, -1, 4)
        [kept], [scores] = rpn.filter_proposals(
            boxes, torch.from_numpy(logits), [(800, 1344)], counts
        )
        return {"boxes": kept, "scores": scores}

    return _compare(
        f"an RPN, {len(anchors):,} anchors",
        lambda: decode(detector, deltas, logits, shape=anchors.shape),
        theirs,
    )


def _process():
    anchors = load("torchvision-retinanet").anchors()
    paths = [SCRATCH / f"decode-{name}.npy" for name in ("deltas", "logits", "anchors")]
    for path, array in zip(paths, (*_outputs(anchors, 80, "typical"), anchors.boxes), strict=True):
        np.save(path, array)
    ours = process(
        ANCHORCLI, "decode", *paths[:2], "-p", "torchvision-retinanet", "--shape", "800x1344"
    )
    theirs = script(_SCRIPT, *paths)
    scores = np.loadtxt(ours.output.splitlines(), skiprows=1, usecols=2)
    np.testing.assert_allclose(scores, np.array(theirs.output.split(), float), atol=1e-5)
    job = "`decode`, RetinaNet, 201,600 anchors x 80 classes"
    return Comparison(job, ours.seconds, "a torchvision script", theirs.seconds)
