"""The error of a model whose outputs do not have the detector's number of anchors."""

from collections.abc import Iterable

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape


class AnchorCountError(InputError):
    """Tensors of these `dimensions` do not hold the anchors that the detector has at `shape`.

    `identify(*error.dimensions)` says which detectors and shapes they do suit.
    """

    def __init__(
        self, cause: str, remedy: str, dimensions: Iterable[tuple[int, ...]], shape: Shape
    ) -> None:
        super().__init__(cause, remedy)
        self.dimensions = tuple(dimensions)
        self.shape = shape
