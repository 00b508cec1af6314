"""The `training` table: how the training loader resizes, zooms, crops and drops boxes.

The random steps are drawn in `training/draws.py`. Only the resize is here, since it needs no NumPy.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeAlias

from msgspec import Meta
from msgspec.structs import replace

from anchorcli.base.arithmetic import Numbers, round_up_to
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.detector.resize import Input, NoResize, Placement, Resize, ShortSide, place
from anchorcli.detector.schema import Fraction, NonNegative, Positive, Positives, Side, TomlTable

_SIZE_GAP = 1.5
"""Objects this many times larger or smaller mostly go to other anchors than they trained."""

SSD_MIN_IOUS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.0)


class Range(TomlTable, frozen=True):
    """Any number from `min` to `max`, each as likely."""

    min: Positive
    max: Positive


class SideRange(TomlTable, frozen=True):
    """Any whole number of pixels from `min` to `max` that the network takes, each as likely."""

    min: Side
    max: Side


class Window(TomlTable, frozen=True, tag_field="kind", tag="window"):
    """After the zoom, the image lands at a random offset in an input of a set shape."""


class Mosaic(TomlTable, frozen=True, tag_field="kind", tag="mosaic"):
    """After the zoom, one of the image's corners lands at a random place in the input."""

    pivot: Literal["center", "corner"] = "center"
    """What the zoom leaves in place: the mosaic's center, or as in YOLOX its top-left corner."""


class SsdCrop(TomlTable, frozen=True, tag_field="kind", tag="ssd"):
    """The frameworks' SSD crop: perhaps a larger canvas, then a patch with a minimum IoU."""

    zoom_out: Annotated[float, Meta(ge=1, le=100)] = 1
    every_object: bool = False
    min_ious: Annotated[tuple[Fraction, ...], Meta(max_length=32)] = SSD_MIN_IOUS
    """Each draw picks one of these or the whole image, all as likely."""


class SsdPaperCrop(TomlTable, frozen=True, tag_field="kind", tag="ssd-paper"):
    """The SSD paper's crop, which falls back to the whole image and flips half the time."""

    every_object: bool = False


class Patch(TomlTable, frozen=True, tag_field="kind", tag="patch"):
    """TensorFlow's crop: a patch with a share of the image's `area` and a w/h in `ratios`."""

    area: Range | tuple[Positive, Positive]
    ratios: Range | tuple[Positive, Positive]
    chance: Fraction = 1


CropRule: TypeAlias = Window | Mosaic | SsdCrop | SsdPaperCrop | Patch


def bounds(values: Range | SideRange | Sequence[float]) -> tuple[float, float]:
    """The least and the greatest of a range or a list."""
    if isinstance(values, Range | SideRange):
        return values.min, values.max
    return min(values), max(values)


class Training(TomlTable, frozen=True):
    """What the loader does to an image. An empty table resizes it as inference does."""

    resize: Resize | None = None
    sizes: Annotated[tuple[Side, ...], Meta(min_length=1)] | SideRange | None = None
    zoom: Positives | Range | None = None
    crop: CropRule | None = None
    min_visible: Fraction = 0
    min_side: NonNegative = 0
    max_aspect: Annotated[float, Meta(gt=1, le=1e9)] | None = None
    max_boxes: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    label_margin: NonNegative | None = None
    """The loader rejects a YOLO label file with a value that is further than this from 0 to 1."""
    autoanchor: bool = True
    """Whether YOLOv5's training may replace the anchors. It is false for a trained model's."""
    unmodeled: tuple[str, ...] = ()
    """The names of the loader's other steps that move boxes, for a note."""

    @property
    def is_random(self) -> bool:
        """Whether two draws of one image can differ."""
        least, greatest = bounds(self.sizes or [0])
        return self.crop is not None or least < greatest

    @property
    def has_window(self) -> bool:
        """Whether the input has a set shape, however large the resized image is."""
        return isinstance(self.crop, Window | Mosaic)

    @property
    def notes(self) -> list[str]:
        """What the draws leave out."""
        steps = ", ".join(self.unmodeled)
        return [f"these steps of training are not modeled: {steps}"] if steps else []

    def all_sizes(self, resize: Resize, default: Input) -> Sequence[int]:
        """The equally likely `sizes`, ascending. `resize` and `default` are the detector's."""
        step = 1 if self._sets_short(resize, default) else default.multiple_of
        if isinstance(self.sizes, SideRange):
            return range(round_up_to(self.sizes.min, step), self.sizes.max + step, step)
        return sorted(self.sizes or ())

    def at_shape(self, resize: Resize | None, default: Input, shape: Shape) -> Self:
        """This table for an input of `shape` in place of `default`, which replaces `sizes`."""
        own = self.resize or resize
        if self.has_window and isinstance(own, ShortSide):
            # Here the input does not set the image's scale, so the resize has to grow with it.
            factor = min(shape) / min(default.shape)
            short, long = (
                side and max(round(side * factor), 1) for side in (own.short, own.max_long)
            )
            return replace(self, sizes=None, resize=replace(own, short=short, max_long=long))
        return replace(self, sizes=None)

    def place(
        self,
        resize: Resize,
        default: Input,
        image: tuple[Numbers, Numbers],
        shape: Shape | None = None,
        size: Numbers = None,
    ) -> tuple[Placement, Shape]:
        """Where an `image`, as height and width, lands before any zoom, and the window's shape.

        `size` is one of `sizes`, or an array of them. It defaults to their lower median.
        """
        table = self if shape is None else self.at_shape(resize, default, shape)
        resize = table.resize or resize
        if sizes := table.all_sizes(resize, default):
            table._check_sizes(resize, default)
            size = sizes[(len(sizes) - 1) // 2] if size is None else size
            if table._sets_short(resize, default):
                resize = replace(resize, short=size)
            else:
                longer = max(default.shape)
                height, width = (
                    round_up_to(s * size / longer, default.multiple_of) for s in default.shape
                )
                default = replace(default, height=height, width=width)
        window = shape or default.shape
        if self.has_window and isinstance(resize, ShortSide | NoResize):
            default, shape = replace(default, fixed=False), None
        return place(resize, default, *image, shape), window

    def size_gap(self, resize: Resize, default: Input, image: Shape, shape: Shape | None) -> str:
        """A sentence, if inference shows an `image` far larger or smaller than training does."""
        sizes = self.all_sizes(resize, default) or [0]
        ends = (
            self.place(resize, default, image, shape, size)[0] for size in (sizes[0], sizes[-1])
        )
        tested = place(resize, default, *image, shape)
        # How much larger inference shows them than training does, at its smallest and its largest.
        smallest, largest = (
            (tested.scale_x * tested.scale_y / (end.scale_x * end.scale_y)) ** 0.5 / zoom
            for end, zoom in zip(ends, bounds(self.zoom or [1]), strict=True)
        )
        if largest >= _SIZE_GAP:
            return f"objects are {largest:.1f}x larger at inference than in training"
        if smallest <= 1 / _SIZE_GAP:
            return f"objects are {1 / smallest:.1f}x smaller at inference than in training"
        return ""

    def _sets_short(self, resize: Resize | None, default: Input) -> bool:
        return isinstance(self.resize or resize, ShortSide) and (
            self.has_window or not default.fixed
        )

    def check(self) -> None:
        """Refuse keys that make no sense together."""
        ranges = {"sizes": self.sizes, "zoom": self.zoom}
        if isinstance(self.crop, Patch):
            ranges |= {"crop.area": self.crop.area, "crop.ratios": self.crop.ratios}
            if bounds(self.crop.area)[1] > 1:
                raise _error(
                    "crop.area", "goes above 1", "Give shares of the image, such as 0.1 to 1."
                )
        for key, values in ranges.items():
            if isinstance(values, Range | SideRange) and values.min > values.max:
                raise _error(key, f"has min {values.min:g} above max {values.max:g}", "Swap them.")
        if self.zoom and not self.has_window:
            raise _error(
                "zoom",
                "needs a window or mosaic crop, which keeps the input's shape",
                'Add crop = { kind = "window" }, or use training.sizes if the input size varies.',
            )

    def _check_sizes(self, resize: Resize, default: Input) -> None:
        """This waits until `sizes` are used, so that no override breaks `grid` over them."""
        if isinstance(resize, NoResize) and not self.has_window:
            raise _error(
                "sizes",
                "has no effect, since images are not resized",
                "Remove it, or add a training.resize table.",
            )
        varies = self.sizes and set(bounds(self.sizes)) != {max(default.shape)}
        if default.fixed and varies and not self._sets_short(resize, default):
            raise _error(
                "sizes",
                f"changes the input, but this network takes only {default.shape}",
                "Remove it, or set input.fixed to false if your network takes other sizes.",
            )


def _error(key: str, problem: str, remedy: str) -> InputError:
    return InputError(f"training.{key} {problem}.", remedy, key=f"training.{key}")
