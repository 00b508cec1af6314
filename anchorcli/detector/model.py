"""A detector: levels and base anchors, with the rules for resizing, matching and decoding."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, TypeVar

import msgspec
from msgspec.structs import replace

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.errors import InputError, option, worded
from anchorcli.base.shapes import BoxFormat, Shape, ShapeLike, as_shape
from anchorcli.base.text import counted, printable
from anchorcli.detector.coders import Decoding, YoloDecoding
from anchorcli.detector.grid import Grid
from anchorcli.detector.lattice import Lattice, build_lattice
from anchorcli.detector.matching_rules import IouMatching, Matching
from anchorcli.detector.output_rules import Nms, Scores
from anchorcli.detector.recipes import BaseAnchor, PointsRecipe, Recipe
from anchorcli.detector.resize import Input, Normalization, Placement, Resize, place
from anchorcli.detector.schema import TomlTable, Unit
from anchorcli.detector.training import Training

if TYPE_CHECKING:
    from anchorcli.detector.anchors import Anchors

T = TypeVar("T")


class Native(TomlTable, frozen=True):
    """The form in which the framework itself holds its anchors."""

    box_format: BoxFormat | Literal["xy", "wh"] = "xyxy"
    unit: Unit = "pixels"


class Detector(TomlTable, frozen=True, kw_only=True, dict=True):
    """The tables of a detector file. One that is None is not known.

    The file's `anchors` table is `recipe` here, since `anchors()` builds the boxes.
    """

    version: Literal[1]
    description: str = ""
    framework: str | None = None
    input: Input
    resize: Resize | None = None
    normalization: Normalization | None = None
    grid: Grid
    recipe: Recipe = msgspec.field(name="anchors")
    matching: Matching | None = None
    training: Training | None = None
    decoding: Decoding | None = None
    scores: Scores | None = None
    nms: Nms | None = None
    native: Native = Native()

    def __repr__(self) -> str:
        levels = counted(len(self.grid.strides), "level")
        return f"<Detector: {printable(self.description) or levels} at {self.input.shape}>"

    @cached_property
    def base_anchors(self) -> tuple[tuple[BaseAnchor, ...], ...]:
        """Each level's base anchors, in the recipe's unit."""
        return tuple(map(tuple, self.recipe.base_anchors(len(self.grid.strides))))

    @property
    def per_cell(self) -> tuple[int, ...]:
        """The number of base anchors on each level."""
        return tuple(map(len, self.base_anchors))

    @property
    def only_counts(self) -> bool:
        """Whether this detector's file says how many anchors it has, but not their sizes."""
        if not isinstance(self.recipe, PointsRecipe):
            return False
        return self.recipe.only_counts or isinstance(self.decoding, YoloDecoding)

    def sized(self) -> Self:
        """This detector, for a job that needs its anchors' sizes."""
        if self.only_counts and self.decoding is None:
            raise InputError(
                "this model file shows its grids, but does not hold its anchors.",
                worded(
                    cli="`anchorcli identify MODEL --image PHOTO -o detector.toml` finds them.",
                    python="`identify_model(path, image).detector` finds them.",
                ),
            )
        if self.only_counts:
            raise InputError(
                "this config only counts its anchors.",
                f"Give their sizes with {option('anchors')}, or find some with `anchorcli fit`.",
            )
        return self

    def lattice(self, shape: ShapeLike | None = None, *, skip_empty: bool = False) -> Lattice:
        """The grids at `shape`, or at the default shape. No anchors are built.

        A shape that leaves a level without cells is an error unless `skip_empty` is set.
        """
        return build_lattice(
            self, self.input.shape if shape is None else as_shape(shape), skip_empty=skip_empty
        )

    def anchors(self, shape: ShapeLike | None = None) -> "Anchors":
        """Every anchor at `shape`, a height and width, or at the default shape."""
        from anchorcli.detector.anchors import Anchors  # It needs NumPy, and `grid` must not.

        return Anchors.of(self.lattice(shape))

    def with_shape(self, shape: ShapeLike | None) -> Self:
        """The detector that gives, with no `shape`, what this one gives with `shape`."""
        checked = self.lattice(shape).shape
        if shape is None:
            return self
        training = self.training and self.training.at_shape(self.resize, self.input, checked)
        pinned = replace(self.input, **checked._asdict(), pinned=not self.input.fixed)
        return replace(self, input=pinned, training=training)

    def stated_shape(self, shape: ShapeLike | None) -> Shape | None:
        """`shape`, or else the one that `with_shape` recorded, or else None."""
        if shape is None:
            return self.input.shape if self.input.pinned else None
        return as_shape(shape)

    def at_any_shape(self) -> Self:
        """This detector without `input.fixed`."""
        return replace(self, input=replace(self.input, fixed=False))

    def place(
        self,
        height: Numbers,
        width: Numbers,
        shape: ShapeLike | None = None,
        *,
        training: bool = False,
    ) -> Placement:
        """Where an image, or arrays of images, lands in the input. `shape` fixes the input.

        With `training`, it is resized as training does at its median size, with no zoom or crop.
        """
        resize, fixed = known(self.resize, "resize"), self.stated_shape(shape)
        if training and self.training:
            return self.training.place(resize, self.input, (height, width), fixed)[0]
        return place(resize, self.input, height, width, fixed)

    def check(self) -> None:
        """Refuse keys that are valid alone but cannot form a detector together."""
        self.grid.check()
        thinnest = min(min(a.width, a.height) for level in self.base_anchors for a in level)
        if thinnest <= 0 and self.recipe.has_sizes:
            raise InputError(
                "a base anchor's side rounds to 0 px.",
                "Use larger sizes or milder ratios, or remove anchors.snap.",
                key="anchors.sizes",
            )
        if self.matching:
            self.matching.check()
            if self.recipe.clamp and not isinstance(self.matching, IouMatching):
                raise InputError(
                    "anchors.clamp works only with matching of kind iou.",
                    "Remove one of the two.",
                    key="anchors.clamp",
                )
        if self.training:
            self.training.check()
        if isinstance(self.decoding, YoloDecoding) and isinstance(self.decoding.scale_xy, tuple):
            self.grid.check_per_level("decoding.scale_xy", len(self.decoding.scale_xy))


def known(rules: T | None, table: str) -> T:
    """One of a detector's optional tables, for a job that cannot do without it."""
    if rules is None:
        raise InputError(
            f"this detector's {table} is not known.",
            f"Add a [{table}] table to its file, or give one with "
            + worded(cli=f"--set {table}.KEY=VALUE.", python="`settings` of `load`."),
            key=table,
        )
    return rules
