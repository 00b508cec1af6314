"""Explaining a wrong number of anchors, for the commands that read a model's outputs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.detector.anchor_count import AnchorCountError
from anchorcli.detector.source import Source


@contextmanager
def explaining_counts(
    source: Source, edits: Mapping[str, str], shape: Shape | None
) -> Iterator[None]:
    """Give an `AnchorCountError` the explanation of `identify`. `shape` is the user's --shape."""
    try:
        yield
    except AnchorCountError as error:
        from anchorcli.diagnosis.identify.identify import identify

        if error.shape != source.detector(edits).input.shape:
            shape = error.shape
        with suppress(InputError):  # Such as more dimensions than a head's outputs have.
            found = identify(*error.dimensions, shape=shape, among=[source], overrides=edits)
            if found.explanation:
                error.remedy = f"{found.explanation} Pass the model's own --shape or detector."
        raise
