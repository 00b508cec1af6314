"""From a model file and a photo to detections."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from msgspec import structs

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Channels, Normalization
from anchorcli.io.images import ImageLike
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.decoding.detections import CONFIDENT, Detections
from anchorcli.models.decoding.origin import ModelOrigin
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.evidence.final_boxes import FinalBoxes
from anchorcli.models.evidence.identify import (
    ModelCandidate,
    ModelIdentification,
    PerChannel,
    as_model,
    inspect,
    quantization_loss,
    unsettled,
)
from anchorcli.models.evidence.normalizations import Stated, own_normalization
from anchorcli.models.evidence.reading import ModelReading, class_names, is_saturated
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import Photo, PhotoView


@dataclass(frozen=True, eq=False)
class ModelDetections(Detections):
    """A model's detections in an image, and the detector that gave them."""

    candidate: ModelCandidate
    normalization: Normalization
    decoder: Decoder | None = field(repr=False)
    """For further frames, and for C. None if the model picks its detections itself."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"decoder": None}


@checked
def decode_model(
    model: Model | PathLike,
    image: ImageLike | None,
    detector: Detector | None = None,
    *,
    shape: ShapeLike | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    channels: Channels | None = None,
    name: str = "this detector",
    min_score: float | None = None,
    image_shape: ShapeLike | None = None,
    **options: Any,
) -> ModelDetections:
    """Run an ONNX or TFLite model on `image`, and decode its outputs.

    The detector must be embedded in the file or confirmed on the image, or else be given and not
    refuted. Otherwise this raises `InputError`. `min_score` defaults to 0.25, or to the detector's
    if that is higher. The other arguments are those of `identify_model`, then those of `Decoder`.

    A file that states everything needs no image to give its `decoder`. It is then run on gray,
    which stands for an image of `image_shape`.
    """
    model, stated = as_model(model, shape), Stated(mean, std, channels)
    maker = ReadingMaker(model, None if image is None else Photo(model, image), options)
    found = inspect(maker, (name, detector) if detector else None, stated)
    rank, normalization, notes = _usable(found, maker, stated, is_named=detector is not None)
    reading, candidate = found._verdicts[rank].reading, found.candidates[rank]
    if min_score is None:
        own = reading.rules and reading.rules.scores and reading.rules.scores.min
        min_score = max(own or 0, CONFIDENT)
    photo = maker.photo or Photo.blank(model)
    outputs = photo.outputs(normalization, PhotoView.of(reading.placement(photo)))
    names, decoder = class_names(model, reading) or (), None
    if isinstance(reading.reader, FinalBoxes):
        if options:
            raise InputError(
                f"this model picks its own boxes, so {option(min(options))} does not apply.",
                "Leave it out.",
                path=model.path,
            )
        detections = _passed_through(reading, outputs, photo, min_score)
    else:
        origin = ModelOrigin(
            detector=", ".join(filter(None, [Path(candidate.preset).name, candidate.changes])),
            evidence=candidate.evidence,
            file=model.name,
            dtype=model.input.dtype,
            axes="NCHW" if model.channels_first else "NHWC",
            quant=model.input.quant,
            class_names=names,
        )
        decoder = maker.decoder(
            structs.replace(reading.reader.detector, normalization=normalization),
            outputs,
            image_shape=image_shape if image is None else photo.shape,
            min_score=min_score,
            origin=origin,
        )
        detections = decoder(*outputs)
        # The graph and the photo have settled what the decoder's own notes would call inferred.
        notes += detections.notes[len(decoder.notes) :]
    if is_saturated(detections.boxes, detections.scores):
        notes.append(
            "the model gives many separate boxes a score of 1, so they are probably noise. Its "
            "quantization may have broken it, or it may need another normalization."
        )
    spare = [o.name for o, role in zip(model.outputs, reading.roles, strict=True) if not role]
    if spare:
        notes.append(
            f"left out {counted(len(spare), 'output')} that no box needs: {', '.join(spare)}."
        )
    values: dict[str, Any] = {
        each.name: getattr(detections, each.name) for each in fields(detections)
    }
    values |= {"notes": (*found.notes, *notes), "class_names": names}
    return ModelDetections(
        **values, candidate=candidate, normalization=normalization, decoder=decoder
    )


def _passed_through(
    reading: ModelReading, outputs: Sequence[Array], photo: Photo, min_score: float
) -> Detections:
    """The detections that the model picked itself, in the photo's pixels."""
    table, placement = reading.reader, reading.placement(photo)
    assert isinstance(table, FinalBoxes)
    found = table.find(outputs, min_score)
    boxes = placement.to_image(found.boxes)
    if reading.rules and reading.rules.nms and reading.rules.nms.clip_after:
        boxes = boxes.clip(0, photo.shape[::-1] * 2)
    return Detections(
        boxes=boxes,
        keypoints=placement.to_image(table.find_keypoints(outputs, min_score)),
        anchors=found.anchors,
        rows=found.anchors,
        shape=photo.model.shape,
        box_form=table.box_format,
        notes=(),
        scores=found.scores,
        classes=found.classes,
        image_shape=photo.shape,
    )


def _usable(
    found: ModelIdentification, maker: ReadingMaker, stated: Stated, *, is_named: bool
) -> tuple[int, Normalization, list[str]]:
    """The rank of the candidate that may be used, its normalization, and notes on any doubt."""
    verdicts, model = found._verdicts, maker.model
    # The user's word settles a detector, but not the columns of a table of detections.
    is_trusted = is_named and bool(maker.all if model.tail.selects else verdicts)
    rank = next(k for k, v in enumerate(verdicts) if not v.reading.changes) if is_trusted else 0
    verdict = verdicts[rank] if verdicts else None
    if verdict and verdict.is_usable and found.normalization:
        return rank, found.normalization, []
    own = verdict and (own_normalization(model, verdict.reading, stated) or verdict.normalization)
    if is_trusted and maker.photo and verdict and verdict.outcome == "inconclusive" and own:
        return rank, own, [f"the test on this image was inconclusive: {verdict.reason}."]
    if maker.photo and verdict and own and _lacks_only_normalization(found):
        doubt = "neither the file nor this image shows the normalization"
        return rank, own, [f"{doubt}, so this detector's usual one is assumed: {own}."]
    if found.problem and not is_named:
        raise found.problem
    error = unsettled(maker, verdicts[rank:], is_named=is_named)
    if rank:
        error.remedy = f"The image confirms it with {found.candidates[0].changes}."
    raise error


def _lacks_only_normalization(found: ModelIdentification) -> bool:
    """Whether the graph leaves a single detector, which has a usual normalization."""
    reading, *others = (verdict.reading for verdict in found._verdicts)
    is_whole = not quantization_loss(found.model, reading)
    return reading.is_certain and reading.normalization is not None and not others and is_whole
