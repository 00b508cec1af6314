"""The settings of an MMDetection RetinaNet that concern its anchors."""

# ruff: noqa: C408
model = dict(
    type="RetinaNet",
    data_preprocessor=dict(pad_size_divisor=32),
    backbone=dict(type="ResNet"),
    neck=dict(type="FPN", start_level=1, num_outs=5),
    bbox_head=dict(
        type="RetinaHead",
        anchor_generator=dict(
            type="AnchorGenerator",
            strides=[2**level for level in range(3, 8)],
            octave_base_scale=4,
            scales_per_octave=3,
            ratios=[0.5, 1.0, 2.0],
        ),
    ),
    train_cfg=dict(assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)),
    test_cfg=dict(
        nms_pre=1000,
        min_bbox_size=0,
        score_thr=0.05,
        nms=dict(type="nms", iou_threshold=0.5),
        max_per_img=100,
    ),
)
train_pipeline = test_pipeline = [dict(type="Resize", scale=(1333, 800), keep_ratio=True)]
