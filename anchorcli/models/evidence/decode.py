"""From a model file and a photo to detections."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from msgspec import structs

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.shapes import ShapeLike
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Channels, Normalization
from anchorcli.io.images import ImageLike
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.decoding.detections import CONFIDENT, Detections
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.evidence.final_boxes import FinalBoxes
from anchorcli.models.evidence.identify import (
    ModelCandidate,
    ModelIdentification,
    PerChannel,
    as_model,
    inspect,
    unsettled,
)
from anchorcli.models.evidence.normalizations import Stated, own_normalization
from anchorcli.models.evidence.reading import class_names
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import Photo, PhotoView


@dataclass(frozen=True, eq=False)
class ModelDetections(Detections):
    """A model's detections in an image, and the detector that gave them."""

    class_names: tuple[str, ...]
    """Indexed by class. Empty if the file has none."""
    candidate: ModelCandidate
    normalization: Normalization
    decoder: Decoder | None = field(repr=False)
    """For further frames, and for C. None if the model picks its detections itself."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"decoder": None}


@checked
def decode_model(
    model: Model | PathLike,
    image: ImageLike,
    detector: Detector | None = None,
    *,
    shape: ShapeLike | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    channels: Channels | None = None,
    name: str = "this detector",
    min_score: float | None = None,
    **options: Any,
) -> ModelDetections:
    """Run an ONNX or TFLite model on `image`, and decode its outputs.

    The detector must be embedded in the file or confirmed on the image, or else be given and not
    refuted. Otherwise this raises `InputError`. `min_score` defaults to 0.25, or to the detector's
    if that is higher. The other arguments are those of `identify_model`, then those of `Decoder`.
    """
    model, stated = as_model(model, shape), Stated(mean, std, channels)
    photo = Photo(model, image)
    found = inspect(model, photo, (name, detector) if detector else None, stated, options)
    rank, normalization, notes = _settled(found, photo, stated, named=detector is not None)
    reading = found._verdicts[rank].reading
    if min_score is None:
        own = reading.rules and reading.rules.scores and reading.rules.scores.min
        min_score = max(own or 0, CONFIDENT)
    placement = reading.placement(photo)
    outputs = photo.outputs(normalization, PhotoView.of(placement))
    decoder = None
    if isinstance(reading.reader, FinalBoxes):
        if options:
            raise InputError(
                f"this model picks its own boxes, so {option(min(options))} does not apply.",
                "Leave it out.",
                path=model.path,
            )
        boxes, scores, classes, anchors = reading.reader.find(outputs, min_score)
        decoded = placement.to_image(boxes), np.zeros((len(boxes), 0, 2)), anchors, anchors
        form = reading.reader.box_format
        detections = Detections(*decoded, model.shape, form, (), scores, classes, photo.shape)
    else:
        options |= {"image_shape": photo.shape, "min_score": min_score}
        rules = structs.replace(reading.reader.detector, normalization=normalization)
        reader = ReadingMaker(model, outputs, options).of("", rules).reader
        assert isinstance(reader, Decoder)
        decoder, detections = reader, reader(*outputs)
        # The graph and the photo have settled what the decoder's own notes would call inferred.
        notes += detections.notes[len(reader.notes) :]
    values: dict[str, Any] = {
        each.name: getattr(detections, each.name) for each in fields(detections)
    }
    values["notes"] = (*found.notes, *notes)
    return ModelDetections(
        **values,
        class_names=class_names(model, reading) or (),
        candidate=found.candidates[rank],
        normalization=normalization,
        decoder=decoder,
    )


def _settled(
    found: ModelIdentification, photo: Photo, stated: Stated, *, named: bool
) -> tuple[int, Normalization, list[str]]:
    """The rank of the candidate that may be used, its normalization, and notes on any doubt."""
    verdicts, model = found._verdicts, photo.model
    rank = 0
    if named and not model.tail.selects:
        rank = next(k for k, verdict in enumerate(verdicts) if not verdict.reading.changes)
    verdict = verdicts[rank] if verdicts else None
    if verdict and verdict.outcome == "confirmed" and found.normalization:
        return rank, found.normalization, []
    if verdict and verdict.outcome == "inconclusive":
        # With nothing to test on, even an empty result is only right if nothing was guessed.
        trusted = named and not model.tail.selects
        known = model.normalization or stated.mean is not None or stated.std is not None
        own = own_normalization(photo, verdict.reading, stated) or verdict.normalization
        if own and (trusted or (verdict.reading.is_certain and known and len(verdicts) == 1)):
            return rank, own, [f"the test on this image was inconclusive: {verdict.reason}."]
    error = unsettled(model, verdicts[rank:], has_photo=True, has_starts=True)
    if rank:
        error.remedy = f"The image confirms it with {found.candidates[0].changes}."
    raise found.problem if found.problem and not named else error
