"""The argument and the options that choose a dataset."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.shapes import Shape, as_image_shape
from anchorcli.cli.options import OptionGroup, parameter
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note, progress
from anchorcli.datasets.formats import TITLES, TITLES_IN_WORDS

DatasetArgument = Annotated[
    Path, parameter("DATASET", f"An annotation file or a dataset folder: {TITLES_IN_WORDS}.")
]
DatasetOption = Annotated[
    Path | None, parameter("--dataset DATASET", "Take the image's objects from this dataset.")
]

_option = partial(parameter, panel="Dataset")


@dataclass(frozen=True)
class DatasetOptions(OptionGroup):
    """How to read a dataset."""

    dataset_format: Annotated[
        str | None,
        _option("--dataset-format NAME", f"One of {', '.join(TITLES)}. Detected by default."),
    ] = None
    split: Annotated[
        list[str] | None,
        _option("--split NAME", "Read only this split, such as val. Repeatable. Defaults to all."),
    ] = None
    images: Annotated[
        Path | None,
        _option("--images DIR", "Folder of the images, for their sizes or for a report's gallery."),
    ] = None
    image_shape: Annotated[
        Shape | None,
        _option(
            "--image-shape HxW", "HEIGHTxWIDTH of the images whose size is unknown.", as_image_shape
        ),
    ] = None
    skip_difficult: Annotated[
        bool, _option("--skip-difficult", "Leave out boxes marked difficult, as in VOC and DOTA.")
    ] = False

    def read(
        self, path: Path, outputs: Outputs | None = None, image: Path | None = None
    ) -> "anchorcli.Dataset":
        """Read the dataset at `path`, print its notes, and keep `outputs` away from its files."""
        with progress("Reading the dataset") as advance:
            dataset = anchorcli.read_dataset(
                path,
                format=self.dataset_format,
                split=self.split,
                images=self.images,
                image_shape=self.image_shape,
                skip_difficult=self.skip_difficult,
                progress=advance,
            )
        note(*dataset.all_notes)
        if outputs:
            outputs.protect(dataset, path, self.images, image)
        return dataset
