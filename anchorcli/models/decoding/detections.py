"""What decoding a model's outputs gives."""

from dataclasses import dataclass, field, replace
from typing import Self

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.detector.output_rules import UNDECODED, BoxForm

CONFIDENT = 0.25
"""The score from which a detection is worth drawing, or worth a note when a limit drops it."""

_ARRAYS = {"boxes", "keypoints", "anchors", "rows", "scores", "classes"}


@dataclass(frozen=True, eq=False)
class Decoded(Result):
    """Decoded boxes, and how the tensors were read to get them."""

    boxes: Floats
    """(M, 4) float64, xyxy."""
    keypoints: Floats
    """(M, K, 2) float64, x then y."""
    anchors: Ints
    """(M,) the index of the anchor that each came from, as `locate` takes it."""
    rows: Ints
    """(M,) that anchor's row in the model's output. Some exports have another order of rows."""
    shape: Shape
    """The network's input size."""
    box_form: BoxForm
    """What the box columns held."""
    notes: tuple[str, ...]
    """Whatever was inferred or assumed, or looks wrong."""

    def __post_init__(self) -> None:
        # `Result` looks into every field, which is a tenth of a small model's whole decoding.
        fields = vars(self)
        for name in _ARRAYS & fields.keys():
            fields[name] = array = fields[name].view()
            array.setflags(False)

    @property
    def used_anchors(self) -> bool:
        """False if the model had decoded the boxes itself."""
        return self.box_form in UNDECODED

    def __len__(self) -> int:
        return len(self.boxes)

    def summary(self) -> str:
        """The number of boxes and the input size."""
        return f"{counted(len(self), 'box')} at {self.shape}"


@dataclass(frozen=True, eq=False)
class Detections(Decoded):
    """Detections, best first, in the pixels of `image_shape`."""

    scores: Floats
    """(M,) float64."""
    classes: Ints
    """(M,) the score's column: from 1 if column 0 is the background, otherwise from 0."""
    image_shape: Shape
    """The image's size, or the input's if none was given."""
    class_names: tuple[str, ...] = field(default=(), kw_only=True)
    """Indexed by class. Empty unless a model file or a checkpoint gives them."""

    @checked
    def above(self, min_score: float = CONFIDENT) -> Self:
        """The detections that score at least `min_score`."""
        kept = self.scores >= min_score
        return replace(self, **{name: getattr(self, name)[kept] for name in _ARRAYS})

    def summary(self) -> str:
        """The number of detections and the best score."""
        best = f", the best scoring {self.scores[0]:.3f}" if len(self) else ""
        return f"{counted(len(self), 'detection')} in {self.image_shape}{best}"
