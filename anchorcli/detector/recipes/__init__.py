"""Recipes: the kinds of `anchors` table, which say how each level's base anchors are made.

A kind is a module with a class that has every part of `kind.Kind`. Adding it to `Recipe` below
registers it.
"""

from typing import TypeAlias, get_args

from anchorcli.detector.recipes.kind import BaseAnchor, Kind
from anchorcli.detector.recipes.points import PointsRecipe
from anchorcli.detector.recipes.scaled import ScaledRecipe
from anchorcli.detector.recipes.ssd import SsdRecipe
from anchorcli.detector.recipes.table import TableRecipe
from anchorcli.detector.recipes.tf_ssd import TfSsdRecipe

__all__ = ["BaseAnchor", "PointsRecipe", "ScaledRecipe", "SsdRecipe", "TableRecipe", "TfSsdRecipe"]

Recipe: TypeAlias = ScaledRecipe | SsdRecipe | TfSsdRecipe | TableRecipe | PointsRecipe

_CLASSES: tuple[type[Recipe], ...] = get_args(Recipe)
# mypy rejects this line if a registered kind lacks a part.
KINDS: dict[str, type[Kind]] = {str(kind.__struct_config__.tag): kind for kind in _CLASSES}
