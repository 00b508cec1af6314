"""`anchorcli stats`."""

from collections.abc import Iterator
from dataclasses import asdict, astuple

import anchorcli
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options import JsonOption
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.output.printing import print_report
from anchorcli.reports.description import Parts, Report, Styled, Table, share

_CLASSES_SHOWN = 10


def stats(path: DatasetArgument, datasets: DatasetOptions, as_json: JsonOption = False) -> None:
    """Summarize a dataset: its images, classes, box sizes and aspect ratios.

    It also says which boxes are skipped, and why. It works without the images.

    Example: anchorcli stats instances_val2017.json
    """
    result = anchorcli.stats(datasets.read(path))
    table = Table(["group", "name", "value"], _figures(result))
    print_report(Report(result, table, _screen(result)), as_json)


def _figures(result: "anchorcli.Stats") -> Iterator[list[object]]:
    for key, value in asdict(result).items():
        if isinstance(value, dict):
            yield from ([key, *item] for item in value.items())
        elif not isinstance(value, tuple):
            yield ["dataset", key, value]
    yield from (["class", each.name, each.boxes] for each in result.classes)


def _screen(result: "anchorcli.Stats") -> Parts:
    yield result.summary()
    oddities = {
        "Images without boxes": result.empty_images,
        "Images of unknown size (see --images, --image-shape)": result.unsized_images,
        "Boxes over the image's edge": result.over_edge,
    }
    yield from (f"{name}: {count:,}" for name, count in oddities.items() if count)
    if result.kept:
        decimals = 1 if result.unit == "pixels" else 3
        yield from (_quantiles(result, decimals), _classes(result, decimals))


def _quantiles(result: "anchorcli.Stats", decimals: int) -> Table:
    measures = (
        ("box width", result.width, decimals),
        ("box height", result.height, decimals),
        ("size, sqrt(area)", result.size, decimals),
        ("ratio, w/h", result.ratio, 2),
        ("boxes per image", result.boxes_per_image, 0),
        ("image width", result.image_width, 0),
        ("image height", result.image_height, 0),
    )
    rows = [
        [name, *(_rounded(value, places) for value in quantiles.values())]
        for name, quantiles, places in measures
        if quantiles["median"] is not None
    ]
    title = "In pixels" if result.unit == "pixels" else "In fractions of the image"
    if result.measured < result.kept:
        title += f", for the {counted(result.measured, 'box')} in images of known size"
    return Table(["", *result.size], rows, title)


def _classes(result: "anchorcli.Stats", decimals: int) -> Table:
    # A last row that stands for a single class might as well name it.
    shown = result.classes[: _CLASSES_SHOWN + (len(result.classes) == _CLASSES_SHOWN + 1)]
    rows = list(map(astuple, shown))
    if rest := result.classes[len(shown) :]:
        rows.append((f"{len(rest):,} more (see --json)", sum(c.boxes for c in rest), None, None))
    return Table(
        ["class", "boxes", "share", "median_size", "median_ratio"],
        (
            [name, boxes, share(boxes, result.kept), _rounded(size, decimals), _rounded(ratio, 2)]
            for name, boxes, size, ratio in rows
        ),
    )


def _rounded(value: float | None, decimals: int) -> Styled | None:
    return None if value is None else Styled(value, short_number(value, decimals))
