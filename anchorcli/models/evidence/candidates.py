"""Finding the readings of a model's outputs: what its file settles, or else what fits it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs, to_builtins

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, worded
from anchorcli.base.shapes import BoxFormat
from anchorcli.detector.coders import DeltaDecoding, DistanceDecoding, YoloDecoding
from anchorcli.detector.dimensions import NARROWEST_ANCHOR
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import UNDECODED
from anchorcli.detector.overrides import apply_overrides
from anchorcli.detector.presets import common_presets_first
from anchorcli.detector.resize import Input, Normalization, place
from anchorcli.io.tensors import real_values
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.decoding.layout.box_forms import BoxesInCellsError
from anchorcli.models.decoding.layout.smoothness import ReshapedError
from anchorcli.models.evidence.adapting import (
    AdaptedPreset,
    adapted_presets,
    contradiction,
    for_model,
    has_stated_channels,
    with_keypoints,
)
from anchorcli.models.evidence.decoded_graph import decodes_alike, read_head
from anchorcli.models.evidence.final_boxes import stated_table
from anchorcli.models.evidence.reading import LETTERBOX, Doubt, ModelReading, class_names, likely
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import QUANTIZED, Model
from anchorcli.models.files.photo import Photo, PhotoView

_SIGMOIDS = {"sigmoid", "logistic"}
_LAYOUT_OPTIONS = {"layout", "boxes", "columns", "activation"}
_REPEATING = 0.25
"""Channels repeat if they vary between anchors by less than this share of their whole variance."""


@dataclass(frozen=True)
class ReadingMaker:
    """Makes the readings of a model, with `Decoder`'s options."""

    model: Model
    photo: Photo | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def sample(self) -> list[Array]:
        """The outputs on the photo or on gray, for what the file leaves to their values."""
        model, photo = self.model, self.photo or Photo.blank(self.model)
        view = photo.stretched
        if model.graph.metadata.presets:  # Their own view, so that this run is the only one.
            view = PhotoView.of(place(LETTERBOX, Input(*model.shape), *photo.shape, model.shape))
        return photo.outputs(model.normalization or Normalization(mean=0, std=255), view)

    @cached_property
    def per_cell(self) -> tuple[int, ...] | None:
        """Each level's anchors per cell, if the outputs' dimensions or values show it."""
        model = self.model
        if model.per_cell or all(len(output.shape) != 4 for output in model.outputs):
            return model.per_cell
        # A raw feature map has no axis for anchors, but its channels' means repeat for each one.
        axes = (0, 2, 3) if model.graph.maps_channels_first else (0, 1, 2)
        outputs = zip(model.outputs, self.sample, strict=True)
        means = [real_values(v.mean(axes), tensor.quant) for tensor, v in outputs if v.ndim == 4]
        for count in range(max(map(len, means)) // NARROWEST_ANCHOR, 1, -1):
            if all(len(mean) % count == 0 for mean in means):
                groups = [mean.reshape(count, -1) for mean in means]
                if all(group.var(0).mean() < _REPEATING * group.var() for group in groups):
                    return (count,) * len(model.levels)
        return None

    @cached_property
    def all(self) -> list[ModelReading]:
        """What the file settles, or else every preset that fits, the likeliest first."""
        model, metadata = self.model, self.model.graph.metadata
        if metadata.anchors is not None:
            return self._from_stored_anchors(metadata.anchors)
        if exported := self._from_exporter():
            return [exported]
        if model.tail.selects:
            return []
        names = dict.fromkeys((*metadata.presets, *common_presets_first()))
        readings = self._fitting(adapted_presets(model, names))
        if model.decodes:
            return self._with_own_anchors(readings)
        return sorted(readings, key=lambda reading: reading.doubt)

    def named(self, name: str, detector: Detector) -> ModelReading:
        """The reading of the user's detector. It is an error if the file contradicts it."""
        model = self.model
        may_settle = model.holds_anchors or model.graph.metadata.task
        own = likely(self.all)[0] if may_settle and self.all else None
        if not (own and own.embedded and own.detector):
            return self.of(name, detector)
        if difference := contradiction(model, own.detector, detector):
            leave_out = worded(cli="Leave out -p and -c", python="Leave out `detector`")
            raise InputError(
                f"the file contradicts {name}: it has {difference}.",
                f"{leave_out}, since the file says what it is.",
                path=model.path,
            )
        return replace(self.of(name, detector), embedded=True)

    def of(self, name: str, detector: Detector, **details: Any) -> ModelReading:
        """The reading of one detector. It is an error if the outputs do not fit it."""
        detector = for_model(self.model, detector)
        if table := stated_table(self.model):
            return ModelReading(name, detector, table, embedded=True)
        decoder = self.decoder(detector)
        return ModelReading(name, decoder.detector, decoder, embedded=self.model.decodes, **details)

    def decoder(self, detector: Detector, outputs: Sequence[Array] = (), **more: Any) -> Decoder:
        """A decoder whose sample is `outputs`, if they are given."""
        model = self.model
        quants = [tensor.quant for tensor in model.outputs]
        options = {"quant": quants, "shape": model.shape, **self.options, **more}
        is_readable = model.decodes and _LAYOUT_OPTIONS.isdisjoint(options)
        if is_readable and (stated := read_head(model, detector)):
            head, keypoints = stated
            detector = with_keypoints(detector, keypoints, head.contents)
            return Decoder(detector, *(outputs or model.run_tail(0)), head=head, **options)
        squashed = isinstance(detector.decoding, YoloDecoding) and model.tail.ops & _SIGMOIDS
        if not model.decodes and not squashed:
            options = {"boxes": "raw", **options}
        decoder = Decoder(detector, *(outputs or self.sample), **options)
        if model.decodes == (decoder.box_form in UNDECODED):
            raise InputError(
                "the model decodes its boxes, but not into a form that is known."
                if model.decodes
                else "the outputs do not look like this detector's raw boxes.",
                "Leave the detector out, so that those which fit are tried.",
                path=model.path,
            )
        return decoder

    def variants(self, reading: ModelReading) -> Iterator[ModelReading]:
        """`reading` with one of the settings changed in which ports and forks most often differ."""
        if not (reading.lattice and reading.detector) or reading.embedded:
            return
        grid, coder = reading.detector.grid, reading.detector.decoding
        changes: list[dict[str, Any]] = [{"offset": 0.5 if grid.offset == 0 else 0}]
        if isinstance(coder, DeltaDecoding) and coder.size == "exp":
            changes.append({"decoding.order": "yxhw" if coder.order == "xywh" else "xywh"})
            changes.append(
                {"decoding.weights": [10, 10, 5, 5] if coder.weights[0] == 1 else [1] * 4}
            )
        for change in changes:
            with suppress(InputError):
                yield self.of(
                    reading.name,
                    from_tables(apply_overrides(to_tables(reading.detector), change)),
                    changes={**reading.changes, **change},
                    is_guess=reading.is_guess,
                    doubt=reading.doubt._replace(is_variant=True),
                )

    def _from_stored_anchors(self, anchors: Floats) -> list[ModelReading]:
        model = self.model
        try:
            tables = to_tables(_recovered(model, anchors, "cycxhw", "input"))
        except InputError:
            table = stated_table(model)
            return [ModelReading(model.name, None, table, embedded=True)] if table else []
        # Both of the formats that store anchors come from libraries that stretch the image.
        tables |= {"resize": {"kind": "stretch"}, **model.graph.metadata.rules}
        if model.normalization:  # What the file states replaces what is usual for its format.
            tables["normalization"] = to_builtins(model.normalization)
        return [replace(self.of(model.name, from_tables(tables)), embedded=True)]

    def _from_exporter(self) -> ModelReading | None:
        """The preset of the file's exporter that its graph bears out, even if it has been cut."""
        model, table = self.model, stated_table(self.model)
        presets = adapted_presets(model, model.graph.metadata.presets)
        if not model.decodes:  # What is left of the graph does not show how wide the boxes are.
            presets = (p for p in presets if has_stated_channels(model, p.detector))
        if model.tail.selects:
            name, detector, changes = next(presets, (model.name, None, {}))[:3]
            return table and ModelReading(name, detector, table, changes, embedded=True)
        readings = (r for r in self._fitting(presets) if not r.doubt.other_classes)
        return next((replace(reading, embedded=True) for reading in self._alike(readings)), None)

    def _fitting(self, presets: Iterable[AdaptedPreset]) -> Iterator[ModelReading]:
        model, are_reshaped = self.model, []
        for name, detector, changes, is_guess, other_size in presets:
            try:
                reading = self.of(name, detector, changes=changes, is_guess=is_guess)
                doubt = Doubt(
                    other_classes=bool(model.classes) and class_names(model, reading) is None,
                    other_head=not model.decodes and self._has_another_head(reading.decoder),
                    changes=len(changes),
                    other_size=other_size,
                )
            except BoxesInCellsError:
                raise
            except InputError as error:
                are_reshaped.append(isinstance(error, ReshapedError))
            else:
                are_reshaped.append(False)
                yield replace(reading, doubt=doubt)
        if are_reshaped and all(are_reshaped):
            raise InputError(
                "its output's values lie channel by channel, but its dimensions say cell by cell.",
                "Export it again, and transpose each feature map before it is reshaped into rows.",
                path=model.path,
            )

    def _has_another_head(self, decoder: Decoder) -> bool:
        if self.per_cell and sorted(self.per_cell) != sorted(decoder.detector.per_cell):
            return True
        # Where the graph has summed the bins, equal values give the middle one.
        plan = decoder.box_plan
        may_be_summed = isinstance(plan.coder, DistanceDecoding) and plan.values.width == 4
        return may_be_summed and not decodes_alike(self.model, decoder, probes=[0])

    def _with_own_anchors(self, fitting: Iterable[ModelReading]) -> list[ModelReading]:
        """For a graph that decodes: the readings whose anchors and formula give what it gives."""
        readings = sorted(fitting, key=lambda reading: reading.doubt)
        if alike := _distinct(self._alike(readings)):
            return alike
        if self.model.precision == QUANTIZED and (only := self._only_head(readings)):
            return [ModelReading(self.model.name, None, only.reader, embedded=True, is_coarse=True)]
        # The boxes need no anchors from us, so all that is left to tell apart is the scores.
        unknown = {r.rules and r.rules.scores: r for r in reversed(readings)}
        return [
            ModelReading(self.model.name, None, reading.reader, embedded=True, doubt=reading.doubt)
            for reading in sorted(unknown.values(), key=lambda reading: reading.doubt)
        ]

    def _only_head(self, readings: Sequence[ModelReading]) -> ModelReading | None:
        """The likeliest reading, if the presets that fit as they are all read the same columns."""
        exporters = self.model.graph.metadata.presets
        plain = [r for r in likely(readings) if not r.changes]
        plain = [r for r in plain if r.name in exporters] or plain
        columns = {(r.roles, r.decoder.score_plan.classes.width) for r in plain}
        return plain[0] if len(columns) == 1 else None

    def _alike(self, readings: Iterable[ModelReading]) -> Iterator[ModelReading]:
        """Those that give what the graph gives, or else those that do so on the graph's anchors."""
        model, misfits, is_found = self.model, [], False
        for reading in readings:
            if not reading.is_guess and decodes_alike(model, reading.decoder):
                is_found = True
                yield reading
            else:
                misfits.append(reading)
        if is_found or not (misfits and model.decodes):
            return
        with suppress(InputError):
            decoder = misfits[0].decoder
            boxes = decoder.read(*model.run_tail(0)).boxes(np.arange(decoder.lattice.total))
            own, changes = _recovered(model, boxes, "xyxy", "pixels"), {"anchors": "the file's own"}
            for start in misfits:
                detector = structs.replace(start.decoder.detector, grid=own.grid, recipe=own.recipe)
                reading = self.of(start.name, detector, changes=changes, doubt=start.doubt)
                if decodes_alike(model, reading.decoder):
                    yield reading


def _recovered(model: Model, boxes: Floats, box_format: BoxFormat, unit: Any) -> Detector:
    # Most files need none of this, and it takes a tenth of their time to import.
    from anchorcli.diagnosis.dumps.dump import AnchorDump
    from anchorcli.diagnosis.dumps.recover import recover

    return recover(AnchorDump.of(boxes, box_format=box_format, unit=unit), model.shape).detector


def _distinct(readings: Iterable[ModelReading]) -> list[ModelReading]:
    """The first of each group of readings that give the same boxes, as YOLOv8 and YOLO11 do."""
    firsts: dict[object, ModelReading] = {}
    for reading in readings:
        own = reading.decoder.detector
        rules = (own.resize, own.normalization, own.decoding, own.scores, own.nms)
        firsts.setdefault(rules, reading)
    return list(firsts.values())
