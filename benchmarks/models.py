"""`identify` and `decode` on real model files, beside a script that only runs the model once.

The script decodes nothing, so it is a floor rather than a rival. Unless the file states its
detector and normalization, `decode` also runs the model on moved copies of the photo to test them.
Our boxes must agree with those of the model's makers, which `models.json` records.
"""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from anchorcli import decode_model, identify_model
from anchorcli.base.boxes import aligned_iou
from benchmarks.harness import (
    ANCHORCLI,
    SHARED,
    Comparison,
    Usage,
    figure,
    process,
    script,
    seconds,
)

MODELS = SHARED / "models"
PEER = "a script that only runs it once"

SCRIPT = """
import os, sys
import numpy as np
from PIL import Image

model, photo, height, width = sys.argv[1:]
pixels = np.asarray(Image.open(photo).convert("RGB").resize((int(width), int(height))))[None]
if model.endswith(".onnx"):
    import onnxruntime
    session = onnxruntime.InferenceSession(model)
    [first] = session.get_inputs()
    pixels = pixels.transpose(0, 3, 1, 2) if first.shape[1] == 3 else pixels
    session.run(None, {first.name: pixels.astype(np.float32)})
else:
    from ai_edge_litert.interpreter import Interpreter
    interpreter = Interpreter(model, num_threads=os.cpu_count())
    interpreter.allocate_tensors()
    [first] = interpreter.get_input_details()
    pixels = pixels.transpose(0, 3, 1, 2) if first["shape"][1] == 3 else pixels
    interpreter.set_tensor(first["index"], pixels.astype(first["dtype"]))
    interpreter.invoke()
"""

PREDICT = """
import os, sys
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
from ultralytics import YOLO
assert len(YOLO(sys.argv[1], task="detect").predict(sys.argv[2])[0])
"""
STATED = {
    "YOLOv8n in ONNX": ("yolov8n_quantized.onnx", 640),
    "YOLO11n in int8 TFLite": ("yolo11n_int8_input.tflite", 224),
}


class Case:
    """A model, the photo that it is run on, and what its makers found there."""

    def __init__(self, name: str) -> None:
        known = json.loads((MODELS / "models.json").read_text())[name]
        photo = "page.png" if "layout" in name else "astronaut-wide.png"
        self.path, self.photo = MODELS / name, MODELS / "photos" / photo
        self.sides, self.expected = known["input"]["shape"], np.array(known["boxes"][photo])
        self.shape = "x".join(map(str, self.sides)) if "dynamic" in name else None
        self.options = ["--shape", self.shape] if self.shape else []

    def decoded(self) -> Usage:
        """The `decode` process. It may refuse, but it must not give wrong boxes."""
        arguments = self.path, "--image", self.photo, *self.options
        done = process(ANCHORCLI, "decode", *arguments, repeats=3, codes=(0, 1, 2))
        if not done.code:
            header, *rows = (line.split("\t") for line in done.output.splitlines())
            boxes = np.array([row[header.index("x1") :][:4] for row in rows], float)
            best = self.expected[self.expected[:, 4].argmax(), :4]
            assert aligned_iou(boxes, best).max() >= 0.8, self.path
        return done

    def run_once(self) -> Usage:
        return script(SCRIPT, self.path, self.photo, *self.sides)


def page() -> Iterator[Comparison]:
    if MODELS.is_dir():
        case = Case("yolov5n_raw.onnx")
        ours = case.decoded()
        assert not ours.code
        job = "`decode MODEL --image`, YOLOv5n's raw heads in ONNX"
        yield Comparison(job, ours.seconds, PEER, case.run_once().seconds)
        for title, (name, side) in STATED.items():
            path, photo = SHARED / "exports" / name, SHARED / "exports/photos/dog.jpg"
            ours = process(ANCHORCLI, "decode", path, "--image", photo)
            assert "dog" in ours.output
            job = f"`decode MODEL --image`, Ultralytics' {title}"
            theirs = script(PREDICT, path, photo).seconds
            yield Comparison(job, ours.seconds, "Ultralytics' `predict`", theirs)
            yield Comparison(
                job, ours.seconds, PEER, script(SCRIPT, path, photo, side, side).seconds
            )


def report() -> None:
    if not MODELS.is_dir():
        print(f"\nThe models are skipped: there is no {MODELS}.")
        return
    print("\n| Model | `identify` | `decode` | Script | `identify_model()` | `decode_model()` |")
    print("|---|" + "--:|" * 5)
    for case in map(Case, sorted(json.loads((MODELS / "models.json").read_text()))):
        named = process(ANCHORCLI, "identify", case.path, *case.options, repeats=3, codes=(0, 1))
        decoded = case.decoded()
        cells = [figure(run.seconds) for run in (named, decoded, case.run_once())]
        cells.append(figure(seconds(partial(identify_model, case.path, shape=case.shape), 2)))
        call = partial(decode_model, case.path, case.photo, shape=case.shape)
        cells.append("refused" if decoded.code else figure(seconds(call, 1)))
        print(f"| {case.path.name} | {' | '.join(cells)} |", flush=True)
