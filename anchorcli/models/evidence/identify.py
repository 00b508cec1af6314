"""Which detector a model file is, and how strong the evidence for that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option, worded
from anchorcli.base.files import PathLike
from anchorcli.base.results import Result
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Channels, Normalization
from anchorcli.io.images import ImageLike
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.evidence.evidence import Evidence, Verdict, examine
from anchorcli.models.evidence.final_boxes import possible_tables
from anchorcli.models.evidence.normalizations import Stated, normalizations, own_normalization
from anchorcli.models.evidence.reading import ModelReading, likely
from anchorcli.models.files.model import QUANTIZED, Model, read_model
from anchorcli.models.files.photo import Photo

PerChannel = float | Sequence[float]
_LOST_SCORES = (
    "the model's quantization rounds a score of 0.5 down to 0, so it misses objects.",
    "Quantize it again, and leave out the operators after its last convolutions.",
)
_LOST_SIZES = (
    "the model's quantization rounds the sizes of a whole level's boxes down to 0.",
    "Quantize it again, and calibrate it on photos like those that it was trained on.",
)


@dataclass(frozen=True, eq=False)
class ModelCandidate(Result):
    """A detector that fits a model file."""

    preset: str
    """The preset that it comes from, or else the name of the user's detector or of the model."""
    changes: str
    """What was changed in the preset to make it fit, such as `offset 0`."""
    evidence: Evidence
    reason: str
    """What the photo showed, if there was one."""
    detector: Detector | None
    """At the model's input size. None if the model's boxes can be read but not its anchors."""

    def summary(self) -> str:
        """The detector and its evidence."""
        return f"{self.preset} ({self.evidence})"


@dataclass(frozen=True, eq=False)
class ModelIdentification(Result):
    """A model file's candidates, best first."""

    model: Model
    candidates: tuple[ModelCandidate, ...]
    normalization: Normalization | None
    """The one that worked on the photo, or else the one that the file states."""
    roles: tuple[str, ...]
    """What each of the model's outputs holds, as the first candidate reads it."""
    notes: tuple[str, ...]
    problem: InputError | None
    """Why no candidate is settled, and what to try."""
    _verdicts: Sequence[Verdict] = field(repr=False)

    def summary(self) -> str:
        """The best candidate and its evidence."""
        best = [f"first {c.summary()}" for c in self.candidates[:1]]
        return ", ".join([counted(len(self.candidates), "candidate"), *best])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_verdicts": ()}

    @property
    def detector(self) -> Detector:
        """The detector that is embedded or confirmed. It is an error if there is none."""
        if self.problem:
            raise self.problem
        if (detector := self.candidates[0].detector) is None:
            raise InputError(
                "the model's boxes can be read, but no detector file describes its anchors.",
                "Decoding the model file needs none.",
                path=self.model.path,
            )
        return detector


@checked
def identify_model(
    model: Model | PathLike,
    image: ImageLike | None = None,
    detector: Detector | None = None,
    *,
    shape: ShapeLike | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    channels: Channels | None = None,
    name: str = "this detector",
) -> ModelIdentification:
    """Find the detectors that fit an ONNX or TFLite file, and test them on `image` if given.

    With `detector`, only that one and its close variants are tested. `mean` and `std` are on a
    scale of 0 to 255, in the order of `channels`. Without them, a normalization that works on the
    image is looked for.
    """
    model = as_model(model, shape)
    photo = None if image is None else Photo(model, image)
    named = (name, detector) if detector else None
    return inspect(ReadingMaker(model, photo), named, Stated(mean, std, channels))


def as_model(model: Model | PathLike, shape: ShapeLike | None) -> Model:
    """A model that has been read, from its path or as it is."""
    if isinstance(model, Model):
        return model if shape is None else read_model(model.path, shape)
    return read_model(model, shape)


def inspect(
    maker: ReadingMaker, named: tuple[str, Detector] | None, stated: Stated
) -> ModelIdentification:
    """`identify_model`, with the maker of the model's readings."""
    model, photo = maker.model, maker.photo
    if model.tail.selects and not maker.all:
        readings = _final_readings(photo, named, stated) if photo else []
    elif named:
        readings = [maker.named(*named)]
    else:
        readings = [reading for reading in maker.all if not reading.is_guess]
    is_certain = len(likely(readings)) == 1 and likely(readings)[0].is_certain
    if is_certain and (model.normalization or stated.has_range):
        reading = likely(readings)[0]
        own = own_normalization(model, reading, stated)
        verdicts = [Verdict(reading, "settled", "", normalization=own)]
    elif photo and readings:
        variants = [variant for reading in readings for variant in maker.variants(reading)]
        verdicts = examine(photo, readings + variants, stated)
    else:
        verdicts = [Verdict(reading, "inconclusive", "") for reading in readings]
    # A variant or an unlikely reading is of interest only if it turns out to be the right one.
    shown = likely(readings)
    verdicts = [
        verdict
        for rank, verdict in enumerate(verdicts)
        if verdict.reading in shown or (rank, verdict.outcome) == (0, "confirmed")
    ]
    if verdicts and model.decodes and verdicts[0].reading.detector is None:
        verdicts = verdicts[:1]  # The others are the same boxes under the same name.
    best = verdicts[0] if verdicts and verdicts[0].is_usable else None
    normalization = (best and best.normalization) or model.normalization
    notes = [f"assumed {each}. {option('shape')} chooses another." for each in model.assumed]
    if best and normalization != own_normalization(model, best.reading, stated):
        notes.append(
            f"the normalization ({normalization}) works on this image, but may not be the one "
            f"that the model was trained with. If you know it, give {option('mean')}, "
            f"{option('std')} and {option('channels')}."
        )
    if verdicts and (loss := quantization_loss(model, verdicts[0].reading)):
        notes.append(" ".join(loss))
    elif verdicts and verdicts[0].reading.is_coarse:
        notes.append(
            "its 8-bit boxes are too coarse to show its anchors, and are used as they are."
        )
    candidates = tuple(_candidate(model, verdict, normalization) for verdict in verdicts)
    problem = None
    if not candidates or candidates[0].evidence not in ("embedded", "confirmed"):
        problem = unsettled(maker, verdicts, is_named=bool(named))
    roles = verdicts[0].reading.roles if verdicts else ("",) * len(model.outputs)
    return ModelIdentification(
        model, candidates, normalization, roles, tuple(notes), problem, verdicts
    )


def unsettled(maker: ReadingMaker, verdicts: Sequence[Verdict], *, is_named: bool) -> InputError:
    """The error for a model whose detector the evidence does not settle."""
    model = maker.model
    recover = worded(cli="`anchorcli recover MODEL --image PHOTO`", python="`recover_model`")
    name_it = worded(cli="name its detector with -p or -c", python="pass its `detector`")
    describe_it = (
        f"If you have its config, or can write its anchors as a detector file, {name_it}. "
        "Otherwise, decode it with its maker's code."
    )
    better_photo = f"Give {option('image')} a photo with a large, clear object that it detects"
    nearest = max(verdicts, key=lambda verdict: verdict.merit, default=None)
    state_it = (
        f"state the normalization with {option('mean')}, {option('std')} and {option('channels')}"
    )
    if not maker.photo and nearest and nearest.reading.is_certain:
        cause = "the file does not say how its input is normalized."
        remedy = f"{better_photo}, or {state_it}."
    elif not maker.photo and (verdicts or model.tail.selects):
        cause = "the file does not hold its anchors, and its dimensions do not prove them."
        remedy = f"{better_photo}."
    elif model.tail.selects:
        cause = "inconclusive: the model picks its own boxes, and no way to read them passed."
        remedy = f"{better_photo}, or export it without NMS."
    elif nearest and (loss := quantization_loss(model, nearest.reading)):
        cause, remedy = loss
    elif not nearest:
        cause = "no detector that we know has its grids and outputs."
        estimate_it = f"{recover} may be able to estimate its anchors. " if maker.all else ""
        remedy = estimate_it + describe_it
    elif nearest.outcome == "refuted":
        cause = f"the image refutes {nearest.reading.name}: {nearest.reason}."
        steps = [f"One photo can mislead, so try another with {option('image')}."]
        if nearest.reading.has_trained_sizes:
            steps.append(f"It may have other anchor sizes, which {recover} estimates.")
        steps.append("The model may use a formula that we do not know.")
        remedy = " ".join(steps if is_named else [*steps, describe_it])
    elif nearest.reading.changes and not nearest.reading.embedded and not is_named:
        cause = "inconclusive: no preset fits it as it is, and no near one passes the test."
        remedy = f"{better_photo}. If this is one, we do not know its head. {describe_it}"
    else:
        cause = f"inconclusive: read as {nearest.reading.name}, {nearest.reason}."
        remedy = f"{better_photo}. If this is one, {state_it}, or {name_it}."
    return InputError(cause, remedy, path=model.path)


def quantization_loss(model: Model, reading: ModelReading) -> tuple[str, str] | None:
    """The cause and the remedy, if the graph gives 0 for scores or sizes that cannot be 0."""
    if not model.decodes:
        return None
    decoder, lattice = reading.decoder, reading.decoder.lattice
    boxes = decoder.read(*model.run_tail(1)).boxes(np.arange(lattice.total))
    sides = (boxes[:, 2:] - boxes[:, :2]).min(1)
    largest = [sides[level.start : level.stop].max() for level in lattice.levels]
    if model.precision == QUANTIZED and min(largest) <= 0:
        return _LOST_SIZES
    return None if decoder.read(*model.run_tail(0)).best_scores().any() else _LOST_SCORES


def _final_readings(
    photo: Photo, named: tuple[str, Detector] | None, stated: Stated
) -> list[ModelReading]:
    """The ways to read a model's own detections, from the first run that has any."""
    model = photo.model
    for normalization in filter(None, [model.normalization, *normalizations(stated)]):
        sample = photo.outputs(normalization, photo.stretched)
        if tables := list(possible_tables(model, sample)):
            name, detector = named or (model.name, None)
            return [ModelReading(f"{name} as {t.box_format}", detector, t) for t in tables]
    return []


def _candidate(
    model: Model, verdict: Verdict, normalization: Normalization | None
) -> ModelCandidate:
    reading, detector = verdict.reading, verdict.reading.detector
    if detector and verdict.evidence in ("embedded", "confirmed"):
        detector = structs.replace(detector, normalization=normalization or detector.normalization)
    changes = ", ".join(
        f"{key} {value}".replace(", ", ",")
        for key, value in reading.changes.items()
        if value is not None
    )
    return ModelCandidate(reading.name, changes, verdict.evidence, verdict.reason, detector)
