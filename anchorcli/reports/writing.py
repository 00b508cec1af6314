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
from anchorcli.reports.document import Document, split_code
from anchorcli.reports.fit_document import fit_document
from anchorcli.reports.markdown import to_markdown
from anchorcli.reports.record import Run, origin_of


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
    near the annotations. `recall` adds a trained model's results to a coverage. `original` is the
    config that the detector came from: the report gives its notes and what was changed in it, and
    the lines to paste are written for it, as in `config_lines`.
    """
    check_report_output(path)
    if recall and not (isinstance(result, Coverage) and len(recall.found) == result.evaluated):
        raise InputError("`recall` is not of this result.", "Pass the coverage that it came from.")
    if isinstance(result, Fit):
        origin = origin_of(result.current, name, original)
        document = fit_document(origin, result, config_lines(result.detector, original), images)
    elif isinstance(result, Coverage):
        origin = origin_of(result.detector, name, original)
        document = coverage_document([Run(origin, "", result, recall=recall)], images)
    else:
        if not result or not all(isinstance(each, Coverage) for each in result.values()):
            raise InputError("`result` is not a dict of coverages.", "Pass results of `coverage`.")
        runs = [
            Run(origin_of(each.detector, str(key), original), "", each)
            for key, each in result.items()
        ]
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

        splitters = {"split_code": split_code, "split_names": document.name_splitter()}
        text = fill("report.html.jinja", title=document.subject, report=document, **splitters)
    else:
        text = to_markdown(document)
    with whole_file(path) as file:
        file.write(text.encode())
