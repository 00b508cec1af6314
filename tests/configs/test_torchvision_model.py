"""`load(model)`: on a small stand-in always, and on torchvision itself where it is installed."""

from types import SimpleNamespace

import numpy as np
import pytest

import anchorcli


class Tensor(np.ndarray):
    def new_zeros(self, *shape):
        return np.zeros(shape).view(Tensor)

    def float(self):
        return self

    cpu = numpy = float


class Backbone:
    def parameters(self):
        yield np.zeros(1).view(Tensor)

    def __call__(self, images):
        height, width = images.shape[2:]
        return {s: images.new_zeros(0, 1, -(-height // s), -(-width // s)) for s in (32, 64)}


class Generator:
    """One square per cell, centered on the cell's corner and then moved by `shift`."""

    sizes, aspect_ratios, shift = ((40,), (100,)), ((1,), (1,)), 0
    cell_anchors = (np.array([[-20, -20, 20, 20]]), np.array([[-50, -50, 50, 50]]))

    def __call__(self, images, maps):
        height, width = images.tensors.shape[2:]
        levels = []
        for each, corners in zip(maps, self.cell_anchors, strict=True):
            rows, columns = each.shape[2:]
            y, x = np.mgrid[:rows, :columns].reshape(2, -1)
            x, y = x * (width // columns), y * (height // rows)
            levels.append(np.stack([x, y, x, y], 1) + corners + self.shift)
        return [np.vstack(levels).view(Tensor)]


class RetinaNet:
    training, score_thresh, nms_thresh = True, np.float32(0.25), 0.4
    detections_per_img, topk_candidates = 50, 700

    def __init__(self):
        self.backbone, self.anchor_generator = Backbone(), Generator()
        self.transform = SimpleNamespace(
            min_size=(256, 320), max_size=500, size_divisible=32, fixed_size=None, image_mean=[0]
        )
        self.proposal_matcher = SimpleNamespace(
            high_threshold=0.6, low_threshold=0.2, allow_low_quality_matches=False
        )
        self.box_coder = SimpleNamespace(weights=(2, 2, 1, 1), bbox_xform_clip=np.log(10))

    def modules(self):
        return [self]

    def eval(self):
        self.training = False


def test_a_model_gives_its_own_anchors_resize_and_thresholds():
    model = RetinaNet()
    detector = anchorcli.load(model, {"nms.iou": 0.45})
    assert detector.anchors((32, 64)).boxes.tolist() == [
        [-20, -20, 20, 20],
        [12, -20, 52, 20],
        [-50, -50, 50, 50],
    ]
    assert (detector.input.shape, detector.place(100, 150).shape) == ((320, 512), (320, 480))
    rule, nms = detector.matching, detector.nms
    assert (rule.positive, rule.negative, rule.low_quality) == (0.6, 0.2, "none")
    assert (nms.iou, nms.max_detections, nms.max_candidates) == (0.45, 50, 700)
    assert (detector.decoding.weights, detector.decoding.max_growth) == ((2, 2, 1, 1), 10)
    assert (detector.scores.min, detector.training.sizes) == (0.25, (256, 320))
    assert model.training


def test_sizes_set_after_the_generator_was_built_have_no_effect():
    model = RetinaNet()
    model.anchor_generator.sizes = ((10,), (20,))
    assert [level.wh for level in anchorcli.load(model).lattice().levels] == [
        ((40, 40),),
        ((100, 100),),
    ]


def test_what_cannot_be_reproduced_is_refused():
    model = RetinaNet()
    model.anchor_generator.shift = 4
    with pytest.raises(anchorcli.InputError, match="differ from torchvision's own"):
        anchorcli.load(model)
    del model.transform
    with pytest.raises(anchorcli.InputError, match="holds no torchvision detector"):
        anchorcli.load(model)
    with pytest.raises(anchorcli.InputError, match="`source` cannot be this dict"):
        anchorcli.load({})


@pytest.mark.parametrize(
    ("builder", "preset"),
    [
        ("retinanet_resnet50_fpn", "torchvision-retinanet"),
        ("fasterrcnn_resnet50_fpn", "torchvision-fasterrcnn"),
        ("ssd300_vgg16", "torchvision-ssd300"),
        ("ssdlite320_mobilenet_v3_large", "torchvision-ssdlite320"),
    ],
)
@pytest.mark.frameworks
def test_a_stock_model_gives_its_preset(builder, preset):
    models = pytest.importorskip("torchvision.models")
    ours = anchorcli.load(models.get_model(builder, weights=None, weights_backbone=None))
    stock = anchorcli.load(preset)
    np.testing.assert_allclose(ours.anchors().boxes, stock.anchors().boxes, atol=1e-3)
    for table in ("input", "resize", "matching", "decoding", "scores", "nms"):
        assert getattr(ours, table) == getattr(stock, table)


def test_anchors_may_differ_by_a_hundredth_of_a_pixel():
    model = RetinaNet()
    model.anchor_generator.shift = 0.009
    assert anchorcli.load(model).grid.strides == (32, 64)
    model.anchor_generator.shift = 0.012
    with pytest.raises(anchorcli.InputError, match="differ from torchvision's own"):
        anchorcli.load(model)
