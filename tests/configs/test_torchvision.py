"""torchvision's paste lines, run on its own builders. Skipped without torchvision."""

import numpy as np
import pytest

from anchorcli import config_lines, load

torch = pytest.importorskip("torch")
detection = pytest.importorskip("torchvision.models.detection")
pytestmark = pytest.mark.frameworks

SMALL = {"resize.short": 128, "resize.max_long": 224}
RPN = (
    "torchvision-fasterrcnn",
    {"sizes": "9,20;30,40;50,60;70,80;90,99", "ratios": "0.3,1", **SMALL},
)
RETINA = ("torchvision-retinanet", {"sizes": "9,20,40,80,160", "ratios": "0.3,1", **SMALL})
FINER = {"strides": "4,8,16", "sizes": "9,20,40"}
MOBILE = {"strides": "32,32,64", "sizes": "9,20,40"}


@pytest.mark.parametrize(
    ("builder", "preset", "overrides", "shape"),
    [
        ("fasterrcnn_resnet50_fpn", *RPN, None),
        ("fasterrcnn_resnet50_fpn_v2", *RPN, 192),
        ("maskrcnn_resnet50_fpn", RPN[0], RPN[1] | FINER, None),
        ("maskrcnn_resnet50_fpn_v2", *RPN, None),
        ("keypointrcnn_resnet50_fpn", *RPN, None),
        ("fasterrcnn_mobilenet_v3_large_fpn", RPN[0], RPN[1] | MOBILE, None),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", RPN[0], RPN[1] | FINER, None),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", *RPN, None),
        ("retinanet_resnet50_fpn", *RETINA, None),
        ("retinanet_resnet50_fpn_v2", RETINA[0], RETINA[1] | {"strides": "4,8,16,32,64"}, 192),
        (
            "retinanet_resnet50_fpn",
            RETINA[0],
            RETINA[1] | {"strides": "16,32,64,128", "sizes": "9,20,40,80"},
            None,
        ),
        ("ssd300_vgg16", "torchvision-ssd300", {"ratios": "2,3,4"}, None),
        (
            "ssdlite320_mobilenet_v3_large",
            "torchvision-ssdlite320",
            {"ratios": "1.5", "input.height": 384},
            None,
        ),
    ],
)
def test_the_model_trains_with_the_detectors_anchors_and_resize(builder, preset, overrides, shape):
    detector = load(preset, overrides).with_shape(shape)
    model = getattr(detection, builder)(weights=None, weights_backbone=None, num_classes=2)
    exec("\n".join(config_lines(detector, load(preset)).lines), {"model": model})
    seen = []
    generator = getattr(model, "rpn", model).anchor_generator
    generator.register_forward_hook(lambda _, inputs, anchors: seen.extend([inputs[0], anchors[0]]))
    target = {
        "boxes": torch.tensor([[10.0, 10, 60, 50]]),
        "labels": torch.tensor([1]),
        "masks": torch.ones(1, 90, 120, dtype=torch.uint8),
        "keypoints": torch.ones(1, 17, 3),
    }
    if hasattr(model, "roi_heads"):
        model.roi_heads.fg_bg_sampler.batch_size_per_image = 4
    with torch.no_grad():
        losses = model([torch.rand(3, 90, 120)] * 2, [target] * 2)
    assert all(map(torch.isfinite, losses.values()))
    images, anchors = seen
    placement = detector.place(90, 120)
    assert (images.image_sizes[0], images.tensors.shape[2:]) == (placement[2:4], placement.shape)
    np.testing.assert_allclose(anchors, detector.anchors(placement.shape).boxes, atol=1e-3)
