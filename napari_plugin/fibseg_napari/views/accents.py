"""The fibers that are drawn beside the others: near misses, changes, and those of a message."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fibseg.render.strands import Drawn, Strands, rgb
from fibseg_napari.state.view_state import Change, ViewState
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.shown_case import Snapshot

JOINING_COLOR, LEAVING_COLOR, STAYING_COLOR = "#8cffe6", "#ff8a1f", "#7fb4ff"
LIT_COLOR, NEAR_MISS_COLOR = "#ffe14d", "#565c68"

_MOST_LIT = 3000
_MOST_BOLD = 120  # more lit fibers are drawn thin, or they would hide the rest


class Accents(NamedTuple):
    layers: Sequence[Drawn] = ()
    meanings: Sequence[tuple[str, str]] = ()  # for the legend: a text and its colour
    dims: bool = False  # whether all other fibers are darkened


def accents_of(
    drawing: Drawing, view: ViewState, near_misses: np.ndarray, flash: Change | None
) -> Accents:
    snapshot, change = drawing.snapshot, flash if view.preview is None else view.preview
    near_misses = snapshot.known(near_misses)
    among = {NEAR_MISS_COLOR: near_misses[~drawing.wanted[near_misses]]}
    in_front, verbs = {}, {}
    if change is not None:
        in_front = {JOINING_COLOR: change.joining, LEAVING_COLOR: change.leaving}
        words = ("added", "removed") if view.preview is None else ("would join", "would leave")
        verbs = dict(zip(in_front, words, strict=True))
    tract = snapshot.in_hand(view.current)
    if tract and view.preview is not None:
        staying = np.setdiff1d(tract.fibers, view.preview.leaving)
        if len(staying) < len(tract.fibers) / 2:  # they would vanish behind those that leave
            in_front[STAYING_COLOR], verbs[STAYING_COLOR] = staying, "would stay"
            if view.style == "lines":
                among[LEAVING_COLOR] = in_front.pop(LEAVING_COLOR)
    counts = {color: len(numbers) for color, numbers in (among | in_front).items()}
    meanings = [(f"{counts[ink]:,} {verb}", ink) for ink, verb in verbs.items() if counts[ink]]
    dims = bool(meanings)
    meanings += [("Near misses", NEAR_MISS_COLOR)] * bool(counts[NEAR_MISS_COLOR])
    if view.lit is not None:
        in_front[LIT_COLOR] = view.lit
    layers = [_plain(snapshot, among)]
    if in_front:
        bold = sum(map(len, in_front.values())) <= _MOST_BOLD
        layers.append(_plain(snapshot, in_front)._replace(width=1.0 + bold, in_front=True))
    return Accents([layer for layer in layers if len(layer.strands.numbers)], meanings, dims)


def _plain(snapshot: Snapshot, colored: Mapping[str, np.ndarray]) -> Drawn:
    parts = [
        snapshot.known(numbers)[:: len(numbers) // _MOST_LIT + 1] for numbers in colored.values()
    ]
    strands = Strands(snapshot.fibers, np.concatenate(parts))
    colors = np.repeat([rgb(color) for color in colored], [len(part) for part in parts], axis=0)
    return Drawn(strands, strands.paint(colors, np.ones(len(colors), bool)))
