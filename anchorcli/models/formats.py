"""Model files that cannot be run here, by their endings, and what to pass in their place."""

import os
from pathlib import Path

from anchorcli.base.errors import InputError, worded
from anchorcli.base.files import PathLike
from anchorcli.base.text import shell_word

_CHECKPOINT_ENDINGS = (".pt", ".pth", ".ckpt", ".pth.tar")
_ORIGINAL = "the ONNX or TFLite file that it was converted from, or the checkpoint"
_OTHER_FORMATS = {
    (".xml", "_openvino_model"): ("OpenVINO", _ORIGINAL),
    (".param", ".ncnn.bin", "_ncnn_model"): ("NCNN", _ORIGINAL),
    (".engine", ".trt", ".plan"): ("TensorRT", _ORIGINAL),
    (".mlmodel", ".mlpackage"): ("Core ML", _ORIGINAL),
    (".torchscript", ".ptl"): ("TorchScript", "an ONNX export, or the checkpoint"),
    (".mnn", ".rknn", ".hef", ".dlc", ".kmodel", ".pte", ".espdl"): (
        "an edge runtime",
        _ORIGINAL,
    ),
    (".pdmodel", ".pdiparams", ".pdparams", "_paddle_model"): ("Paddle", "an ONNX export"),
    (".pb", "_saved_model", ".h5", ".keras"): ("TensorFlow", "its config, or a TFLite export"),
    (".weights",): ("Darknet", "its .cfg file as the config"),
    (".caffemodel",): ("Caffe", "its .prototxt file as the config"),
    (".pkl", ".safetensors"): ("saved weights", "its config, or an ONNX export"),
}


def is_checkpoint(path: PathLike) -> bool:
    """Whether `FILE` or `FILE#NAME` ends like a file that PyTorch saved."""
    name = Path(path).name.lower()
    return any(part.endswith(_CHECKPOINT_ENDINGS) for part in (name, name.rpartition("#")[0]))


def refuse_other_formats(path: PathLike) -> None:
    """Say what to pass in place of a model in a format that is not read at all."""
    for endings, (owner, instead) in _OTHER_FORMATS.items():
        if Path(path).name.lower().endswith(endings):
            raise InputError(
                f"it is named like a file of {owner}, which anchorcli does not read.",
                f"Pass {instead}. A model's outputs can also be saved as NPY files, and decoded.",
                path=path,
            )


def require_runnable(path: PathLike) -> None:
    """Refuse a model that only its framework can run, and say how to export it."""
    refuse_other_formats(path)
    if not is_checkpoint(path):
        return
    from anchorcli.models.checkpoints.source import checkpoint_source

    word = shell_word(os.fspath(path))
    source = checkpoint_source(os.fspath(path))
    if source.details.get("release"):
        how = f"`yolo export model={word} format=onnx`"
    elif source.details.get("preset") == "yolov7":
        how = f"`python export.py --weights {word} --grid` in its repository"
    elif source.details.get("preset"):
        how = f"`python export.py --weights {word} --include onnx` in its repository"
    else:
        how = "MMDeploy or its repository's own script"
    as_config = worded(cli=f"-c {word}", python=f"load({os.fspath(path)!r})")
    raise InputError(
        "only its framework can run a checkpoint.",
        f"Export it with {how}, and pass the ONNX file. For its anchors, or to decode outputs "
        f"that you saved, use {as_config}.",
        path=path,
    )
