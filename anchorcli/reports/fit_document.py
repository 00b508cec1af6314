"""A fit as a report to share: the verdict, before and after, the lines to paste, and examples."""

from functools import partial
from typing import cast

from anchorcli.analysis.coverage import coverage
from anchorcli.analysis.fitting.fit import Fit
from anchorcli.base.files import PathLike
from anchorcli.base.public_names import public_names, without_folders
from anchorcli.base.shapes import Shape
from anchorcli.base.text import percent
from anchorcli.configs.paste import Snippet
from anchorcli.detector.file import to_toml
from anchorcli.matching.words import glossary
from anchorcli.reports import fit as screen
from anchorcli.reports.document import SAMPLE_BOXES, Charts, Document, Examples, Section
from anchorcli.reports.gallery import Gallery, collect
from anchorcli.reports.origin import Origin
from anchorcli.reports.record import RunRecord, dataset_name
from anchorcli.training.sampling import sample_images


def fit_document(
    origin: Origin, result: Fit, snippet: Snippet, images: PathLike | None
) -> Document:
    """The report on a fit of the detector from `origin`."""
    [name], record = public_names([origin.path_or_name]), RunRecord.of_fit(origin, result)
    _, *grounds = (sentence for sentence in result.advice if sentence not in result.notes)
    snippet = snippet._replace(place=without_folders(snippet.place, origin.files))
    caption = "Each dot is a resized box of the images that were fitted to. Crosses are anchors."
    whose = "current" if _shows_both(result) else "fitted"
    examples = Examples(partial(_gallery, result, images))
    sections = [
        Section("Before and after", [Charts(result, caption), *screen.comparison(name, result)]),
        Section("By size and class", screen.by_group(result)),
        Section(f"What the {whose} anchors do not cover", [examples]),
        Section("Lines to paste", screen.to_paste(result, snippet)),
    ]
    return Document(
        subject=f"Anchors fitted to {dataset_name(result.dataset)} for {record.titled(name)}",
        verdict=_verdict(result),
        lead=grounds,
        glossary=glossary(result.detector),
        sections=sections,
        records={record.titled(name): record},
        detectors={f"{name} before the fit, as a detector file": to_toml(result.current)},
    )


def _verdict(result: Fit) -> str:
    if result.recommendation == "too-little-data" and not result.worse:
        return "There are too few images to tell whether the fitted anchors are better."
    if result.before is None:
        return f"The fitted anchors cover {percent(result.after.share)} of the boxes."
    if result.recommendation == "change":
        return "Change to the fitted anchors."
    return "Keep the current anchors."


def _shows_both(result: Fit) -> bool:
    """Whether the gallery shows what the fit does for the boxes that are not covered now."""
    return result.before is not None and not result.worse


def _gallery(result: Fit, images: PathLike | None) -> Gallery:
    dataset = sample_images(result.dataset, SAMPLE_BOXES)
    shape = cast(Shape | None, result.options.get("shape"))
    fitted = coverage(result.detector, dataset, shape)
    if _shows_both(result):
        gallery = collect(coverage(result.current, dataset, shape), images, fitted)
    else:
        gallery = collect(fitted, images)
    # The counts of these boxes would differ from the fit's, which are of the held-out images.
    gallery = gallery._replace(groups=[group._replace(extent="") for group in gallery.groups])
    if dataset is result.dataset or not gallery.groups:
        return gallery
    sampled = f"These are from a sample of {len(dataset.boxes):,} boxes. {gallery.remark}"
    return gallery._replace(remark=sampled)
