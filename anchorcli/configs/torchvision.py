"""torchvision has no config files, so its paste lines are Python."""

from anchorcli.configs import paste
from anchorcli.configs.paste import Snippet, call_lines, keyword_rows, keywords, literal, require
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import SsdRecipe


def paste_lines(detector: Detector) -> Snippet:
    """A new `AnchorGenerator`, or a `DefaultBoxGenerator` for SSD."""
    if isinstance(detector.recipe, SsdRecipe):
        return _default_boxes(detector)
    sizes, ratios = paste.by_level(detector)
    arguments = keyword_rows("sizes", sizes, "()") + keyword_rows("aspect_ratios", ratios, "()")
    return Snippet("the model's code", call_lines("anchor_generator = AnchorGenerator", arguments))


def _default_boxes(detector: Detector) -> Snippet:
    recipe = paste.recipe_of(detector, SsdRecipe, "pixels", "input")
    mins, maxes, ratios = paste.ssd_lists(detector)
    require(mins[1:] == maxes[:-1])
    sizes = literal([*mins, maxes[-1]])
    if recipe.unit == "pixels":
        height, width = detector.input.shape
        require(height == width)
        sizes = f"[s / {height} for s in {sizes}]"
    arguments = [*keyword_rows("aspect_ratios", ratios), f"scales={sizes},"]
    if detector.grid.step == "stride":
        arguments += keywords(steps=detector.grid.strides)
    if not recipe.limit_to_input:
        arguments.append("clip=False,")
    return Snippet(
        "the model's code", call_lines("anchor_generator = DefaultBoxGenerator", arguments)
    )
