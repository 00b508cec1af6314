"""A recipe's numbers in the forms that frameworks' configs can hold."""

from typing import TypeVar

from anchorcli.configs.snippet_syntax import Nested
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import (
    ScaledRecipe,
    SsdRecipe,
    TableRecipe,
    TfSsdRecipe,
    level_ratios,
    ratio_form,
)
from anchorcli.detector.schema import Unit

R = TypeVar("R", ScaledRecipe, SsdRecipe, TfSsdRecipe, TableRecipe)


class NoSuchFormError(Exception):
    """The framework's config has no way to say this recipe."""


def require(holds: bool) -> None:
    """Give up on this form unless `holds`."""
    if not holds:
        raise NoSuchFormError


def recipe_of(detector: Detector, kind: type[R], *units: Unit) -> R:
    """The detector's recipe, which has to be of this kind and in one of these units."""
    if isinstance(detector.recipe, kind) and detector.recipe.unit in units:
        return detector.recipe
    raise NoSuchFormError


def _ratios(detector: Detector, form: str) -> list[tuple[float, ...]]:
    """Each level's ratios, which have to be written in the framework's direction."""
    ratios = getattr(detector.recipe, "ratios", None)
    require(bool(ratios) and ratio_form(detector.recipe) == form)
    return level_ratios(ratios, len(detector.grid.strides))


def shared_ratios(detector: Detector, form: str) -> tuple[float, ...]:
    """The ratios that all levels have to share."""
    ratios = _ratios(detector, form)
    require(len(set(ratios)) == 1)
    return ratios[0]


def one_size(recipe: ScaledRecipe) -> float:
    """The single size that all levels have to share."""
    if isinstance(recipe.sizes, tuple):
        raise NoSuchFormError
    return recipe.sizes


def pyramid(detector: Detector) -> tuple[list[float], tuple[float, ...], tuple[float, ...]]:
    """One size for each level, then the scales and the ratios that all levels share."""
    recipe = recipe_of(detector, ScaledRecipe, "pixels")
    sizes = recipe.level_sizes(len(detector.grid.strides))
    require(all(len(group) == 1 for group in sizes))
    return [group[0] for group in sizes], recipe.all_scales, shared_ratios(detector, "h/w")


def octaves(detector: Detector, factors: bool = False) -> tuple[float, int, Nested]:
    """The size in strides, the scales an octave, and the ratios or, if allowed, factors."""
    recipe = recipe_of(detector, ScaledRecipe, "step")
    require(not recipe.scales)
    shapes = recipe.factors if factors and recipe.factors else shared_ratios(detector, "w/h")
    return one_size(recipe), len(recipe.all_scales), shapes


def by_level(detector: Detector) -> tuple[list[list[float]], list[tuple[float, ...]]]:
    """Each level's sizes, with any scales multiplied in, and each level's ratios."""
    recipe = recipe_of(detector, ScaledRecipe, "pixels")
    groups = recipe.level_sizes(len(detector.grid.strides))
    sizes = [[size * scale for size in group for scale in recipe.all_scales] for group in groups]
    return sizes, _ratios(detector, "h/w")


def squares(detector: Detector) -> list[list[float]]:
    """Each level's sizes, where every anchor has to be square."""
    sizes, ratios = by_level(detector)
    require(set(ratios) == {(1,)})
    return sizes


def ssd_lists(detector: Detector) -> tuple[list[float], list[float], list[tuple[float, ...]]]:
    """Each level's min size, max size and ratios."""
    recipe = recipe_of(detector, SsdRecipe, "pixels", "input")
    levels = len(detector.grid.strides)
    mins, maxes = zip(*recipe.level_sizes(levels), strict=True)
    return list(mins), list(maxes), level_ratios(recipe.ratios, levels)
