"""The detector of a live torchvision model, read from its attributes without importing torch.

A model does not state its strides, so its backbone is run on an empty batch, which gives the
feature maps' sizes at no cost. The result is then compared with the model's own anchors.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise, product
from math import ceil, exp, log2
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.configs.levels import one_or_each
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.presets import preset_tables
from anchorcli.detector.source import Source

_STRIDE_PROBE = Shape(1024, 1024)
"""Every stride divides these sides, so they give the strides exactly."""
_ROUNDING_PROBE = Shape(613, 1001)
"""No stride divides these sides, so they show how each level rounds."""
_SAME_PIXELS = 0.01
"""The model's anchors are float32, and any change to a recipe moves them by far more than this."""


class _Run(NamedTuple):
    """What the model makes at one input shape: each level's rows and columns, and the anchors."""

    shape: Shape
    grids: list[Shape]
    anchors: Any


def read_torchvision_model(module: Any) -> Source:
    """The first torchvision detector in `module`, which may be a wrapper such as DataParallel."""
    model = next(filter(_is_detector, getattr(module, "modules", list)()), None)
    if model is None:
        raise InputError(
            f"`source` cannot be this {type(module).__name__}: it holds no torchvision detector.",
            "Pass a preset's name, a config's path, or a model of torchvision.models.detection.",
        )
    head = getattr(model, "rpn", model)
    generator = head.anchor_generator
    one_stage = "ssd300" if hasattr(generator, "steps") else "retinanet"
    preset = one_stage if head is model else "fasterrcnn"
    tables = preset_tables(f"torchvision-{preset}")
    tables["description"] = f"torchvision's {type(model).__name__}"
    shape = _read_transform(tables, model.transform)
    with _evaluating(model):
        shapes = [shape] if model.transform.fixed_size else [_STRIDE_PROBE, shape]
        runs = [_run(model, generator, shape) for shape in shapes]
        if not model.transform.fixed_size:
            # Some backbones take only multiples of their stride.
            with suppress(InputError):
                runs.append(_run(model, generator, _ROUNDING_PROBE))
    _read_geometry(tables, generator, runs, model.transform.size_divisible)
    _read_rules(tables, head)
    if second_stage := getattr(model, "roi_heads", None):
        tables["nms"]["max_final_detections"] = second_stage.detections_per_img
    return Source(type(model).__name__, _plain(tables))


def _is_detector(module: Any) -> bool:
    head = getattr(module, "rpn", module)
    return hasattr(head, "anchor_generator") and hasattr(module, "transform")


def _read_transform(tables: Tables, transform: Any) -> Shape:
    """Fill in `input` and `resize`, and return the default shape."""
    pad_to = transform.size_divisible
    if transform.fixed_size:
        width, height = transform.fixed_size
        tables["resize"] = {"kind": "stretch"}
        if width % pad_to or height % pad_to:
            del tables["resize"]  # No kind of resize stretches and then pads.
    else:
        height, width = min(transform.min_size[-1], transform.max_size), transform.max_size
        tables["resize"] = {"kind": "short-side", "rounding": "floor", "pad_to": pad_to}
        tables["resize"] |= {"short": transform.min_size[-1], "max_long": width}
        if len(transform.min_size) > 1:
            tables["training"] = {"sizes": list(transform.min_size)}
    shape = Shape(round_up_to(height, pad_to), round_up_to(width, pad_to))
    tables["input"] = {**shape._asdict(), "fixed": bool(transform.fixed_size)}
    return shape


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Keep batch normalization from learning from our inputs, and restore each module's mode."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


def _run(model: Any, generator: Any, shape: Shape) -> _Run:
    weights = next(model.backbone.parameters())
    # A backbone that reshapes with -1, as transformers do, needs a real image.
    for batch in (0, 1):
        images = weights.new_zeros(batch, len(model.transform.image_mean), *shape)
        try:
            found = model.backbone(images)
            maps = [m.float() for m in (found.values() if isinstance(found, dict) else [found])]
            [anchors] = generator(SimpleNamespace(tensors=images, image_sizes=[shape]), maps)
        except (RuntimeError, AssertionError, ValueError) as error:
            failure = error
        else:
            return _Run(shape, [Shape(*each.shape[-2:]) for each in maps], anchors.cpu().numpy())
    raise InputError(
        f"the model fails on an input of {shape}: {str(failure).splitlines()[0]}",
        "Check that it runs, with one group of anchor sizes per feature map.",
    ) from failure


def _read_geometry(tables: Tables, generator: Any, runs: Sequence[_Run], pad_to: int) -> None:
    """Fill in `grid` and `anchors` with the first candidates that give the model's anchors."""
    fixed = tables["input"]["fixed"]
    for evidence in (runs, runs[:2]):
        if len(evidence) < 3 and not fixed:
            # Its levels round in different ways, so only its padded shapes can be described.
            tables["input"]["multiple_of"] = pad_to
        for grid, recipe in product(_grids(generator, runs[0]), _recipes(generator)):
            tables |= {"grid": grid, "anchors": recipe}
            if all(_reproduces(tables, run) for run in evidence):
                return
    raise InputError(
        f"the anchors of this model's {type(generator).__name__} differ from torchvision's own.",
        "Save them as an array, and pass that to `recover`.",
    )


def _grids(generator: Any, run: _Run) -> Iterator[Tables]:
    side, steps = run.shape.width, getattr(generator, "steps", None)
    columns = [grid.width for grid in run.grids]
    if hasattr(generator, "steps"):
        placing = {"step": "stride" if steps else "side/grid", "offset": 0.5}
    else:
        placing = {"step": "floor(side/grid)", "offset": 0}
    # The smallest power of two that gives no more cells than there are.
    strides = list(steps or (2 ** ceil(log2(side / cells)) for cells in columns))
    # SSD's last levels may come from convolutions without padding.
    convs = [{"kernel": a - b + 1} for a, b in pairwise(columns)] if steps else []
    for rounding in ("ceil", "floor"):
        for first in range(len(convs), -1, -1):
            yield {"strides": strides, "rounding": rounding, "last_convs": convs[first:], **placing}


def _recipes(generator: Any) -> Iterator[Tables]:
    ratios = one_or_each([list(map(float, group)) for group in generator.aspect_ratios])
    if hasattr(generator, "steps"):
        scales = [round(float(scale), 12) for scale in generator.scales]
        levels = len(generator.aspect_ratios)
        sizes = {"min_sizes": scales[:levels], "max_sizes": scales[1 : levels + 1]}
        recipe = {"kind": "ssd", "unit": "input", "limit_to_input": generator.clip, **sizes}
        yield recipe | ({"ratios": ratios} if ratios else {})
        return
    groups = [list(map(float, group)) for group in generator.sizes]
    yield {
        "kind": "scaled",
        "sizes": [group if group[1:] else group[0] for group in groups],
        "ratios": ratios,
        "ratio_form": "h/w",
        "snap": "half-sides",
    }
    # The generator computes `cell_anchors` once, so changing its `sizes` later has no effect.
    corners = [level.tolist() for level in generator.cell_anchors]
    yield {"kind": "table", "wh": [[[c - a, d - b] for a, b, c, d in level] for level in corners]}


def _reproduces(tables: Tables, run: _Run) -> bool:
    with suppress(InputError):
        geometry = {name: tables[name] for name in ("version", "input", "grid", "anchors")}
        boxes = from_tables(_plain(geometry)).anchors(run.shape).boxes
        return boxes.shape == run.anchors.shape and np.allclose(
            boxes, run.anchors, atol=_SAME_PIXELS
        )
    return False


def _read_rules(tables: Tables, head: Any) -> None:
    """Replace the preset's thresholds with those of a detector or of its proposal network."""
    is_rpn, matcher = hasattr(head, "_post_nms_top_n"), getattr(head, "proposal_matcher", None)
    tables["scores"].pop("min", None)
    if head.score_thresh:
        tables["scores"]["min"] = head.score_thresh
    if is_rpn:
        kept, candidates = head._post_nms_top_n["testing"], head._pre_nms_top_n["testing"]
        tables["nms"]["min_size"] = head.min_size
    else:
        kept, candidates = head.detections_per_img, head.topk_candidates
    tables["nms"] |= {"iou": head.nms_thresh, "max_detections": kept, "max_candidates": candidates}
    if matcher is None:
        # FCOS assigns by position, and measures distances in anchor sizes.
        del tables["matching"], tables["decoding"]
        tables["scores"] |= {"objectness": True, "geometric_mean": True}
        if tables["anchors"].get("sizes") == tables["grid"]["strides"]:
            tables["decoding"] = {"kind": "distances", "clip": True}
        return
    low_quality = "promote-ties" if matcher.allow_low_quality_matches else "none"
    if any(kind.__name__ == "SSDMatcher" for kind in type(matcher).__mro__):
        low_quality = "best-last-wins"
    tables["matching"] = {
        "kind": "iou",
        "positive": matcher.high_threshold,
        "negative": matcher.low_threshold,
        "low_quality": low_quality,
    }
    coder = head.box_coder
    tables["decoding"]["weights"] = list(coder.weights)
    tables["decoding"]["max_growth"] = round(exp(coder.bbox_xform_clip), 6)


def _plain(tables: Tables) -> Tables:
    """`tables` with Python's numbers in place of any of NumPy's that the model was given."""
    plain: Tables = msgspec.to_builtins(tables, enc_hook=lambda number: number.item())
    return plain
