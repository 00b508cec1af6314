"""The words in a generated C file: its opening comment, and the names of its classes."""

import re
import textwrap
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

import numpy as np

from anchorcli import __version__
from anchorcli.base.text import counted
from anchorcli.detector.resize import Letterbox, NoResize, Normalization, ShortSide
from anchorcli.models.decoding.columns import dimensions_text
from anchorcli.models.decoding.origin import ModelOrigin

if TYPE_CHECKING:
    from anchorcli.models.decoding.decoder import Decoder

# What could end the comment, open another, or continue a line with a backslash or a trigraph.
_UNSAFE = re.compile(r"[^ -~]|\\|\*(?=/)|(?<=/)\*|\?(?=\?)")


def opening_comment(decoder: "Decoder", normalization: str | None) -> str:
    """What the file is for, how to feed its model, and the outputs that it takes."""
    origin, shape, part = decoder.origin, decoder.lattice.shape, decoder.box_plan.values
    own = None if normalization else decoder.detector.normalization
    unknown = "The outputs do not show it. Use the one that the model was trained with."
    axes = "batch, " + ("channel, row, column" if origin.axes == "NCHW" else "row, column, channel")
    facts = {
        # A Windows path may have either separator, so this drops the folders on every system.
        "Model": PureWindowsPath(origin.file).name,
        "Detector": PureWindowsPath(origin.detector).name or decoder.detector.description,
        "Evidence": origin.evidence,
        "Input": f"{shape} (height x width), with {counted(decoder.lattice.total, 'anchor')}.",
        "Input tensor": origin.dtype and f"{origin.dtype}, {origin.axes} ({axes}).",
        "Resize": _resize_words(decoder),
        "Normalization": f"{own}, with {own.pad} in any padding"
        if own
        else normalization or unknown,
        "Stored value": own and origin.dtype and _stored_value(own, origin),
    }
    lines = [
        f"Turns a detector's raw outputs into detections. Written by anchorcli {__version__}.",
        "",
    ]
    for label, text in facts.items():
        if text:
            lines += textwrap.wrap(_UNSAFE.sub("_", f"{label}: {text}"), 96, subsequent_indent="  ")
    lines.append("")
    for position, (tensor, quant) in enumerate(zip(part.tensors, part.quants, strict=True)):
        scaled = f", scale {quant[0]:.9g}, zero point {quant[1]:g}" if quant else ""
        dtype = decoder.stored_types[position]
        lines.append(f"outputs[{position}]: {dimensions_text(tensor)} {dtype}{scaled}")
    return "\n * ".join(lines).replace(" \n", "\n")


def string_literal(text: str) -> str:
    """`text` as a C string in UTF-8. A question mark is escaped since it can start a trigraph."""
    escaped = re.sub(
        rb'[^ -~]|["?\\]', lambda m: b"\\%03o" % ord(m[0]), text.encode(errors="replace")
    )
    return f'"{escaped.decode()}"'


def only_pads(decoder: "Decoder") -> bool:
    """Whether an image is left unscaled if padding it gives the input's shape."""
    resize = decoder.detector.resize
    if isinstance(resize, Letterbox):
        return resize.prefer_padding
    return isinstance(resize, NoResize) and not decoder.shape_was_given


def _resize_words(decoder: "Decoder") -> str:
    shape, resize = decoder.lattice.shape, decoder.detector.resize
    words = f"Stretch the image to {shape}."
    if isinstance(resize, Letterbox | ShortSide):
        place = "in the center" if getattr(resize, "align", None) == "center" else "at the top left"
        words = f"Scale the image to fit inside {shape}, keeping its aspect ratio. "
        words += f"Put it {place}, and pad the rest."
    if isinstance(resize, Letterbox) and resize.enlarge_to:
        words += f" Enlarge it only until its short side is {resize.enlarge_to}."
    if isinstance(resize, ShortSide):
        cap = f" and the long one at most {resize.max_long}" if resize.max_long else ""
        words += f" But if making its short side {resize.short}{cap} "
        words += f"gives a size that pads to {shape}, use that scale."
    if only_pads(decoder):
        words += f" But if padding its sides to multiples of {decoder.detector.input.multiple_of} "
        words += f"gives {shape}, only pad it."
    return words


def _stored_value(normalization: Normalization, origin: ModelOrigin) -> str:
    """The formula from a pixel to the input tensor's number, by channel if they differ."""
    scale, zero = origin.quant or (1, 0)
    means, stds = (np.broadcast_to(n, 3) for n in (normalization.mean, normalization.std))
    is_whole = np.issubdtype(origin.dtype, np.integer)
    formulas = [
        _formula(mean - zero * std * scale, std * scale, is_whole=is_whole)
        for mean, std in zip(means, stds, strict=True)
    ]
    channels = normalization.channels.upper()
    words = ", ".join(f"{formula} for {c}" for formula, c in zip(formulas, channels, strict=True))
    words = formulas[0] if len(set(formulas)) == 1 else words
    if is_whole and "round" in words:
        words += f", kept from {np.iinfo(origin.dtype).min} to {np.iinfo(origin.dtype).max}"
    return f"{words}, where a pixel is from 0 to 255 and the channels are in the order {channels}."


def _formula(black: float, step: float, *, is_whole: bool) -> str:
    """(pixel - `black`) / `step`, in the simplest form that stores the same numbers."""
    pixels = np.arange(256)
    if is_whole and (np.rint((pixels - black) / step) == pixels - round(black)).all():
        black, step = round(black), 1
    words = f"pixel {'-' if black > 0 else '+'} {abs(black):.7g}" if black else "pixel"
    if step == 1 and (not is_whole or black == round(black)):
        return words
    words = f"{f'({words})' if black else words} / {step:.7g}"
    return f"round({words})" if is_whole else words
