"""A whole study at once. Empty, so that a scan's process starts to answer before it imports."""
