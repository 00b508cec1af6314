# Two sets of YOLOv5 anchors, each named for the input that it is meant for.
anchors_near_640:
  - [12, 16, 24, 18]
  - [40, 56, 70, 50]
  - [120, 160, 300, 240]
anchors_far_1280:
  - [6, 8, 12, 9]
  - [18, 26, 34, 22]
  - [50, 70, 130, 100]
