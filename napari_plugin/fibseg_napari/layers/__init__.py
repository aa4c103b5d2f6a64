"""The case as napari's layers, and napari's canvas beside the views."""
