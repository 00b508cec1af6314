"""A checkpoint in the place of a config."""

import re
from dataclasses import replace
from typing import Any, NoReturn

from anchorcli.base.errors import worded
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line, Source
from anchorcli.models.checkpoints.archive import open_archive
from anchorcli.models.checkpoints.pickles import fields
from anchorcli.models.checkpoints.yolo import class_names, read_yolo, saved_model

_QUOTED = re.compile(r"""'[^'\n]*'|"[^"\n]*\"""")


class _CheckpointReading(Reading):
    """A reading that opens no file that a checkpoint names."""

    def inherit(self, name: str, line: Line) -> NoReturn:
        raise line.error("its config builds on other files.", "Pass that config itself.")


def checkpoint_source(name: str) -> Source:
    """The detector in the checkpoint at `FILE` or `FILE#NAME`."""
    reading = _CheckpointReading(name, text="")
    with open_archive(reading.path) as archive:
        if model := saved_model(archive.root):
            return read_yolo(reading, archive, model)
        return _read_mmdetection(reading, fields(fields(archive.root).get("meta")))


def _read_mmdetection(reading: Reading, meta: dict[str, Any]) -> Source:
    """MMDetection saves its whole config as text: as `cfg`, or as `config` before version 3."""
    from anchorcli.configs.mmdetection.model import read

    text = meta.get("cfg") or meta.get("config")
    if not isinstance(text, str) or len(text) > MAX_CONFIG_BYTES:
        raise reading.start.error(
            "it holds only weights, and nothing that says what their anchors are.",
            "Pass the config that it was trained with, an ONNX or TFLite export, or a preset "
            + worded(cli="with -p.", python="by its name."),
        )
    # Messages quote a config, so its paths are blanked. Version 1 starts with the file's own.
    text = re.sub(r"\A[^\n=]*\.py\n", "\n", text)
    reading.text = _QUOTED.sub(lambda found: "''" if set(found[0]) & set("/\\") else found[0], text)
    names = fields(meta.get("dataset_meta")).get("classes") or meta.get("CLASSES")
    return replace(reading.run(read), classes=class_names(names))
