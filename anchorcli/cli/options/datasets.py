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
from anchorcli.datasets.formats import TITLES, TITLES_IN_WORDS

if TYPE_CHECKING:
    from anchorcli.datasets.dataset import Dataset

_FORMS = f"A file or folder in {TITLES_IN_WORDS} form."

DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help=_FORMS)]
DatasetOption = Annotated[Path | None, typer.Option("--dataset", metavar="DATASET", help=_FORMS)]


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Dataset")


@dataclass(frozen=True)
class DatasetOptions(OptionGroup):
    """How to read a dataset."""

    dataset_format: Annotated[
        str | None,
        _option(
            "--dataset-format",
            "NAME",
            f"One of {', '.join(TITLES)}. By default the content decides.",
        ),
    ] = None
    split: Annotated[
        str | None,
        _option("--split", "NAME", "Read only this split, such as val. By default all are read."),
    ] = None
    images: Annotated[
        Path | None,
        _option("--images", "DIR", "Folder of the images, for sizes that the labels do not give."),
    ] = None
    image_shape: Annotated[
        Shape | None,
        parsed(
            "--image-shape",
            as_shape,
            "HxW",
            "Size, as HEIGHTxWIDTH, of the images whose size is not known otherwise.",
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
