"""`anchorcli base-anchors`."""

from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, LevelsOption, ShapeOption
from anchorcli.cli.output.printing import Table, report
from anchorcli.detector.schema import UNIT_WORDS


def base_anchors(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the widths and heights in each cell, and the settings that made them.

    Example: anchorcli base-anchors -p torchvision-retinanet --level 3
    """
    name, detector = detectors.one()
    lattice = detector.sized().lattice(shape)
    form, unit = detector.recipe.ratio_direction, detector.recipe.unit
    bases = dict(zip(detector.grid.numbers, detector.base_anchors, strict=True))
    chosen = lattice.select(levels)
    rows = [
        [level.number, level.stride, k, *level.wh[k], base.size, base.scale, base.ratio, form]
        for level in chosen
        for k, base in enumerate(bases[level.number])
    ]
    headers = ["level", "stride", "base", "width", "height", "size", "scale", "ratio", "ratio_form"]
    title = f"{name} at {lattice.shape}: width, height in pixels"
    if unit != "pixels":
        title += f"; size in {UNIT_WORDS[unit]}"
    records = [
        {
            "level": level.number,
            "stride": level.stride,
            "wh": level.wh,
            "sizes": [base.size for base in bases[level.number]],
            "scales": [base.scale for base in bases[level.number]],
            "ratios": [base.ratio for base in bases[level.number]],
        }
        for level in chosen
    ]
    data = {"shape": lattice.shape, "ratio_form": form, "size_unit": unit, "levels": records}
    report(data, Table(headers, rows, title), as_json=as_json)
