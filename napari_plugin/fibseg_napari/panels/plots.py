"""The canvas of the panel's plots."""

from typing import Any

INK = "#b8bfca"


def new_plot(height: int, box: tuple[float, float, float, float]) -> tuple[Any, Any]:
    """Return a canvas and its axes."""
    from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg  # slow to import
    from matplotlib.figure import Figure

    canvas = FigureCanvasQTAgg(Figure(facecolor="none"))
    canvas.setFixedHeight(height)
    canvas.setStyleSheet("background: transparent;")
    canvas.wheelEvent = lambda event: event.ignore()  # type: ignore[method-assign]
    return canvas, canvas.figure.add_axes(box, facecolor="none", visible=False)
