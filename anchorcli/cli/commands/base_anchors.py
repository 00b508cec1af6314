"""`anchorcli base-anchors`."""

from anchorcli.cli.options import JsonOption, LevelsOption, ShapeOption
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.printing import print_report
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.reports.description import Report, Table


def base_anchors(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the anchor widths and heights that every cell of a level repeats.

    Each comes with the size, scale and aspect ratio that it was made from.

    Example: anchorcli base-anchors -p torchvision-retinanet --level 3
    """
    name, detector = detectors.one()
    lattice = detector.sized().lattice(shape)
    form, unit = detector.recipe.ratio_direction, detector.recipe.unit
    settings = {
        number: [(base.size, base.scale, base.ratio) for base in bases]
        for number, bases in zip(detector.grid.numbers, detector.base_anchors, strict=True)
    }
    chosen = [(each.number, each.stride, each.wh) for each in lattice.select(levels)]
    title = f"{name} at {lattice.shape}: width and height in pixels"
    if unit != "pixels":
        title += f", size in {UNIT_WORDS[unit]}"
    by_anchor = Table(
        ["level", "stride", "base", "width", "height", "size", "scale", "ratio", "ratio_form"],
        (
            [level, stride, k, *wh[k], *settings[level][k], form]
            for level, stride, wh in chosen
            for k in range(len(wh))
        ),
        title,
    )
    by_level = Table(
        ["level", "stride", "wh", "sizes", "scales", "ratios"],
        ([*level, *zip(*settings[level[0]], strict=True)] for level in chosen),
    )
    data = {"shape": lattice.shape, "ratio_form": form, "size_unit": unit, "levels": by_level}
    print_report(Report(data, by_anchor), as_json)
