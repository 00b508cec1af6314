"""What decoding a model's outputs gives."""

from dataclasses import dataclass

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.shapes import Shape
from anchorcli.detector.output_rules import UNDECODED, BoxForm


@dataclass(frozen=True, eq=False)
class Decoded:
    """Decoded boxes, and how the tensors were read to get them."""

    boxes: Floats
    """(M, 4) float64, xyxy."""
    keypoints: Floats
    """(M, K, 2) float64, x then y."""
    shape: Shape
    """The tensor that entered the network."""
    box_form: BoxForm
    """What the box columns held."""
    notes: tuple[str, ...]
    """Whatever was inferred or assumed, or looks wrong."""

    @property
    def used_anchors(self) -> bool:
        """False where the model had decoded the boxes itself."""
        return self.box_form in UNDECODED

    def __len__(self) -> int:
        return len(self.boxes)


@dataclass(frozen=True, eq=False)
class Detections(Decoded):
    """Detections, best first, in the pixels of `image_shape`."""

    anchors: Ints
    """(M,) the index of the anchor that each came from."""
    scores: Floats
    """(M,) float64."""
    classes: Ints
    """(M,) the score's column: from 1 where column 0 is the background, otherwise from 0."""
    image_shape: Shape
    """The picture's, or the tensor's where none was given."""
