"""What `render` shows, described once. A figure, or a page to explore, is made from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from anchorcli.base.text import named_levels
from anchorcli.drawing import Show
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.level_panels import draw_bases, draw_views
from anchorcli.drawing.overlays.anchors import ShownLevel
from anchorcli.drawing.projection import Pairs, Projection
from anchorcli.io.images import LazyImage

if TYPE_CHECKING:
    from anchorcli.drawing.overlays.matches import Matches


@dataclass(frozen=True, eq=False)
class Scene:
    """A view of each chosen level, over an image or a blank, and any objects."""

    show: Show
    views: Sequence[ShownLevel]
    image: LazyImage | None
    matches: "Matches | None"
    picked: bool
    """Whether the user chose the views' cells."""
    at: Pairs
    """The points by which the first of them were chosen."""
    title: str
    options: str
    side: int | None

    @property
    def projection(self) -> Projection:
        """The lattice on the image, which all the views share."""
        return self.views[0].projection

    def figure(self) -> Figure:
        """The scene as a still figure."""
        levels = [view.level for view in self.views]
        if self.show == "base":
            return draw_bases(self.projection, levels, self.title, self.side)
        if self.matches is None:
            return draw_views(self.views, self.image, self.title, self.side, picked=self.picked)
        from anchorcli.drawing.overlays.matches import draw_matches

        details = self.projection.describe()
        if sum(level.count for level in levels) < self.projection.lattice.total:
            details += f", anchors of {named_levels([level.number for level in levels])} only"
        return draw_matches(self.matches, self.image, self.title, details, self.side)
