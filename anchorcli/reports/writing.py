"""Writing a report to share, as one HTML or Markdown file."""

from collections.abc import Mapping
from pathlib import Path

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.fitting.fit import Fit
from anchorcli.analysis.predictions.recall import Recall
from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, is_stream, whole_file
from anchorcli.configs.frameworks import config_lines
from anchorcli.detector.source import Source
from anchorcli.reports.coverage_document import coverage_document
from anchorcli.reports.coverage_tables import Run
from anchorcli.reports.document import Document, split_code
from anchorcli.reports.fit_document import fit_document
from anchorcli.reports.markdown import to_markdown


@checked
def write_report(
    result: Coverage | Mapping[str, Coverage] | Fit,
    path: PathLike,
    *,
    name: str | None = None,
    images: PathLike | None = None,
    recall: Recall | None = None,
    original: Source | None = None,
) -> None:
    """Write the report on a coverage, on several by name, or on a fit, as `.html` or `.md`.

    `name` is what to call the detector. The gallery's images are looked for in `images`, or else
    near the annotations. `recall` adds a trained model's results to a coverage. A fit's lines to
    paste are written for the config `original`, as in `config_lines`.
    """
    check_report_output(path)
    if recall and not (isinstance(result, Coverage) and len(recall.found) == result.evaluated):
        raise InputError("`recall` is not of this result.", "Pass the coverage that it came from.")
    if isinstance(result, Fit):
        name = name or (original and original.name) or result.current.description or "the detector"
        document = fit_document(name, result, config_lines(result.detector, original), images)
    else:
        if isinstance(result, Coverage):
            result = {name or result.detector.description or "the detector": result}
        if not result or not all(isinstance(each, Coverage) for each in result.values()):
            raise InputError("`result` is not a dict of coverages.", "Pass results of `coverage`.")
        runs = [Run(str(key), "", each, None, recall) for key, each in result.items()]
        document = coverage_document(runs, images)
    write_document(document, path)


def check_report_output(path: PathLike) -> None:
    """Refuse a name that gives no format that we write. Standard output takes Markdown."""
    if not is_stream(path) and Path(path).suffix.lower() not in (".html", ".htm", ".md"):
        remedy = "End it with .html for a page to share, or with .md for a pull request."
        raise InputError("its name does not give a report's format.", remedy, path=path)


def write_document(document: Document, path: PathLike) -> None:
    """Write `document` in the format of the name's ending, whole or not at all."""
    if Path(path).suffix.lower().startswith(".htm"):
        from anchorcli.drawing.pages.templates import fill

        text = fill("report.html.jinja", title=document.subject, report=document, split=split_code)
    else:
        text = to_markdown(document)
    with whole_file(path) as file:
        file.write(text.encode())
