"""Work on each scan. Empty, so that a scan's process starts to answer before it imports."""
