"""The same RetinaNet, with anchors half as large."""

# ruff: noqa: C408
_base_ = "mmdet_base.py"
model = dict(bbox_head=dict(anchor_generator=dict(octave_base_scale=2)))
