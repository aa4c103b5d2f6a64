"""The three slices and the 3D view. They draw the case as the view state says."""

from fibseg_napari.views.layout import Views

__all__ = ["Views"]
