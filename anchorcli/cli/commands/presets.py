"""`anchorcli presets`."""

from anchorcli.cli.options.values import JsonOption
from anchorcli.cli.output.printing import Cell, Table, report
from anchorcli.detector.presets import load_preset, preset_names


def presets(as_json: JsonOption = False) -> None:
    """List the detectors that ship with anchorcli.

    `anchorcli config -p NAME` prints one in full.

    Example: anchorcli presets
    """
    rows: list[list[Cell]] = []
    records = []
    for name in preset_names():
        detector = load_preset(name)
        lattice = detector.lattice()
        rows.append([name, str(lattice.shape), lattice.total, detector.description])
        records.append(
            {
                "name": name,
                "shape": lattice.shape,
                "anchors": lattice.total,
                "strides": detector.grid.strides,
                "description": detector.description,
            }
        )
    table = Table(["name", "shape", "anchors", "description"], rows)
    report({"presets": records}, table, as_json=as_json)
