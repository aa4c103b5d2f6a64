"""The napari plugin: readers, writers and panels. No algorithm lives here."""
