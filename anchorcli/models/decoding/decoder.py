"""From a model's output tensors to detections in an image.

`layout/` decides once how the outputs are to be read. `frame` and `postprocess` then apply that
plan to each image, and `c_source` writes it as C.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option, setting, worded
from anchorcli.base.shapes import Shape, ShapeLike, as_image_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchors import places
from anchorcli.detector.coders.coder import Places
from anchorcli.detector.model import Detector, known
from anchorcli.detector.output_rules import UNDECODED, Activation, BoxForm, Layout, Nms
from anchorcli.detector.resize import NoResize, Placement
from anchorcli.models.decoding.columns import CHUNK
from anchorcli.models.decoding.detections import Decoded, Detections
from anchorcli.models.decoding.frame import BoxPlan, Frame
from anchorcli.models.decoding.layout.activations import judge_scores, settle_scores
from anchorcli.models.decoding.layout.plan import (
    Order,
    OutputSample,
    Quants,
    Tensors,
    as_tensors,
    flattened,
)
from anchorcli.models.decoding.layout.stated import StatedHead
from anchorcli.models.decoding.origin import ModelOrigin
from anchorcli.models.decoding.postprocess import Postprocess

_ANY_SCORE = 1e-300  # A score of 0 is never a detection.
_NEGLIGIBLE = 0.001  # Frameworks leave out lower scores even when they measure mAP.
_LARGEST_TABLE = 1 << 19  # Anchors, whose places then take 38 MB. It changes no result.
_LETTERBOX = """--set 'resize={kind="letterbox",align="center",rounding="half-up"}'"""
# Tensors are looked at before their NaNs and infinities are reported as an error.
_quietly = np.errstate(invalid="ignore", over="ignore")


class Decoder:
    """Decodes frame after frame of one model's outputs.

    It takes the arguments of `decode`, and settles on that sample how the outputs are laid out
    and what has been applied to them. Call it with each frame's outputs, in the same order.
    A `head` states all of that instead, and an `origin` is for the comment in the C file.
    """

    @checked
    @_quietly
    def __init__(
        self,
        detector: Detector,
        *outputs: Tensors,
        scores: Tensors = (),
        quant: Quants | None = None,
        shape: ShapeLike | None = None,
        image_shape: ShapeLike | None = None,
        activation: Activation | None = None,
        layout: Layout | None = None,
        boxes: BoxForm | None = None,
        columns: Order | None = None,
        min_score: float | None = None,
        nms_iou: float | None = None,
        nms: bool = True,
        head: StatedHead | None = None,
        origin: ModelOrigin | None = None,
    ) -> None:
        for name, value in (("min_score", min_score), ("nms_iou", nms_iou)):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{option(name)} is {value}.", "Give a number from 0 to 1.")
        rules, notes = known(detector.scores, "scores"), list[str]()
        sample = OutputSample(detector, outputs, scores, quant, shape, image_shape)
        if head:
            self.box_plan, self.score_plan = head.plans(
                sample.lattice, sample.tensors, sample.quants
            )
        else:
            parts, self.box_plan = sample.settle_boxes(layout, boxes, columns, notes)
            self.score_plan = settle_scores(parts, rules, activation, self.box_plan, notes)
            if not (activation and boxes in UNDECODED):
                sample.check_is_written()
        self.detector, self.lattice = detector, self.box_plan.values.lattice
        self.origin = origin or ModelOrigin()
        self.box_form, self.activation = self.box_plan.form, self.score_plan.activation
        self._sample = sample.tensors
        if not head:
            notes += judge_scores(self._sample_frame(), self.box_form, insisted=bool(activation))
        self.notes, self._score_was_given = tuple(notes), min_score is not None
        min_score = rules.min if min_score is None else min_score
        self.min_score = max(float(min_score or 0), _ANY_SCORE)
        self.nms: Nms | None = None
        if nms and nms_iou is not None:
            iou = float(nms_iou)
            self.nms = msgspec.structs.replace(detector.nms or Nms(iou=iou), iou=iou)
        elif nms:
            self.nms = known(detector.nms, "nms")
        self.shape_was_given = sample.shape_is_stated
        self._table: tuple[Ints, Floats] | None = None
        self.stored_types = [np.asarray(t).dtype.name for t in flattened(*outputs, scores)]
        self._forms = [(tensor.shape, tensor.dtype) for tensor in self._sample]
        self._image = self._for_image(None if image_shape is None else as_image_shape(image_shape))
        self._last_image = self._image

    def __repr__(self) -> str:
        return f"<Decoder: {counted(self.lattice.total, 'anchor')} at {self.lattice.shape}>"

    @_quietly
    def __call__(
        self, *outputs: Tensors, scores: Tensors = (), image_shape: ShapeLike | None = None
    ) -> Detections:
        """The detections in one frame's outputs. `image_shape` defaults to the sample's."""
        image = self._image if image_shape is None else self._last_image
        if image_shape is not None and as_image_shape(image_shape) != image[0]:
            image = self._last_image = self._for_image(as_image_shape(image_shape))
        return self._detect(self.read(*outputs, scores=scores), *image)

    def read(self, *outputs: Tensors, scores: Tensors = ()) -> Frame:
        """One frame's outputs, from which to get the raw values, boxes or scores of any anchors."""
        tensors = as_tensors(*outputs, scores)
        forms = [(tensor.shape, tensor.dtype) for tensor in tensors]
        if forms != self._forms:
            given, expected = (", ".join(f"{s} {t}" for s, t in f) for f in (forms, self._forms))
            raise InputError(
                f"the outputs are {given or 'missing'}, but the sample's were {expected}.",
                "Pass them in the same order, or make another Decoder.",
            )
        return Frame(tensors, self.box_plan, self.score_plan, self._looked_up)

    @_quietly
    def decode_sample(self) -> Detections:
        """The detections in the sample, which must be unchanged, with notes on low scores."""
        frame, notes = self._sample_frame(), []
        found = self._detect(frame, *self._image)
        if not len(found) and (best := max(frame.best_scores().max(), 0)) < self.min_score:
            minimum = "" if self.min_score == _ANY_SCORE else f" of {self.min_score:g}"
            notes.append(f"no score reaches the minimum{minimum}; the best is {best:.3g}")
        if not self._score_was_given and (weak := np.count_nonzero(found.scores < _NEGLIGIBLE)):
            under = f"score under {_NEGLIGIBLE}; see {option('min_score')}"
            notes.append(f"{weak:,} of the detections {under}")
        return replace(found, notes=(*found.notes, *notes))

    @_quietly
    def decode_every_anchor(self) -> Decoded:
        """What `decode_all` gives for the sample."""
        return _every_anchor(self.box_plan, ())

    @checked
    def to_c(self, name: str = "detector", normalization: str | None = None) -> str:
        """This decoder as one C99 file, with the function `NAME_decode`.

        `normalization` says how pixels become the model's input, for the file's opening comment.
        It defaults to the detector's.
        """
        from anchorcli.models.decoding.c_source import c_source

        return c_source(self, name, normalization)

    def _sample_frame(self) -> Frame:
        return Frame(self._sample, self.box_plan, self.score_plan, partial(places, self.lattice))

    def _looked_up(self, anchors: Ints) -> Places:
        """`places`, from a table of every anchor, which pays off over several frames."""
        if self._table is None:
            if self.lattice.total > _LARGEST_TABLE:
                return places(self.lattice, anchors)
            levels, *others = places(self.lattice, np.arange(self.lattice.total))
            self._table = levels, np.array(others)
        found = self._table[1].take(anchors, 1)
        return Places(self._table[0][anchors], found[0], found[1], found[2], found[3])

    def _for_image(self, image: Shape | None) -> tuple[Shape, Postprocess]:
        """The size that results refer to, and the way there. Without an image it is the input's."""
        shape = self.lattice.shape
        at = Placement(*shape * 3) if image is None else self.detector.place(*image)
        if image and (self.shape_was_given or at.shape != shape):
            at = self.detector.place(*image, shape)
        # With the input's proportions, every resize puts the image in the same place.
        is_off_by_a_pixel = abs(at.scale_x / at.scale_y - 1) * min(shape) > 1
        if isinstance(self.detector.resize, NoResize) and is_off_by_a_pixel:
            raise InputError(
                f"this detector does not resize, so it is not known how the image, {image}, "
                f"became an input of {shape}.",
                f"If you stretched it, use {setting('resize.kind', 'stretch')}. If you kept its "
                f"proportions, use {worded(cli=_LETTERBOX, python='a letterbox as its resize')}.",
            )
        return image or shape, Postprocess(self.box_plan, self.nms, self.min_score, at)

    def _detect(self, frame: Frame, image_shape: Shape, postprocess: Postprocess) -> Detections:
        (anchors, classes, scores), boxes, keypoints, notes = postprocess(frame)
        rows = anchors if self.box_plan.rows is None else self.box_plan.rows[anchors]
        classes = classes + 1 if frame.first_class else classes
        decoded = boxes, keypoints, anchors, rows, self.lattice.shape, self.box_form
        notes, names = self.notes + notes, self.origin.class_names
        return Detections(*decoded, notes, scores, classes, image_shape, class_names=names)


@checked
def decode(
    detector: Detector,
    raw: Tensors,
    scores: Tensors = (),
    *,
    quant: Quants | None = None,
    shape: ShapeLike | None = None,
    image_shape: ShapeLike | None = None,
    activation: Activation | None = None,
    layout: Layout | None = None,
    boxes: BoxForm | None = None,
    columns: Order | None = None,
    min_score: float | None = None,
    nms_iou: float | None = None,
    nms: bool = True,
) -> Detections:
    """The detections in one image's outputs, by the detector's own rules.

    `raw` is one tensor or a list in any order, with the levels joined or in separate tensors.
    `scores` names those that are scores, and `quant` gives each tensor's scale and zero point, or
    None. Results are in the pixels of `image_shape`, or else of the input. `activation` (what is
    still to be applied), `layout`, `boxes` and `columns` are inferred unless given, and the
    result's `notes` say how. For more than one image, a `Decoder` is far faster.
    """
    return Decoder(
        detector,
        raw,
        scores=scores,
        quant=quant,
        shape=shape,
        image_shape=image_shape,
        activation=activation,
        layout=layout,
        boxes=boxes,
        columns=columns,
        min_score=min_score,
        nms_iou=nms_iou,
        nms=nms,
    ).decode_sample()


@checked
@_quietly
def decode_all(
    detector: Detector,
    raw: Tensors,
    scores: Tensors = (),
    *,
    quant: Quants | None = None,
    shape: ShapeLike | None = None,
    image_shape: ShapeLike | None = None,
    layout: Layout | None = None,
    boxes: BoxForm | None = None,
    columns: Order | None = None,
) -> Decoded:
    """Every anchor's box and keypoints, in the order of the output's rows, in input pixels.

    The arguments are those of `decode`, but no scores are needed. Nothing is clipped.
    """
    notes: list[str] = []
    sample = OutputSample(detector, (raw,), scores, quant, shape, image_shape)
    _, plan = sample.settle_boxes(layout, boxes, columns, notes)
    return _every_anchor(plan, notes)


def _every_anchor(plan: BoxPlan, notes: Sequence[str]) -> Decoded:
    lattice = plan.values.lattice
    frame = Frame(plan.values.tensors, plan, None, partial(places, lattice))
    rows = np.arange(lattice.total)
    anchors = rows if plan.rows is None else plan.rows.argsort()
    parts = np.array_split(anchors, len(anchors) * plan.values.width // CHUNK + 1)
    corners, points = (
        np.concatenate([*map(read, parts)]) for read in (frame.boxes, frame.keypoints)
    )
    return Decoded(corners, points, anchors, rows, lattice.shape, plan.form, tuple(notes))
