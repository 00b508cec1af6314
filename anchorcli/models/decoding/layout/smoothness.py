"""Choosing among the layouts that the dimensions allow, and testing the one that they state.

A convolution's channel changes little from one cell to the next, so the right reading is the
smoothest one.
"""

from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import product
from math import prod, sqrt

import numpy as np

from anchorcli.base.arrays import SAMPLE_SIZE, Floats, Ints, sample_rows
from anchorcli.base.errors import InputError, option
from anchorcli.detector.dimensions import is_flat
from anchorcli.detector.output_rules import Layout
from anchorcli.models.decoding.columns import Block, Columns
from anchorcli.models.decoding.frame import LARGEST_VALUE
from anchorcli.models.decoding.layout.axes import Output, row_layout, row_layout_first
from anchorcli.models.decoding.layout.decoded import followed_format

_Offset = tuple[int, int]

# A cell is compared with those that lie this many rows and columns before it. Any one of them can
# be the least alike in a regular pattern, as the cell above is on stripes.
_NEIGHBORS = ((1, 0), (0, 1), (1, 1), (2, 2), (4, 4))
# The leads, in standard errors, that overrule the dimensions. On 23 public models and 55 photos,
# blank images and patterns, no wrong layout or cut into levels reached them.
_OTHER_LAYOUT, _OTHER_CUT = 3, 5
# Stripes can give a wrong cut the lead, but the present cut is far smoother at the distance
# at which they repeat. It led there by over 12 on synthetic patterns, and by 4 at most when it
# was itself the wrong cut of six models' outputs.
_PERIODS, _REPEATING = range(2, 9), 8


class ReshapedError(InputError):
    """A tensor's values lie in another order than its dimensions say."""


def settle_axes(
    outputs: list[Output], channels_first: bool, notes: list[str]
) -> tuple[list[Output], list[Layout]]:
    """The outputs, with joined ones cut into levels as their values show, and their layouts."""
    own_notes: list[str] = []
    layouts = _settle_layouts(outputs, channels_first, own_notes)
    if not (cut := _smoother_cut(outputs, layouts)):
        notes += own_notes
        return outputs, layouts
    layout, reverse = cut
    order = " in reverse order" if reverse else ""
    notes.append(f"read the levels{order} as {layout}, by their values; {option('layout')} sets it")
    return [replace(o, stacked=True, reverse=reverse) for o in outputs], [layout] * len(outputs)


def _settle_layouts(outputs: list[Output], channels_first: bool, notes: list[str]) -> list[Layout]:
    """Each output's layout: by its dimensions, then by its values, then as in the framework."""
    lattice = outputs[0].lattice
    several = any(level.per_cell > 1 for level in lattice.levels)
    # Frameworks join levels as rows, unless a cell's single anchor lets them just flatten each.
    channels_first = channels_first and not (several and outputs[0].joined)
    default: Layout = "channels-first" if channels_first else row_layout(lattice)
    preferred = list(dict.fromkeys((default, *row_layout_first(lattice))))
    preferred = preferred if several else preferred[:2]
    allowed = [output.layouts for output in outputs]
    common = set(preferred).intersection(*allowed)
    chosen = [next(x for x in preferred if x in (common or own)) for own in allowed]

    smoother = _smoother_layout(outputs, chosen, preferred)
    tables = [layout for output, layout in zip(outputs, chosen, strict=True) if output.tabular]
    # A table's rows may run cell by cell or base by base: exports of one model have either.
    rows = tables == chosen and "channels-first" not in (smoother, *chosen)
    if smoother and (smoother in common or rows):
        notes.append(f"read the tensors as {smoother}, by their values; {option('layout')} sets it")
        return [smoother] * len(outputs)
    if smoother:
        raise ReshapedError(
            f"the values lie as in a {smoother} tensor, but the dimensions say {chosen[0]}: "
            "it may have been reshaped where it should have been transposed.",
            f"Pass {option('layout', smoother)} to follow the values, "
            f"or {option('layout', chosen[0])} to follow the dimensions.",
        )
    if len(common) > 1 and any(output.width > 1 for output in outputs):
        notes.append(f"the dimensions allow several layouts: assumed {option('layout', chosen[0])}")
    elif not channels_first and "channels-first" in tables:
        notes.append("read a transposed tensor, with one column per anchor")
    return chosen


def _smoother_cut(outputs: list[Output], layouts: list[Layout]) -> tuple[Layout, bool] | None:
    """A layout, and whether the last level is first, in which the levels are far smoother."""
    flat = all(is_flat(output.tensors[output.members[0]].shape) for output in outputs)
    joined = all(output.joined for output in outputs)
    if not flat and (not joined or "channels-first" in layouts):
        return None
    output, layout = max(zip(outputs, layouts, strict=True), key=lambda pair: pair[0].width)
    current = cache(partial(_roughness, output.columns(layout)))

    # A wrong cut mostly keeps a row's cells together, so the cell above shows it best.
    def lead(cut: tuple[Layout, bool], up: int = 1) -> float:
        """The cut's lead over the present one, whose cells are compared `up` rows apart."""
        columns = replace(output, stacked=True, reverse=cut[1]).columns(cut[0])
        return _lead(_roughness(columns, 1), current(up))

    forms = [x for x in row_layout_first(output.lattice) if flat or x != "channels-first"]
    cuts = product(forms, (False, True) if joined else (False,))
    leads = {cut: lead(cut) for cut in cuts if flat or cut != (layout, False)}
    smoother = [
        cut
        for cut, above in leads.items()
        if above > _OTHER_CUT and all(lead(cut, up) > -_REPEATING for up in _PERIODS)
    ]
    return max(smoother, key=leads.__getitem__, default=None)


def _roughness(columns: Columns, up: int) -> Floats:
    """How much a sample of all the values differs `up` cells above, in ascending order.

    Levels count by their size, so that every way to cut a tensor is judged on the same values.
    """
    levels = columns.lattice.levels
    most = max(level.count for level in levels)
    size = min(SAMPLE_SIZE, most * columns.width)
    parts = (
        _differences(columns, position, ((up, 0),), size * level.count // most)[0]
        for position, level in enumerate(levels)
        if size * level.count >= most
    )
    return np.sort(np.concatenate(list(parts)))


def _lead(smooth: Floats, rough: Floats) -> float:
    """By how many standard errors one sorted sample lies below another, as in a rank-sum test."""
    below = (smooth.searchsorted(rough, "left") + smooth.searchsorted(rough, "right")).mean() / 2
    return float(below / len(smooth) - 0.5) * sqrt(6 * len(smooth))


def _smoother_layout(
    outputs: list[Output], chosen: list[Layout], layouts: list[Layout]
) -> Layout | None:
    """A layout in which a channel varies far less between cells than in the `chosen` ones."""
    # Decoded boxes that lie on their anchors prove a layout, however rough the other columns are.
    for layout in dict.fromkeys((chosen[0], *layouts)):
        if outputs[0].width >= 4 and followed_format(outputs[0].columns(layout)[:4]):
            return None if layout == chosen[0] else layout
    counts = [level.count for level in outputs[0].lattice.levels]
    largest = counts.index(max(counts))
    wins = {layout: [np.zeros((len(_NEIGHBORS) + 1, 0))] for layout in layouts}
    for output, layout in zip(outputs, chosen, strict=True):
        if output.width > 1:
            found = {x: _differences(output.columns(x), largest) for x in layouts}
            for other in layouts:
                # Counting wins keeps a few objects from outweighing the background.
                wins[other].append(np.sign(found[layout] - found[other]))
    leads = {layout: standard_errors(np.hstack(each)) for layout, each in wins.items()}
    best = max(leads, key=lambda layout: float(leads[layout].mean()))
    # A wrong layout can put a cell's own, like anchors side by side, so the cell above must agree.
    return best if leads[best].mean() > _OTHER_LAYOUT and leads[best][0] > 0 else None


def standard_errors(gains: Floats) -> Floats:
    """By how many standard errors the gains along the last axis are above 0. Ties do not count."""
    spread = np.linalg.norm(gains, axis=-1)
    return np.asarray(gains.sum(-1) / np.where(spread, spread, 1))


def _differences(
    columns: Columns,
    position: int,
    neighbors: tuple[_Offset, ...] = _NEIGHBORS,
    size: int = SAMPLE_SIZE,
) -> Floats:
    """How much `size` values of the level at `position` differ in each neighbor, then far off."""
    level, block = columns.lattice.levels[position], columns.blocks[position]
    shape = level.rows, level.columns, level.per_cell, columns.width
    values = columns.tensors[block.tensor].take(_probes(shape, block, neighbors, size))
    # The bound also stands in for NaN and infinity, which are reported later.
    return np.asarray(np.fmin(np.abs(values[1:] - values[0].astype(float)), LARGEST_VALUE))


@lru_cache(256)
def _probes(
    shape: tuple[int, ...], block: Block, neighbors: tuple[_Offset, ...], size: int
) -> Ints:
    """Where a sample lies in its tensor, then the same values of each neighbor and a far cell."""
    height, width = shape[:2]
    row, column, base, channel = np.unravel_index(sample_rows(prod(shape))[:size], shape)
    own = row * width + column
    near = [(row - up) % height * width + (column - left) % width for up, left in neighbors]
    cells = np.array([own, *near, own[::-1]])
    return np.asarray(
        block.offset + cells * block.cell + base * block.base + channel * block.column
    )
