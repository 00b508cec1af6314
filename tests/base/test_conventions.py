import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import as_array
from anchorcli.base.errors import InputError, command_line_wording, option, setting
from anchorcli.base.files import PathLike
from anchorcli.base.results import Progress, Result
from anchorcli.base.shapes import Shape, ShapeLike


class CountError(InputError):
    def __init__(self, count, *, path):
        super().__init__(f"{count} is too many.", "Use fewer.", path=path)
        self.count = count


def test_an_error_with_its_own_arguments_pickles():
    error = pickle.loads(pickle.dumps(CountError(7, path="a.txt")))
    assert (type(error), error.count) == (CountError, 7)
    assert str(error) == "a.txt: 7 is too many.\nUse fewer."


def test_a_message_names_an_option_or_a_keyword():
    def named():
        return [option("min_score", 0.5), option("levels", flag="--level"), setting("a.b", False)]

    with command_line_wording():
        assert named() == ["--min-score 0.5", "--level", "--set a.b=false"]
    assert named() == ["min_score=0.5", "`levels`", "load(..., {'a.b': False})"]


@dataclass(frozen=True)
class Counts(Result):
    values: np.ndarray
    parts: tuple

    @cached_property
    def doubled(self):
        return self.values * 2

    def summary(self):
        return f"{len(self.values)} values"


def test_a_result_is_read_only_and_short_also_after_pickling():
    values = np.arange(500)
    made = Counts(values, (values,))
    for result in (made, pickle.loads(pickle.dumps(made))):
        assert not any(a.flags.writeable for a in (result.values, *result.parts, result.doubled))
        assert repr(result) == "<Counts: 500 values>"
    assert values.flags.writeable


@checked
def job(
    path: PathLike = "",
    *,
    shape: ShapeLike | None = None,
    levels: Sequence[int] = (),
    iou: float = 0,
    clip: bool = False,
    to: Literal["csv", "npy"] | None = None,
    boxes: ArrayLike = (),
    progress: Progress | None = None,
):
    return len(iou) if clip else as_array(boxes, "boxes")


@pytest.mark.parametrize(
    "wrong",
    [
        *({"path": 3}, {"shape": 1.5}, {"levels": 3}, {"levels": "3"}, {"levels": [1.5]}),
        *({"iou": "0.5"}, {"iou": None}, {"clip": "no"}, {"to": "xml"}, {"progress": 1}),
        *({"boxes": None}, {"boxes": "abc"}, {"boxes": [[1], [2, 3]]}, {"boxes": {}}),
    ],
)
def test_a_wrong_type_is_an_input_error_that_names_the_argument(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        job(**wrong)


def test_numpy_values_and_other_iterables_pass():
    given = {"levels": np.arange(2), "iou": np.float32(1), "clip": np.False_, "progress": print}
    for shape in (Shape(1, 2), [1, 2], np.int64(3), "1x2"):
        assert job(Path(), shape=shape, boxes=[1, 2], **given).tolist() == [1, 2]


def test_a_type_error_of_our_own_is_not_hidden():
    with pytest.raises(TypeError, match="has no len"):
        job(clip=True)
