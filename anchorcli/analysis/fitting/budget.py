"""The recipes that a fit starts from: the detector's own, or others with a new budget a cell."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from anchorcli.analysis.fitting.form import has_free_levels, is_squares_only
from anchorcli.base.errors import InputError
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import (
    Recipe,
    ScaledRecipe,
    SsdRecipe,
    TableRecipe,
    TfSsdRecipe,
    level_ratios,
)

MAX_FITTED_PER_CELL = 64


def starting_detectors(detector: Detector, per_cell: int | None) -> list[Detector]:
    """Each way in which the recipe's form can hold `per_cell` anchors, or as many as it has."""
    counts = list(detector.per_cell)
    wanted = counts if per_cell is None else [per_cell] * len(counts)
    if not 1 <= max(wanted) <= MAX_FITTED_PER_CELL:
        raise InputError(
            f"fit takes 1 to {MAX_FITTED_PER_CELL} anchors a cell, not {max(wanted):,}.",
            "Give a number in that range with --per-cell.",
        )
    recipe = detector.recipe
    recipes: list[Recipe]
    if wanted == counts and not detector.only_counts:
        recipes = [recipe]
    elif isinstance(recipe, ScaledRecipe):
        recipes = list(_scaled(detector, recipe, wanted[0]))
    elif isinstance(recipe, SsdRecipe | TfSsdRecipe):
        recipes = [_ssd(recipe, wanted[0])]
    else:
        recipes = [_table(detector, wanted)]
    return [_with_level_ratios(replace(detector, recipe=recipe)) for recipe in recipes]


def _with_level_ratios(detector: Detector) -> Detector:
    recipe = detector.recipe
    if not isinstance(recipe, ScaledRecipe) or not has_free_levels(detector):
        return detector
    ratios = tuple(level_ratios(recipe.ratios, len(detector.grid.strides)))
    return replace(detector, recipe=replace(recipe, ratios=ratios))


def _scaled(detector: Detector, recipe: ScaledRecipe, per_cell: int) -> Iterator[ScaledRecipe]:
    for shapes in [1] if is_squares_only(detector) else range(1, per_cell + 1):
        if per_cell % shapes:
            continue
        sized = _with_sizes(recipe, per_cell // shapes, len(detector.grid.strides))
        if is_squares_only(detector):
            yield sized
        elif recipe.factors:
            yield replace(sized, factors=tuple((r**0.5, r**-0.5) for r in _ratios(shapes)))
        else:
            yield replace(sized, ratios=_ratios(shapes))


def _with_sizes(recipe: ScaledRecipe, count: int, levels: int) -> ScaledRecipe:
    """`recipe` with `count` sizes a level, over one octave, under the key that has them now."""
    smallest = [min(sizes) for sizes in recipe.level_sizes(levels)]
    if not isinstance(recipe.sizes, tuple):
        recipe = replace(recipe, sizes=smallest[0])
    elif recipe.scales or recipe.scales_per_octave:
        recipe = replace(recipe, sizes=tuple(smallest))
    else:
        return replace(recipe, sizes=tuple(_octave(size, count) for size in smallest))
    if recipe.scales_per_octave:
        return replace(recipe, scales_per_octave=count)
    return replace(recipe, scales=_octave(min(recipe.all_scales), count))


def _ssd(recipe: SsdRecipe | TfSsdRecipe, per_cell: int) -> Recipe:
    if isinstance(recipe, TfSsdRecipe):
        if per_cell == 1 and recipe.extra_ratio:
            raise InputError(
                "this detector has a box for each ratio and one more, so 1 a cell is too few.",
                "Give --per-cell 2 or more.",
            )
        return replace(recipe, ratios=_ratios(per_cell - bool(recipe.extra_ratio)))
    if per_cell % 2:
        raise InputError(
            f"SSD has two squares and two boxes for each ratio, which cannot make {per_cell}.",
            "Give an even --per-cell.",
        )
    return replace(recipe, ratios=tuple(map(float, range(2, per_cell // 2 + 1))) or None)


def _table(detector: Detector, counts: list[int]) -> TableRecipe:
    """Squares from two to four strides on each level."""
    recipe = detector.recipe
    table = recipe if isinstance(recipe, TableRecipe) else TableRecipe(wh=())
    side = min(detector.input.shape)
    groups = []
    for stride, count in zip(detector.grid.strides, counts, strict=True):
        pixels = {"pixels": 1, "step": stride}.get(table.unit, side)
        groups.append(tuple((size, size) for size in _octave(2 * stride / pixels, count)))
    return replace(table, wh=tuple(groups))


def _octave(first: float, count: int) -> tuple[float, ...]:
    return tuple(first * 2 ** (k / count) for k in range(count))


def _ratios(count: int) -> tuple[float, ...]:
    # A lone ratio of exactly 1 would read as a detector of squares, and stay put.
    return tuple(np.geomspace(0.5, 2, count).tolist()) if count > 1 else (1.1,)
