"""Corrections to the open case, each one step to undo."""
