"""Superseded by the package itself."""

from typing import Any

from anchorcli.detector.recipes import *  # noqa: F403


def ratio_form(recipe: Any) -> Any:
    """Superseded by `ratio_direction`."""
    return recipe.ratio_direction


def level_ratios(ratios: Any, levels: int) -> Any:
    """Superseded by the method."""
    return SsdRecipe(ratios=ratios).level_ratios(levels)  # noqa: F405
