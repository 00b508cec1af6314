"""What paste lines are made of: a recipe in the forms that configs hold, and their syntax."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from anchorcli.base.text import short_number
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import ScaledRecipe, SsdRecipe, TableRecipe, TfSsdRecipe
from anchorcli.detector.recipes.kind import WithRatios
from anchorcli.detector.schema import Unit

R = TypeVar("R", ScaledRecipe, SsdRecipe, TfSsdRecipe, TableRecipe)


Nested: TypeAlias = float | Sequence["Nested"]


class Snippet(NamedTuple):
    """Lines of a config, and a phrase that says where they go."""

    place: str
    lines: list[str]


class NoSuchFormError(Exception):
    """The framework's config cannot express this recipe."""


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
    recipe = detector.recipe
    if isinstance(recipe, WithRatios) and recipe.ratios and recipe.ratio_direction == form:
        return recipe.level_ratios(len(detector.grid.strides))
    raise NoSuchFormError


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
    """The size in strides, the scales per octave, and the ratios or, if allowed, factors."""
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
    return list(mins), list(maxes), recipe.level_ratios(levels)


def separated(values: Iterable[float], separator: str) -> str:
    """Numbers with `separator` between them."""
    return separator.join(map(literal, values))


def literal(value: Nested, brackets: str = "[]") -> str:
    """A number or nested lists of them, as both Python and YAML write it."""
    if not isinstance(value, Sequence):
        return short_number(value, 10)
    comma = "," * (brackets == "()" and len(value) == 1)
    return f"{brackets[0]}{', '.join(literal(v, brackets) for v in value)}{comma}{brackets[1]}"


def keyword_rows(key: str, groups: Sequence[Nested], brackets: str = "[]") -> list[str]:
    """A keyword argument with a line for each level."""
    rows = (f"    {literal(group, brackets)}," for group in groups)
    return [f"{key}={brackets[0]}", *rows, f"{brackets[1]},"]


def keywords(**values: Nested) -> list[str]:
    """Keyword arguments, one per line."""
    return [f"{key}={literal(value)}," for key, value in values.items()]


def call_lines(head: str, arguments: list[str]) -> list[str]:
    """A call, with its arguments indented."""
    return [f"{head}(", *(f"    {argument}" for argument in arguments), ")"]


def proto_fields(**values: Nested | None) -> list[str]:
    """Protobuf text, with a line for each value of a repeated field, and none for None."""
    return [
        f"{key}: {literal(item)}"
        for key, value in values.items()
        if value is not None
        for item in (value if isinstance(value, Sequence) else [value])
    ]
