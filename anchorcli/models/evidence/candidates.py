"""Finding the candidate readings of a model's outputs, from its file alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs

from anchorcli.base.errors import InputError
from anchorcli.detector.anchors import places
from anchorcli.detector.coders import DeltaDecoding, YoloDecoding
from anchorcli.detector.file import Tables, from_tables, to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import UNDECODED
from anchorcli.detector.overrides import apply_overrides
from anchorcli.detector.presets import preset_names, preset_tables
from anchorcli.detector.resize import (
    Input,
    NoResize,
    Stretch,
)
from anchorcli.diagnosis.dumps.dump import AnchorDump
from anchorcli.diagnosis.dumps.recover import recover
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.evidence.final_boxes import postprocess_outputs
from anchorcli.models.evidence.reading import UNLIKELY, ModelReading, class_names
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import Model

_SIGMOIDS = {"sigmoid", "logistic"}


@dataclass(frozen=True)
class ReadingMaker:
    """Makes the readings of a model, on a `sample` of its outputs and with `Decoder`'s options."""

    model: Model
    sample: Sequence[Array]
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def per_cell(self) -> tuple[int, ...] | None:
        """Each level's anchors per cell, if the outputs' dimensions or values show it."""
        model = self.model
        if model.per_cell:
            return model.per_cell
        # A raw feature map has no axis for anchors, but its channels' means repeat for each one.
        axes = (0, 2, 3) if model.graph.maps_channels_first else (0, 1, 2)
        outputs = zip(model.outputs, self.sample, strict=True)
        means = [tensor.real(values).mean(axes) for tensor, values in outputs if values.ndim == 4]
        for count in range(max((len(mean) // 5 for mean in means), default=0), 1, -1):
            if all(len(mean) % count == 0 for mean in means):
                groups = [mean.reshape(count, -1) for mean in means]
                if all(group.var(0).mean() < 0.25 * group.var() for group in groups):
                    return (count,) * len(model.levels)
        return None

    def of(self, name: str, detector: Detector, **details: Any) -> ModelReading:
        """The reading of one detector. It is an error if the outputs do not fit it."""
        model = self.model
        detector = structs.replace(detector, input=_input(model, detector.input))
        if isinstance(detector.resize, NoResize):  # The model has only one input size.
            detector = structs.replace(detector, resize=Stretch())
        if final := postprocess_outputs(model):
            return ModelReading(name, detector, final, embedded=True)
        options = {"quant": [tensor.quant for tensor in model.outputs], **self.options}
        squashed = isinstance(detector.decoding, YoloDecoding) and model.tail.ops & _SIGMOIDS
        if not model.decodes and not squashed:
            options = {"boxes": "raw", **options}
        decoder = Decoder(detector, *self.sample, shape=model.shape, **options)
        if model.decodes == (decoder.box_form in UNDECODED):
            raise InputError(
                "the model decodes its boxes, but not into a form that is known."
                if model.decodes
                else "the outputs do not look like this detector's raw boxes.",
                "Leave the detector out, so that those which fit are tried.",
                path=model.path,
            )
        return ModelReading(name, detector, decoder, embedded=model.decodes, **details)

    def all(self) -> list[ModelReading]:
        """The file's own anchors if it has them, and otherwise every preset that fits."""
        model = self.model
        if stored := self._from_metadata():
            return [stored]
        if model.tail.selects or not model.levels:
            return []
        readings = sorted(self._from_presets(), key=lambda reading: reading.doubt)
        return self._with_own_anchors(readings) if model.decodes else readings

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
                detector = from_tables(apply_overrides(to_tables(reading.detector), change))
                details = {"is_guess": reading.is_guess, "doubt": reading.doubt + 0.015}
                yield self.of(
                    reading.name, detector, changes={**reading.changes, **change}, **details
                )

    def _from_presets(self) -> Iterator[ModelReading]:
        model, seen = self.model, set()
        for name in preset_names():
            tables = preset_tables(name)
            for changes, is_guess in _adaptations(model, tables):
                with suppress(InputError):
                    detector = from_tables(apply_overrides(tables, changes))
                    if not _has_the_grids(model, detector):
                        continue
                    same = (detector.decoding, detector.scores, detector.grid.offset)
                    if is_guess and same in seen:
                        break
                    seen.add(same)
                    # A preset as it ships is the likeliest, above all at its own input size.
                    doubt = 0.002 * (detector.input.shape != model.shape) + 0.004 * len(changes)
                    reading = self.of(name, detector, changes=changes, is_guess=is_guess)
                    if model.classes and class_names(model, reading) is None:
                        doubt += 2 * UNLIKELY
                    if self.per_cell and sorted(self.per_cell) != sorted(detector.per_cell):
                        doubt += UNLIKELY
                    yield replace(reading, doubt=doubt)
                    break

    def _from_metadata(self) -> ModelReading | None:
        metadata, name = self.model.graph.metadata, self.model.name
        if metadata.anchors is None:
            return None
        try:
            dump = AnchorDump.of(metadata.anchors, box_format="cycxhw", unit="input")
            tables = to_tables(recover(dump, self.model.shape).detector)
        except InputError:
            final = postprocess_outputs(self.model)
            return final and ModelReading(name, None, final, embedded=True)
        # Both of the formats that store anchors come from libraries that stretch the image.
        tables |= {"resize": {"kind": "stretch"}, **metadata.rules}
        return replace(self.of(name, from_tables(tables)), embedded=True)

    def _with_own_anchors(self, readings: Sequence[ModelReading]) -> list[ModelReading]:
        """For a graph that decodes: the readings whose anchors and formula give what it gives."""
        if exact := [r for r in readings if not r.is_guess and self._decodes_alike(r)]:
            return exact
        recovered = []
        with suppress(InputError, StopIteration):
            decoder = next(r.reader for r in readings if isinstance(r.reader, Decoder))
            boxes = decoder.read(*self.model.run_tail(0)).boxes(np.arange(decoder.lattice.total))
            own = recover(AnchorDump.of(boxes, box_format="xyxy", unit="pixels"), self.model.shape)
            for reading in readings:
                assert reading.detector
                geometry = {"grid": own.detector.grid, "recipe": own.detector.recipe}
                detector = structs.replace(reading.detector, **geometry)
                changes = {"anchors": "the file's own"}
                recovered.append(
                    self.of(reading.name, detector, changes=changes, doubt=reading.doubt)
                )
        if alike := [reading for reading in recovered if self._decodes_alike(reading)]:
            return alike
        # The boxes need no anchors from us, so all that is left to tell apart is the scores.
        unknown = {r.rules and r.rules.scores: r for r in reversed(readings)}
        return [
            ModelReading(self.model.name, None, reading.reader, embedded=True, doubt=reading.doubt)
            for reading in sorted(unknown.values(), key=lambda reading: reading.doubt)
        ]

    def _decodes_alike(self, reading: ModelReading) -> bool:
        decoder = reading.reader
        assert isinstance(decoder, Decoder)
        anchors, coder = np.arange(decoder.lattice.total), decoder.box_plan.coder
        steps = [tensor.quant[0] for tensor in self.model.outputs if tensor.quant]
        step = max(steps, default=0) * max(decoder.box_plan.unit)
        for value in (0, 0.5):
            theirs = decoder.read(*self.model.run_tail(value)).boxes(anchors)
            values = np.full((len(anchors), coder.box_width), float(value))
            ours = coder.decode(values, places(decoder.lattice, anchors))
            if steps:  # Quantization also cuts off boxes that reach far past the input.
                inside = ((ours >= 0) & (ours <= self.model.shape[::-1] * 2)).all(1)
                ours, theirs = ours[inside], theirs[inside]
            slack = 0.05 + 2 * step + (ours[:, 2:] - ours[:, :2]) * (0.05 if steps else 0.002)
            if (np.abs(theirs - ours) > np.tile(slack, 2)).any():
                return False
        return True


def _input(model: Model, own: Input) -> Input:
    """The detector's `input` table at the model's shape, which the network evidently takes."""
    multiple = 1 if any(side % own.multiple_of for side in model.shape) else own.multiple_of
    return Input(*model.shape, multiple, own.fixed)


def _adaptations(model: Model, tables: Tables) -> Iterator[tuple[dict[str, Any], bool]]:
    """Overrides that might give a preset the model's grids, and whether they lose its sizes."""
    yield {}, False
    strides = list(model.strides)
    cleared = {f"grid.{key}": None for key in ("levels", "last_convs") if key in tables["grid"]}
    yield {"strides": strides, **cleared}, False
    with suppress(InputError):
        preset = from_tables(tables)
        counts = model.per_cell or preset.per_cell[:1] * len(strides)
        if preset.recipe.has_sizes and (model.per_cell or len(set(preset.per_cell)) == 1):
            sizes = [[[3 * stride] * 2] * n for stride, n in zip(strides, counts, strict=True)]
            yield {"strides": strides, **cleared, "anchors": {"kind": "table", "wh": sizes}}, True


def _has_the_grids(model: Model, detector: Detector) -> bool:
    rows, columns = map(detector.grid.cells, model.shape)
    counts = detector.per_cell if model.per_cell else [0] * len(rows)
    theirs = zip(model.levels, model.per_cell or [0] * len(model.levels), strict=True)
    ours = zip(rows, columns, counts, strict=True)
    return sorted(ours) == sorted((level.rows, level.columns, n) for level, n in theirs)
