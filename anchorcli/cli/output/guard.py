"""Refusing outputs that would collide with each other, or replace part of a dataset."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from anchorcli.base.errors import InputError
from anchorcli.base.files import STANDARD_STREAM, check_output, is_stream

if TYPE_CHECKING:
    from anchorcli.datasets.dataset import Dataset

_YOLO_SIDE_FILES = (".txt", ".yaml", ".yml", ".names", ".data", ".labels")


def check_distinct(*outputs: Path | None, as_json: bool) -> None:
    """Refuse two outputs in one place. JSON takes standard output."""
    places = [file.resolve() for file in (*outputs, as_json and Path(STANDARD_STREAM)) if file]
    if len(set(places)) < len(places):
        raise InputError("two outputs go to the same place.", "Give each a file of its own.")


def check_file_and_plot(
    file: Path | None, plot: Path | None, inputs: Collection[Path | None], *, as_json: bool
) -> None:
    """Refuse a file or a chart that cannot be written, before the work."""
    if file:
        check_output(file, inputs)
    if plot:
        from anchorcli.drawing.charts.chart import check_chart_output

        check_chart_output(plot, inputs)
    check_distinct(file, plot, as_json=as_json)


def check_dataset_spared(
    outputs: Iterable[Path | None],
    dataset: "Dataset",
    path: Path,
    images: Path | None,
    picture: Path | None = None,
) -> None:
    """Refuse to replace any file of the dataset that was read from `path`, with its `images`.

    Its other splits, class lists and pictures may never have been opened, so all that is
    already in its folders counts. So does a file elsewhere that has an image's name, unless that
    image is known to be `picture`.
    """
    for output in outputs:
        if output is None or is_stream(output) or not output.is_file():
            continue
        check_output(output, set(dataset.sources))
        folders = [path, *filter(None, [images])]
        if dataset.format == "yolo" and output.suffix.lower() in _YOLO_SIDE_FILES:
            folders.append(path if path.is_dir() else path.parent)
        name = output.resolve().name
        pictured = name != (picture and picture.name) and name in map(
            os.path.basename, dataset.names
        )
        if pictured or any(_inside(output, folder) for folder in folders):
            raise InputError(
                "the output would replace a file that may be part of the dataset.",
                "Choose another name or folder, or delete the file first.",
                path=output,
            )


def _inside(file: Path, folder: Path) -> bool:
    # A link can lead into the folder, or out of it.
    places = Path(os.path.abspath(file)), file.resolve()
    return folder.exists() and any(folder.samefile(above) for at in places for above in at.parents)
