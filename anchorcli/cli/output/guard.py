"""Checking a command's outputs before the work starts, so that no input or result is lost."""

import os
import sys
from pathlib import Path

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import (
    SIGNATURE,
    STANDARD_STREAM,
    check_ending,
    check_output,
    image_ending,
    is_stream,
)
from anchorcli.cli.output.printing import note, print_report
from anchorcli.drawing import CHART_ENDINGS
from anchorcli.reports.description import Report

_DOCUMENTS = (".toml", ".svg", ".pdf", ".html", ".htm", ".md")
_OUR_MARKS = (SIGNATURE.encode(), b'name="generator" content="anchorcli', b"\n[anchors]\nkind = ")
"""What only our reports and drawings, our pages, and detector files hold."""
_YOLO_SIDE_FILES = (".txt", ".yaml", ".yml", ".names", ".data", ".labels")


class Outputs:
    """The files that a command will write, and its standard output.

    Give it every file that the command reads, then add each output by its kind. Adding None, for
    an option that was not given, does nothing.
    """

    def __init__(self, *inputs: Path | None, as_json: bool = False) -> None:
        self._inputs, self._as_json = inputs, as_json
        self._named: list[Path] = []

    def add_text(self, path: Path | None, *endings: str) -> None:
        """Add a text file. With `endings`, such as `.toml`, refuse the name of another format."""
        if path is None:
            return
        check_output(path, self._inputs)
        if endings:
            check_ending(path, *endings)
        taken = [*self._named, *([Path(STANDARD_STREAM)] if self._as_json else [])]
        if any(path.resolve() == other.resolve() for other in taken):
            place, remedy = str(path), "Give each a file of its own."
            if is_stream(path) and self._as_json:
                place, remedy = "standard output", "Name a file, or run it without --json."
            raise InputError(f"two outputs go to the same place, {place}.", remedy)
        self._named.append(path)

    def add_binary(self, path: Path | None) -> None:
        """Add a file that a terminal cannot show."""
        if path and is_stream(path) and sys.stdout.isatty():
            raise InputError("this output is not text.", "Name a file, or pipe it to a program.")
        self.add_text(path)

    def add_array(self, path: Path | None) -> None:
        """Add an NPY file."""
        self.add_binary(path)
        if path and not is_stream(path) and path.suffix.lower() != ".npy":
            raise InputError("this output is an NPY file.", "End the name with .npy.", path=path)

    def add_chart(self, path: Path | None) -> None:
        """Add a chart."""
        if path:
            self.add_binary(path)
            image_ending(path, CHART_ENDINGS)

    def add_report(self, path: Path | None) -> None:
        """Add a report to share."""
        if path:
            from anchorcli.reports.writing import check_report_output

            self.add_text(path)
            check_report_output(path)

    def add_figure(
        self, path: Path | None, image: Path | None, kind: str, endings: tuple[str, ...] = ()
    ) -> Path:
        """Add a drawing on `image`, and return its path: `path`, or else `IMAGE.kind.png`.

        If `path` is a folder, the drawing gets that default name in it.
        `endings` are its formats, if there are more than those of an image.
        """
        from anchorcli.io.images import IMAGE_ENDINGS

        stem = "" if image is None or is_stream(image) else f"{image.stem}."
        figure = path or Path()
        if not is_stream(figure) and figure.is_dir():
            figure /= f"{stem}{kind}.png"
        self.add_binary(figure)
        image_ending(figure, endings or IMAGE_ENDINGS)
        if figure != path:
            self._named.pop()  # A name that we chose is never one of the dataset's.
        return figure

    def protect(
        self, dataset: "anchorcli.Dataset", path: Path, images: Path | None, image: Path | None
    ) -> None:
        """Refuse to replace any file of the dataset that was read from `path` and `images`.

        Its other splits, class lists and images may never have been opened, so every file in its
        folders counts, as does one in a folder of predictions. So does a file elsewhere with the
        name of one of its images, unless that image is known to be the file `image`. Our own
        earlier outputs may be written again.
        """
        for output in self._named:
            if is_stream(output) or not output.is_file():
                continue
            check_output(output, set(dataset.sources))
            if _is_ours(output):
                continue
            folders = [each for each in (path, images, *self._inputs) if each]
            if dataset.format == "yolo" and output.suffix.lower() in _YOLO_SIDE_FILES:
                folders.append(path if path.is_dir() else path.parent)
            name = output.resolve().name
            listed = name != (image and image.name) and name in map(os.path.basename, dataset.names)
            # A pipe does not say which file it comes from.
            if listed or is_stream(path) or any(_is_inside(output, folder) for folder in folders):
                raise InputError(
                    "the output would replace a file that may be part of the input.",
                    "Choose another name or folder, or delete the file first.",
                    path=output,
                )

    def print(self, report: Report) -> None:
        """Print `report`, or only its advice if a file has taken standard output."""
        if any(map(is_stream, self._named)):
            note(*report.advice)
        else:
            print_report(report, self._as_json)


def _is_ours(file: Path) -> bool:
    from anchorcli.datasets.files import is_own_output
    from anchorcli.io.images import is_own_image

    if file.suffix.lower() in _DOCUMENTS:
        content = file.read_bytes()
        return any(mark in content for mark in _OUR_MARKS)
    return is_own_output(str(file)) or is_own_image(file)


def _is_inside(file: Path, folder: Path) -> bool:
    # A link can lead into the folder, or out of it.
    places = Path(os.path.abspath(file)), file.resolve()
    return folder.exists() and any(folder.samefile(above) for at in places for above in at.parents)
