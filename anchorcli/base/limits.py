"""Sizes past which input is refused at once."""

MAX_SIDE = 65_536
MAX_IMAGE_SIDE = 1_000_000  # Slides are resized or tiled before the network sees them.
MAX_LEVELS = 32
MAX_PER_CELL = 1_024
MAX_ANCHORS = 50_000_000
MAX_CONFIG_BYTES = 1 << 20
MAX_COORDINATE = 1e9  # In pixels. Beyond it, a number is no position in any image.
