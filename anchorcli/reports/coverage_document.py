"""Coverage as a report to share: the verdict, examples, what to try, and then the figures."""

from collections.abc import Iterator, Sequence
from functools import partial

from anchorcli.analysis.coverage import Coverage, coverage
from anchorcli.analysis.remedies import Remedy
from anchorcli.analysis.what_if import what_if
from anchorcli.base.files import PathLike
from anchorcli.base.text import counted, percent
from anchorcli.detector.file import to_toml
from anchorcli.matching.words import cause, glossary
from anchorcli.reports import comparison, narration
from anchorcli.reports import coverage_tables as tables
from anchorcli.reports.description import Table, Verbatim, share
from anchorcli.reports.document import SAMPLE_BOXES, Charts, Document, Examples, Part, Section
from anchorcli.reports.gallery import collect
from anchorcli.reports.record import Run, dataset_name, with_public_names
from anchorcli.training.sampling import sample_images

_HEADLINE_SHARE = 1 / 3
"""A weak group is in the headline only if it has this share of the boxes that are not covered.
With fewer, the headline would be about a side issue."""
_MOST_CLASSES = 15
"""The rows of the table of classes, which then takes half of a printed page."""
_PAGE_WIDTH = 80
"""About as many characters as a table has across a printed page."""


def coverage_document(runs: Sequence[Run], images: PathLike | None) -> Document:
    """The report on one plan, or on several side by side."""
    records = [run.record for run in runs]
    runs = with_public_names(runs)
    titled = {each.titled(run.name): each for run, each in zip(runs, records, strict=True)}
    if len(runs) == 1:
        [subject], terms = titled, glossary(runs[0].result.detector)
        verdict, lead, sections = _single(runs[0], images)
    else:
        changed = (" ".join([run.name, *run.origin.changes()]) for run in runs)
        subject, terms = ", ".join(dict.fromkeys(changed)), " ".join(comparison.rules(runs))
        verdict, lead, sections = _several(runs, images)
    title = f"Anchor coverage of {dataset_name(runs[0].result.dataset)} with {subject}"
    files = {f"{run.name} as a detector file": to_toml(run.result.detector) for run in runs}
    return Document(title, verdict, lead, terms, sections, records=titled, detectors=files)


def _single(run: Run, images: PathLike | None) -> tuple[str, list[str], list[Section]]:
    result, recall = run.result, run.recall
    weak_class = narration.weakest(result, result.by_class)
    verdict, lead = _verdict(result, weak_class), [narration.size_in_input(result)]
    lead += [" ".join(recall.advice)] if recall else []
    lead += [*_losses(result, weak_class), *result.advice]
    to_try: list[Part] = []
    if recall and recall.conclusion == "not-anchors":
        lead = [" ".join(recall.advice), verdict, narration.size_in_input(result), *result.advice]
        verdict = "The anchors are not why this model misses boxes."
        if run.remedies:
            to_try = [narration.BESIDE_THE_POINT, tables.remedy_table(result, run.remedies)]
    else:
        base, remedies = _tried(run)
        lead += narration.best_remedy(base, remedies, sampled=base is not result)
        to_try += _to_try(result, base, remedies, weak_class)

    rule = "As in COCO, a box is found by a detection of its class with an IoU of 0.5 or more."
    found: list[Part] = [tables.recall_table(recall), rule] if recall else []
    caption = "Each dot is a box after resizing."
    if result.boxes.known:
        caption += " Boxes far from every cross have no anchor of their size."
    figures: list[Part] = [
        *filter(None, [narration.other_views(result)]),
        Charts(result, caption),
        tables.size_table(result),
        *tables.anchor_use(result),
    ]
    sections = [
        Section("What the trained model finds", found),
        Section("What goes wrong", [*_causes(result, images)]),
        Section("What to try", to_try),
        Section("By size", figures),
        Section("By class", [*_classes(result)]),
    ]
    return verdict, lead, sections


def _verdict(result: Coverage, weak_class: str | None) -> str:
    verdict = narration.headline(result)
    groups = {f"the class {weak_class}": result.by_class[weak_class]} if weak_class else {}
    if size := narration.weakest(result, result.by_size):
        whom = f"those of {size} px in the image".replace("of under", "under")
        groups[whom] = result.by_size[size]
    for whom, weak in groups.items():
        if weak.evaluated - weak.covered >= _HEADLINE_SHARE * (result.evaluated - result.covered):
            few = f"only {percent(weak.share)}" if weak.covered else "none"
            return f"{verdict}, but {few} of {whom}."
    return f"{verdict}."


def _losses(result: Coverage, weak_class: str | None) -> Iterator[str]:
    if result.share < 1:
        yield " ".join([narration.main_cause(result, result), *narration.how_small(result)])
    if weak_class and (weak := result.by_class[weak_class]).reasons != result.reasons:
        covered = f"{percent(weak.share)} of {counted(weak.evaluated, 'box')}"
        yield f"The class {weak_class} has {covered} covered. {narration.main_cause(result, weak)}"


def _tried(run: Run) -> tuple[Coverage, Sequence[Remedy]]:
    """The remedies, and the coverage that they start from, which may be that of a sample."""
    result, tiles = run.result, run.result.tiles
    if run.remedies is not None:
        return result, run.remedies
    if (sample := sample_images(result.dataset, SAMPLE_BOXES)) is not result.dataset:
        tile, overlap = (tiles.shape, tiles.overlap) if tiles else (None, 0)
        result = coverage(result.detector, sample, result.shape, tile=tile, overlap=overlap)
        # The cap that a sample needs may be too low for the whole.
        remedies = what_if(result, original=run.origin.source)
        return result, [each for each in remedies if not narration.only_raises_cap(result, each)]
    return result, what_if(result, original=run.origin.source)


def _to_try(
    result: Coverage, base: Coverage, remedies: Sequence[Remedy], weak_class: str | None = None
) -> Iterator[Part]:
    if not remedies:
        return
    if sampled := base is not result:
        yield f"This section is from a sample of {counted(base.evaluated, 'box')}."
    # A class is singled out only if the sample, too, has enough of it to be weak.
    label = weak_class if weak_class == narration.weakest(base, base.by_class) else None
    yield tables.remedy_table(base, remedies, label=label, sampled=sampled)
    yield (
        f"Changes are in percentage points. Costs are multiples of {result.anchors_per_image:,.0f} "
        f"anchors and {result.pixels_per_image:,.0f} input pixels per image."
    )
    helpful = [remedy for remedy in remedies if remedy.helps]
    yield from narration.drawbacks(remedies, helpful)
    for remedy in helpful:
        yield f"For {remedy.name} ({remedy.change}):"
        yield from map(Verbatim, remedy.lines)
    if options := [Verbatim(f"{each.name}: {each.options}") for each in helpful if each.options]:
        yield "For `anchorcli coverage`, these options replace any that set the same thing:"
        yield from options
    if not all(narration.only_raises_cap(base, remedy) for remedy in helpful):
        yield narration.NO_GUARANTEE
    if result.boxes.known and result.share < 1:
        yield "`anchorcli fit` fits new anchors, and says whether they are worth it."


def _causes(result: Coverage, images: PathLike | None) -> Iterator[Part]:
    if ranked := narration.ranked_reasons(result):
        total, detector = result.evaluated - result.covered, result.detector
        rows = [[why, cause(detector, why), n, share(n, total, bar=True)] for why, n in ranked]
        yield Examples(partial(collect, result, images))
        yield Table(["reason", "meaning", "boxes", "share"], rows)
    else:
        yield "Nothing: every box is covered."


def _classes(result: Coverage) -> Iterator[Part]:
    shown = tables.worst_classes(result)
    if len(shown) > _MOST_CLASSES:
        losing = [(name, counts) for name, counts in shown if counts.share < 1]
        most = " These have the most." if len(losing) > _MOST_CLASSES else ""
        yield f"{len(losing):,} of the {len(shown):,} classes in use have uncovered boxes.{most}"
        shown = losing[:_MOST_CLASSES]
    if shown and len(result.by_class) > 1:
        rows = [
            [name, counts.evaluated, *tables.group_figures(result, counts).values()]
            for name, counts in shown
        ]
        yield Table(["class", "boxes", *tables.group_figures(result, result)], rows)


def _several(runs: Sequence[Run], images: PathLike | None) -> tuple[str, list[str], list[Section]]:
    chart = Charts({run.label: run.result for run in runs}, "")
    figures = comparison.side_by_side(runs, _PAGE_WIDTH, on_page=True)
    sections = [Section("Side by side", [chart, *figures])]
    for run in runs:
        result = run.result
        parts: list[Part] = [f"{narration.headline(result)}. {glossary(result.detector)}"]
        parts += _causes(result, images)
        if run.remedies:
            parts += narration.best_remedy(result, run.remedies)
            parts += _to_try(result, result, run.remedies)
        sections.append(Section(run.label, parts))
    verdict, *lead = comparison.ranking(runs)
    return verdict, lead, sections
