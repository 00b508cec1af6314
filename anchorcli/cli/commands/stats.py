"""`anchorcli stats`."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING

from anchorcli.base.text import counted, short_number
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.values import JsonOption
from anchorcli.cli.output.printing import Cell, Styled, Table, report, share

if TYPE_CHECKING:
    from anchorcli.datasets.statistics import Stats

_CLASSES_SHOWN = 10


def stats(dataset: DatasetArgument, options: DatasetOptions, as_json: JsonOption = False) -> None:
    """Show what a dataset holds: images, boxes, classes, sizes and ratios.

    It also says which boxes are skipped, and why. It needs no image sizes.

    Example: anchorcli stats instances_val2017.json
    """
    from anchorcli.datasets import statistics

    result = statistics.stats(options.read(dataset))
    tables = [_spread(result), _classes(result)] if result.kept else []
    report(result, _figures(result), as_json=as_json, screen=[*_summary(result), *tables])


def _figures(result: "Stats") -> Table:
    """Every figure on a row of its own, for a pipe."""
    rows: list[list[Cell]] = []
    for key, value in asdict(result).items():
        if isinstance(value, dict):
            rows += ([key, *item] for item in value.items())
        elif not isinstance(value, tuple):
            rows.append(["dataset", key, value])
    rows += (["class", each.name, each.boxes] for each in result.classes)
    return Table(["group", "name", "value"], rows)


def _summary(result: "Stats") -> list[str]:
    skipped = result.boxes - result.kept
    lines = [
        f"{result.format}: {counted(result.images, 'image')}, {counted(result.boxes, 'box')}"
        + f" ({skipped:,} skipped)" * bool(skipped)
        + f", {counted(len(result.classes), 'class')}"
    ]
    oddities = {
        "Images without boxes": result.empty_images,
        "Images of unknown size (see --images, --image-shape)": result.unsized_images,
        "Boxes over the image's edge": result.over_edge,
    }
    return lines + [f"{name}: {count:,}" for name, count in oddities.items() if count]


def _spread(result: "Stats") -> Table:
    decimals = 1 if result.unit == "pixels" else 3
    spreads = (
        ("box width", result.width, decimals),
        ("box height", result.height, decimals),
        ("size, sqrt(area)", result.size, decimals),
        ("ratio, w/h", result.ratio, 2),
        ("boxes an image", result.boxes_per_image, 0),
        ("image width", result.image_width, 0),
        ("image height", result.image_height, 0),
    )
    rows: list[list[Cell]] = [
        [name, *(_rounded(value, places) for value in quantiles.values())]
        for name, quantiles, places in spreads
        if quantiles["median"] is not None
    ]
    title = "In pixels" if result.unit == "pixels" else "In fractions of the image"
    if result.measured < result.kept:
        title += f", of the {counted(result.measured, 'box')} in images of known size"
    return Table(["", *result.size], rows, title)


def _classes(result: "Stats") -> Table:
    decimals = 1 if result.unit == "pixels" else 3
    shown = result.classes[: _CLASSES_SHOWN + (len(result.classes) == _CLASSES_SHOWN + 1)]
    rows: list[list[Cell]] = [
        [name, boxes, share(boxes, result.kept), _rounded(size, decimals), _rounded(ratio, 2)]
        for name, boxes, size, ratio in map(astuple, shown)
    ]
    if rest := result.classes[len(shown) :]:
        boxes = sum(each.boxes for each in rest)
        rows.append(
            [f"{len(rest):,} more (see --json)", boxes, share(boxes, result.kept), None, None]
        )
    return Table(["class", "boxes", "share", "median_size", "median_ratio"], rows)


def _rounded(value: float | None, decimals: int) -> Cell:
    return None if value is None else Styled(value, short_number(value, decimals))
