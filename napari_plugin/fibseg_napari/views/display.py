"""All that the four views draw, worked out once for them all."""

from fibseg_napari._workspace import Workspace
from fibseg_napari.views.background import Background
from fibseg_napari.views.fibers import FiberDisplay
from fibseg_napari.views.images import ImageDisplay
from fibseg_napari.views.marks import MarkDisplay
from fibseg_napari.views.sheaths import Sheaths
from fibseg_napari.views.subject import Subject


class Display:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.view = workspace, workspace.view
        self.subject = Subject(workspace)
        self.slicing = Background(workspace)  # draws all three slices
        self.images = ImageDisplay(self.subject)
        self.fibers = FiberDisplay(self.subject)
        self.sheaths = Sheaths(self.fibers)
        self.marks = MarkDisplay(self.fibers)

    @property
    def is_ready(self) -> bool:
        return self.subject.quick.is_idle and self.subject.slow.is_idle
