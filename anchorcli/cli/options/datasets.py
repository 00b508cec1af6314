"""The argument and the options that pick a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import counted
from anchorcli.cli.options.groups import OptionGroup
from anchorcli.cli.options.values import parsed
from anchorcli.cli.output.printing import note, progress

if TYPE_CHECKING:
    from anchorcli.datasets.dataset import Dataset

_FORMS = "A COCO, Pascal VOC, YOLO, KITTI or CSV file or folder."

DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help=_FORMS)]
DatasetOption = Annotated[Path | None, typer.Option("--dataset", metavar="DATASET", help=_FORMS)]


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Dataset")


@dataclass(frozen=True)
class DatasetOptions(OptionGroup):
    """How to read a dataset."""

    dataset_format: Annotated[
        str | None,
        _option("--dataset-format", "NAME", "coco, voc, yolo, kitti or csv; else by content."),
    ] = None
    split: Annotated[
        str | None, _option("--split", "NAME", "Only this split, such as val; else all.")
    ] = None
    images: Annotated[
        Path | None, _option("--images", "DIR", "The pictures, for sizes that the labels lack.")
    ] = None
    image_shape: Annotated[
        Shape | None,
        parsed(
            "--image-shape",
            as_shape,
            "HxW",
            "The height, then width, of images whose size is still not known.",
            rich_help_panel="Dataset",
        ),
    ] = None

    def read(self, path: Path) -> "Dataset":
        """The dataset at `path`, having said what was skipped, inferred or assumed."""
        from anchorcli.datasets.reading import read_dataset

        with progress("Reading the dataset") as advance:
            dataset = read_dataset(
                path,
                format=self.dataset_format,
                split=self.split,
                images=self.images,
                image_shape=self.image_shape,
                progress=advance,
            )
        for message in dataset.notes:
            note(message)
        if dataset.skipped:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in dataset.skipped.items())
            note(f"skipped {counted(sum(dataset.skipped.values()), 'box')}: {causes}.")
        return dataset
