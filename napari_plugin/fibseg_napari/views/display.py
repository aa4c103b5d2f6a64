"""All that the four views draw, worked out once for them all."""

from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.background import Background
from fibseg_napari.views.brain_surface import BrainSurface
from fibseg_napari.views.extents import Extents
from fibseg_napari.views.fibers import FiberDisplay
from fibseg_napari.views.images import ImageDisplay
from fibseg_napari.views.marks import MarkDisplay
from fibseg_napari.views.shown_case import ShownCase
from fibseg_napari.views.tract_shapes import TractShapes


class Display:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.view = workspace, workspace.view
        self.shown_case = ShownCase(workspace)
        self.slicing = Background(workspace)  # draws all three slices
        self.images = ImageDisplay(self.shown_case)
        self.fibers = FiberDisplay(self.shown_case)
        self.tract_shapes = TractShapes(self.fibers)
        self.extents = Extents(self.fibers)
        self.brain_surface = BrainSurface(self.images)
        self.marks = MarkDisplay(self.fibers)

    @property
    def is_ready(self) -> bool:
        return self.shown_case.is_idle
