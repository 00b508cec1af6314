# A small network in YOLOv5's format, with outputs at strides 8 and 16.
nc: 2
depth_multiple: 1.0
width_multiple: 1.0
anchors:
  - [12, 16, 24, 18]
  - [48, 64, 120, 90]
backbone:
  - [-1, 1, Conv, [16, 6, 2, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 2, C3, [64]]
  - [-1, 1, Conv, [128, 3, 2]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 3], 1, Concat, [1]]
  - [[6, 4], 1, Detect, [nc, anchors]]
