"""What all layers that stand for a part of the case have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject

from fibseg_napari.layers.geometry import OF_CASE
from fibseg_napari.state.tasks import later
from fibseg_napari.views.display import Display


class OwnLayers(QObject):
    """Keeps some layers and the case in step, both ways. They exist only while `is_wanted`."""

    def __init__(self, display: Display) -> None:
        super().__init__(display.workspace)
        self.display, self.workspace, self.view = display, display.workspace, display.view
        self.viewer, self.background = self.workspace.viewer, display.shown_case.slow
        self.is_wanted = False
        self.is_writing = False  # a layer's events then come from us, and not from the user
        self.viewer.layers.events.removed.connect(self._note_removal)

    @property
    def layers(self) -> list[Layer]:
        raise NotImplementedError

    def follow(self) -> None:
        """Bring the layers up to date, and make those that lack."""
        raise NotImplementedError

    def forget(self) -> None:
        """The layers are gone: drop them, and all work on them."""
        raise NotImplementedError

    def take_deletion(self, layer: Layer) -> None:
        """The user has deleted one of the layers."""
        raise NotImplementedError

    @contextmanager
    def writing(self) -> Iterator[None]:
        before, self.is_writing = self.is_writing, True
        try:
            yield
        finally:
            self.is_writing = before

    def insert(self, layer: Layer, place: int) -> None:
        """Add a layer without taking the selection from another."""
        layer.metadata[OF_CASE] = self.workspace
        active = self.viewer.layers.selection.active
        with self.writing():
            self.viewer.layers.append(layer)  # on inserting, napari's list prints a warning
            self.viewer.layers.move(len(self.viewer.layers) - 1, place)
        if active is not None:
            self.viewer.layers.selection.active = active

    def remove(self, layer: Layer) -> None:
        if layer in self.viewer.layers:
            with self.writing():
                self.viewer.layers.remove(layer)

    def _note_removal(self, event: Any) -> None:
        layer = event.value

        def take() -> None:  # a moment later, since napari also deletes layers as it closes
            if layer in self.layers and not self.workspace.closed:
                self.take_deletion(layer)

        if not self.is_writing:
            later(self, take)
