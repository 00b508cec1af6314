"""What paste lines are made of: the change to write, recipes as configs hold them, and syntax."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import printable, short_number
from anchorcli.detector.file import to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import ScaledRecipe, SsdRecipe, TableRecipe, TfSsdRecipe
from anchorcli.detector.recipes.kind import WithRatios
from anchorcli.detector.schema import Unit

R = TypeVar("R", ScaledRecipe, SsdRecipe, TfSsdRecipe, TableRecipe)


Nested: TypeAlias = float | Sequence["Nested"]

RESNET_STRIDES = (4, 8, 16, 32)
"""Those of a ResNet's stages. A feature pyramid makes any higher level from the last."""

# Every writer expresses these keys of the anchors table, or gives up.
_SIZING_KEYS = """kind unit sizes scales scales_per_octave ratios ratio_form factors wh per_cell
    min_sizes max_sizes min_scale max_scale final_scale"""


class Snippet(NamedTuple):
    """Lines of a config, and a phrase that says where they go.

    Where there is more to change or to do, `#` comments among the lines say what and where.
    """

    place: str
    lines: list[str]


class Change:
    """How a detector differs from the user's config, and the lines that are written for it.

    A framework's writer asks about each key that it can express. The rest are reported.
    """

    def __init__(
        self, detector: Detector, before: Mapping[str, Any], details: Mapping[str, Any]
    ) -> None:
        self.detector = detector
        self.before = before
        """The config's settings, by dotted key. Those with their default value are absent."""
        self.after = dotted(detector)
        self.details = details
        self.parts: list[Snippet] = []
        """What has been written, in order. A comment has no place."""
        self._asked = {f"anchors.{key}" for key in _SIZING_KEYS.split()}

    def changes(self, *keys: str) -> bool:
        """Whether any of these keys differs. By asking, the writer takes care of them."""
        self._asked.update(keys)
        return any(self.before.get(key) != self.after.get(key) for key in keys)

    def unwritten(self) -> list[str]:
        """The keys that differ, and that the writer never asked about."""
        return [key for key in differing(self.before, self.after) if key not in self._asked]

    def write(self, place: str, lines: Iterable[str]) -> None:
        """Add lines that belong in one place."""
        self.parts.append(Snippet(place, list(lines)))

    def say(self, sentence: str) -> None:
        """Add a comment."""
        self.write("", comment(sentence))

    def settings(self, place: str, form: str, names: Mapping[str, str]) -> None:
        """Write the numbers that changed. `names` gives the framework's name for each key."""
        keys = [key for key in names if key in self.after and self.changes(key)]
        if keys:
            self.write(place, [form.format(names[key], literal(self.after[key])) for key in keys])

    def restrides(self) -> bool:
        """Whether the levels differ."""
        return self.changes("grid.strides", "grid.levels")

    def levels(self) -> list[int]:
        """The level numbers, for a framework whose strides have to double from level to level."""
        require(strides_double(self.detector.grid.strides))
        return [stride.bit_length() - 1 for stride in self.detector.grid.strides]

    def resizes(self) -> bool:
        """Whether the input size differs."""
        keys = ("input.height", "input.width", "input.pinned", "resize.short", "resize.max_long")
        return self.changes(*keys, "input.fixed", "training.sizes", "training.resize")

    def fixes_shape(self) -> bool:
        """Whether every image has to land in one input shape."""
        shape = self.detector.input
        return self.after.get("resize.kind") != "short-side" or shape.fixed or shape.pinned

    def sides(self) -> tuple[int, int]:
        """The short side and the limit of the long one, for a framework that resizes so."""
        if self.fixes_shape():
            return min(self.detector.input.shape), max(self.detector.input.shape)
        return self.after["resize.short"], self.after.get("resize.max_long", MAX_SIDE)

    def training_sides(self) -> tuple[list[int], int]:
        """The same for training, which may draw from several short sides."""
        short, long = self.sides()
        own = {} if self.fixes_shape() else self.after.get("training.resize", {})
        sizes = self.after.get("training.sizes", [own.get("short", short)])
        if isinstance(sizes, dict):
            sizes = range(round(sizes["min"]), round(sizes["max"]) + 1, 32)
        return [round(size) for size in sizes], own.get("max_long", long)

    def say_no_fixed_shape(self, framework: str) -> None:
        """Say how a resize by short and long side falls short of the one shape that is wanted."""
        if self.fixes_shape():
            self.say(
                f"{framework} cannot pad every image to {self.detector.input.shape}. These sizes "
                "give the same scale to images that are oriented like that shape."
            )


def comment(sentence: str) -> list[str]:
    """A sentence as `#` lines that fit a terminal."""
    return [f"# {line}" for line in textwrap.wrap(printable(sentence), 76, break_on_hyphens=False)]


def joined(parts: Iterable[Snippet]) -> Snippet:
    """One snippet for the first place, in which a comment announces each later place."""
    first = last = ""
    lines = []
    for place, own in parts:
        if first and place not in ("", last):
            lines += comment(f"In {place}:")
        first, last = first or place, place or last
        lines += own
    return Snippet(printable(first), lines)


def dotted(detector: Detector) -> dict[str, Any]:
    """A detector's settings by dotted key, without those that have their default value."""
    tables = {name: keys for name, keys in to_tables(detector).items() if isinstance(keys, dict)}
    return {f"{name}.{key}": value for name, keys in tables.items() for key, value in keys.items()}


def differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ."""
    return [key for key in {**after, **before} if before.get(key) != after.get(key)]


def strides_double(strides: Sequence[int]) -> bool:
    """Whether these are a feature pyramid's strides: powers of two, each twice the last."""
    return strides[0].bit_count() == 1 and all(b == 2 * a for a, b in pairwise(strides))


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
    # Only Caffe can leave out a level's second square.
    require(all(maxes) or detector.framework == "caffe")
    return list(mins), list(maxes), recipe.level_ratios(levels)


def separated(values: Iterable[float], separator: str) -> str:
    """Numbers with `separator` between them."""
    return separator.join(map(literal, values))


def literal(value: Nested, brackets: str = "[]") -> str:
    """A number or nested lists of them, as both Python and YAML write it."""
    if not isinstance(value, Sequence):
        return short_number(value, 10)
    comma = "," if brackets == "()" and len(value) == 1 else ""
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
