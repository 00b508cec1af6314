"""Sizes past which input is refused at once, and the size under which a number is only noise."""

MAX_SIDE = 65_536
MAX_IMAGE_SIDE = 1_000_000  # Slides are resized or tiled before the network sees them.
MAX_LEVELS = 32
MAX_PER_CELL = 1_024
MAX_ANCHORS = 50_000_000
MAX_CONFIG_BYTES = 1 << 20
MAX_COORDINATE = 1e9  # In pixels. Beyond it, a number is no position in any image.
MAX_WHOLE = 2**31  # An index, a class or a zero point. Frameworks hold them in int32.
MAX_FACTOR = 1e6  # A scale or a weight. The limit keeps products finite, also in float32.
EPSILON = 1e-9  # In pixels or as a share. Rounding in float64 makes differences up to this.
