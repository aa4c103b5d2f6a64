"""A second image and an fMRI map on the slices. Both are overlays, as napari's layers show them."""

import numpy as np
from napari.utils.colormaps import Colormap, ensure_colormap

from fibseg.data.volume import Volume
from fibseg_napari.state.view_state import ImageLook, ViewState

ABOVE, BELOW = "activation", "deactivation"  # colour maps that are clear up to the threshold

_USUAL_THRESHOLD = 3.1  # the z of p = 0.001
_EDGE = 1 / 512  # under one step of 256

ensure_colormap(
    Colormap([(1, 0.3, 0, 0), (1, 0.3, 0, 1), (1, 1, 0.6, 1)], name=ABOVE, controls=[0, _EDGE, 1])
)
ensure_colormap(
    Colormap(
        [(0.6, 1, 1, 1), (0, 0.4, 1, 1), (0, 0.4, 1, 0)], name=BELOW, controls=[0, 1 - _EDGE, 1]
    )
)


def is_activation(view: ViewState, role: str) -> bool:
    return view.look_of(role).colormap in (ABOVE, BELOW)


def second_image(view: ViewState) -> str:
    return next((role for role in view.overlays[::-1] if not is_activation(view, role)), "")


def activation(view: ViewState) -> str:
    return next((role for role in view.overlays[::-1] if is_activation(view, role)), "")


def threshold_of(view: ViewState, role: str) -> float | None:
    window = view.windows.get(role)
    return window and window[view.look_of(role).colormap == BELOW]


def show_second(view: ViewState, role: str, *, side_by_side: bool) -> None:
    """Lay an image over the first, and under any map in colour."""
    if is_activation(view, role):
        view.windows = {other: own for other, own in view.windows.items() if other != role}
    if earlier := second_image(view):
        remove(view, earlier)
    view.looks = {**view.looks, role: ImageLook(opacity=0.5)}
    view.overlays = (role, *(other for other in view.overlays if other != role))
    set_side_by_side(view, side_by_side)


def set_side_by_side(view: ViewState, wanted: bool) -> None:
    view.side_by_side = wanted
    if wanted and view.enlarged in ("", "3d"):
        view.enlarged = "axial"


def set_opacity(view: ViewState, role: str, opacity: float) -> None:
    view.looks = {**view.looks, role: view.look_of(role).model_copy(update={"opacity": opacity})}


def show_activation(
    view: ViewState, role: str, volume: Volume, threshold: float | None = None
) -> None:
    """Show a map in colour from a threshold on, or from a negative one down."""
    values = volume.data[np.isfinite(volume.data)]
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if threshold is None:
        threshold = threshold_of(view, role) if is_activation(view, role) else None
    if threshold is None:
        threshold = _USUAL_THRESHOLD if high > _USUAL_THRESHOLD else round(high / 2, 2)
    is_below = threshold < 0
    window = (
        (min(low, threshold - 0.01), threshold)
        if is_below
        else (threshold, max(high, threshold + 0.01))
    )
    view.windows = {**view.windows, role: window}
    view.looks = {**view.looks, role: ImageLook(colormap=(ABOVE, BELOW)[is_below], opacity=0.8)}
    view.overlays = (*(other for other in view.overlays if other != role), role)


def remove(view: ViewState, role: str) -> None:
    """An image that is next shown alone must not be faint, or clear."""
    view.overlays = tuple(other for other in view.overlays if other != role)
    view.looks = {other: look for other, look in view.looks.items() if other != role}
    view.windows = {other: own for other, own in view.windows.items() if other != role}
