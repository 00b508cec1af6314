"""Loading a detector from a preset's name, a file or a model."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from anchorcli.base.arguments import checked
from anchorcli.base.files import PathLike, check_ending, model_format, whole_file
from anchorcli.base.shapes import ShapeLike
from anchorcli.detector.file import to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import DEFAULT_PRESET, preset_names, preset_source
from anchorcli.detector.source import Source
from anchorcli.models.formats import is_checkpoint, refuse_other_formats


class TorchModule(Protocol):
    """A `torch.nn.Module`, described without importing torch."""

    def modules(self) -> Iterable[Any]: ...


@checked
def load(
    source: PathLike | TorchModule = DEFAULT_PRESET,
    settings: Mapping[str, Any] | None = None,
    *,
    hyp: PathLike | None = None,
    **shorthands: Any,
) -> Detector:
    """The detector of a preset's name, a config or checkpoint, or a live torchvision model.

    `shorthands` are the command line's overrides, such as `sizes=[16, 32, 64, 128, 256]`, and
    `settings` its `--set`, such as `{"matching.positive": 0.6}`. `hyp` is a file of training
    settings of YOLOv5, YOLOv7 or Ultralytics.
    """
    return with_hyp(find_source(source), hyp).edited({**shorthands, **(settings or {})})[0]


@checked
def save(detector: Detector, path: PathLike) -> None:
    """Write a detector file, whole or not at all."""
    check_ending(path, ".toml")
    with whole_file(path) as file:
        file.write(to_toml(detector).encode())


def find_source(source: PathLike | TorchModule) -> Source:
    """A preset, unless `source` is a model, or is no preset's name and looks like a path."""
    if not isinstance(source, str | os.PathLike):
        from anchorcli.configs.torchvision_model import read_torchvision_model

        return read_torchvision_model(source)
    if isinstance(source, str) and (
        source in preset_names() or not (os.path.exists(source) or set(source) & set("./\\#"))
    ):
        return preset_source(source)
    return read_config(source)


def with_hyp(source: Source, hyp: PathLike | None) -> Source:
    """`source`, with the training settings in the file `hyp`, if one is given."""
    if hyp is None:
        return source
    from anchorcli.configs.yolov5.hyp import apply_hyp

    return apply_hyp(source, hyp)


@checked
def read_config(
    path: PathLike, *, hyp: PathLike | None = None, shape: ShapeLike | None = None
) -> Source:
    """A detector file, a config, a checkpoint or a model file, unchecked. No code in it is run.

    `FILE#NAME` picks one of several sets of anchors in a file. `hyp` is as in `load`. `shape` is
    for a model file whose input has no fixed size.
    """
    refuse_other_formats(path)
    if is_checkpoint(path):
        from anchorcli.models.checkpoints.source import checkpoint_source

        return with_hyp(checkpoint_source(os.fspath(path)), hyp)
    if model_format(path):
        from anchorcli.models.evidence.config import model_source

        return with_hyp(model_source(path, shape), hyp)
    from anchorcli.configs.frameworks import read_any

    return with_hyp(read_any(os.fspath(path)), hyp)
