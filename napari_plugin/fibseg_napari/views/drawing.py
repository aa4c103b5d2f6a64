"""Which fibers the views draw, and in which colours. This runs off the GUI thread."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fibseg.case import Bundle
from fibseg.render.nearness import LesionDistance
from fibseg.render.strands import (
    CONFIDENCE_COLORS,
    Drawn,
    Strands,
    fair_sample,
    ramp,
    rgb,
)
from fibseg.tracts.palette import OUTLIER_COLOR, color_of, distinct_colors
from fibseg_napari.state.view_state import ViewState
from fibseg_napari.views.shown_case import Snapshot

_MOST_IN_FULL = 50_000
_MOST_TOLD_APART = 12  # colours; more cannot all differ clearly for the red-green blind


@dataclass(frozen=True, eq=False)
class Drawing:
    snapshot: Snapshot
    wanted: np.ndarray  # of each fiber: whether it is in view, drawn or not
    drawn: Drawn
    bundles: Sequence[Bundle]  # that are in view
    are_whole: bool  # False if only some of their fibers are
    stand_ins: Mapping[int, str]
    coloring: str
    distance: LesionDistance | None  # if the colours show it
    caption: str
    _masked: dict[frozenset[int], Drawn] = field(default_factory=dict)

    def color(self, bundle: Bundle) -> str:
        return self.stand_ins.get(bundle.id, bundle.color)

    def without(self, ids: Collection[int]) -> Drawn:
        """Return the strands, with those of some bundles hidden."""
        if ids and (key := frozenset(ids)) not in self._masked:
            strands, rgba = self.drawn.strands, self.drawn.rgba.copy()
            gone = np.array([*(bundle.id in key for bundle in self.snapshot.bundles), False])
            rgba[np.repeat(gone[self.snapshot.labels[strands.numbers]], strands.counts), 3] = 0
            self._masked[key] = Drawn(strands, rgba)
        return self._masked[key] if ids else self.drawn

    def sketch(self, count: int) -> Drawn:
        """Return about ``count`` of the strands, to draw while the view is turned."""
        strands, rgba, *_ = self.drawn
        if (stride := round(len(strands.numbers) / count)) < 2:
            return self.drawn
        few = Strands(self.snapshot.fibers, strands.numbers[::stride])
        return Drawn(few, rgba[strands.owner % stride == 0])


def compose(snapshot: Snapshot, view: ViewState, earlier: Drawing | None) -> Drawing:
    wanted, are_whole, caption = _wanted(snapshot, view)
    numbers = _sample(snapshot, view, wanted, are_whole)
    strands = (
        earlier.drawn.strands if earlier and earlier.snapshot.fibers is snapshot.fibers else None
    )
    if strands is None or not np.array_equal(numbers, strands.numbers):
        strands = Strands(snapshot.fibers, numbers)
    if len(numbers) < wanted.sum():
        caption.append(f"{len(numbers):,} of {wanted.sum():,} fibers drawn")
    sizes = np.bincount(snapshot.labels[wanted] + 1)[1:]
    bundles = [snapshot.bundles[label] for label in np.flatnonzero(sizes).tolist()]
    stand_ins, distance = _stand_ins(snapshot, bundles), None
    coloring: str = view.coloring
    shown = np.ones(len(numbers), bool)
    if view.recoloring is not None and view.recoloring.fibers is snapshot.fibers:
        coloring, rgba = "recoloring", strands.paint(view.recoloring.colors[numbers], shown)
        caption.insert(0, view.recoloring.title)
    elif coloring == "direction":
        rgba = strands.paint(None, shown)
    elif coloring == "confidence" and snapshot.case:
        rgba = strands.paint(ramp(snapshot.case.confidence[numbers], CONFIDENCE_COLORS), shown)
    elif coloring == "distance" and snapshot.lesions:
        same = earlier is not None and earlier.snapshot.lesions == snapshot.lesions
        distance = (earlier.distance if earlier and same else None) or LesionDistance(
            snapshot.lesions
        )
        rgba = np.insert(distance.colors(strands.points), 3, 255, axis=1)
    else:
        colors = [*(stand_ins.get(b.id, b.color) for b in snapshot.bundles), OUTLIER_COLOR]
        table = np.array([rgb(color) for color in colors])
        coloring, rgba = "bundle", strands.paint(table[snapshot.labels[numbers]], shown)
    drawn, text = Drawn(strands, rgba), " · ".join(caption)
    return Drawing(snapshot, wanted, drawn, bundles, are_whole, stand_ins, coloring, distance, text)


def _wanted(snapshot: Snapshot, view: ViewState) -> tuple[np.ndarray, bool, list[str]]:
    """Return which fibers are in view, whether these are whole bundles, and why."""
    ids, usable = [*(bundle.id for bundle in snapshot.bundles), None], snapshot.shown
    if snapshot.case is None:
        return usable, True, [f"Found so far: {len(snapshot.bundles)}"]
    if not view.shows_fibers:
        return np.zeros_like(usable), False, ["The fibers are hidden"]
    if view.context is not None:
        return _only(snapshot, view.context), False, ["The fibers of this question"]
    if (alone := np.array([id_ in view.alone for id_ in ids])).any():
        names = [*("" if b.name or b.candidate else b.title for b in snapshot.bundles), "Outliers"]
        loose = [name for name, shown in zip(names, alone, strict=True) if name and shown]
        caption = loose if len(loose) < 2 else [f"{len(loose)} loose bundles"]
        return alone[snapshot.labels] & usable, True, caption  # the legend names the tracts
    wanted = np.array([id_ not in view.hidden for id_ in ids])[snapshot.labels] & usable
    if view.selection is not None:
        return (
            wanted & _only(snapshot, view.selection),
            False,
            [f"{len(view.selection):,} selected"],
        )
    return wanted, True, []


def _only(snapshot: Snapshot, numbers: np.ndarray) -> np.ndarray:
    chosen = np.zeros(len(snapshot.fibers), bool)
    chosen[snapshot.known(numbers)] = True
    return chosen


def _sample(snapshot: Snapshot, view: ViewState, wanted: np.ndarray, are_whole: bool) -> np.ndarray:
    """What is shown apart, and the tract in hand, are drawn in full."""
    if view.alone or not are_whole:
        return fair_sample(snapshot.labels, wanted, _MOST_IN_FULL)
    numbers = fair_sample(snapshot.labels, wanted)
    if tract := snapshot.in_hand(view.current):
        own = tract.fibers[wanted[tract.fibers]][:_MOST_IN_FULL]
        return np.flatnonzero(_only(snapshot, np.append(numbers, own)))
    return numbers


def _stand_ins(snapshot: Snapshot, bundles: Sequence[Bundle]) -> dict[int, str]:
    """Return other colours for those in view that look too like another. The user's own stay."""
    if len({bundle.color for bundle in bundles}) > _MOST_TOLD_APART:
        bundles = [bundle for bundle in bundles if bundle.tract]
    if (
        snapshot.case is None
        or not 1 < len({bundle.color for bundle in bundles}) <= _MOST_TOLD_APART
    ):
        return {}
    bundles = sorted(bundles, key=lambda bundle: (not bundle.tract, bundle.id))
    colors = {bundle.id: bundle.color for bundle in bundles}
    distinct = distinct_colors(colors, [b.id for b in bundles if _is_own_choice(b)])
    return {id_: color for id_, color in distinct.items() if color != colors[id_]}


def _is_own_choice(bundle: Bundle) -> bool:
    if bundle.tract is None or not bundle.tract.code:
        return bundle.color != color_of(bundle.id)
    from fibseg.tracts.atlas.catalogue import SOURCES  # slow to import

    return not any((t.code, t.color) == (bundle.tract.code, bundle.color) for t in SOURCES)
