# The settings of a Detectron2 RetinaNet that concern its anchors.
MODEL:
  META_ARCHITECTURE: RetinaNet
  FPN:
    IN_FEATURES: [res3, res4, res5]
  ANCHOR_GENERATOR:
    SIZES: !!python/object/apply:eval ["[[2 ** (n + k / 3) for k in range(3)] for n in range(5, 10)]"]
INPUT:
  MIN_SIZE_TRAIN: (640, 672, 704, 736, 768, 800)
