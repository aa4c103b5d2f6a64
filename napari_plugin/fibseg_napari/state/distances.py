"""How near each bundle comes to the lesions, kept up to date beside the queue of tasks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg._base.threads import thread_map
from fibseg.case import Bundle, Segmentation
from fibseg.data.regions import Region, foremost_lesions
from fibseg.tracts.extent import Extent
from fibseg.tracts.lesion import Approach, Lesion, possible_risk_of, risk_of
from fibseg_napari.state.planning import Planning
from fibseg_napari.state.workspace import Workspace, outliers_of

Approaches = dict[int | None, Approach]  # by bundle id; None is the outliers


class Distances(QObject):
    """``approaches`` is None while the figures are not the case's, so that no old one is shown."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.planning = workspace, Planning(workspace)
        self.lesions: list[Region] = []
        self.chosen: int | None = None  # a place in ``lesions``; None is the foremost
        self.approaches: Approaches | None = None
        self.to_oedema: Approaches = {}  # where the figures are those to a tumour in it
        self.margin = 0.0
        workspace.changed.connect(self._measure)
        self.planning.changed.connect(self._follow_risks)

    @property
    def measured(self) -> list[Region]:
        return self.lesions if self.chosen is None else [self.lesions[self.chosen]]

    def choose(self, place: int | None) -> None:
        self.chosen = place
        self._measure()

    def risk(self, id_: int | None) -> str:
        return self._flag(risk_of, id_)

    def possible_risk(self, id_: int | None) -> str:
        return self._flag(possible_risk_of, id_)

    def _flag(self, flag_of: Callable[[Approach | None, float], str], id_: int | None) -> str:
        sets = () if self.approaches is None else (self.approaches, self.to_oedema)
        return next(filter(None, (flag_of(nears.get(id_), self.margin) for nears in sets)), "")

    def before_editing(self, id_: int | None) -> float | None:
        """Return how near a tract at risk came, if that was nearer than it does now."""
        risk = None if id_ is None else (self.planning.risks or {}).get(id_)
        return risk.removed if risk and risk.removed < risk.drawn else None

    def is_at_risk(self, id_: int | None) -> bool:
        """The case says so of a tract. A loose bundle is at risk within the margin."""
        bundle = self.workspace.bundle(id_)
        if id_ in (self.planning.risks or ()):
            return True
        return not (bundle and bundle.tract) and bool(self.risk(id_))

    def _follow_risks(self) -> None:
        if self.planning.risks is not None:
            self.changed.emit()

    def _measure(self) -> None:
        case, count = self.workspace.segmentation, len(self.lesions)
        self.lesions = [r for r in case.regions if r.role == "lesion"] if case else []
        self.approaches, self.margin = None, case.margin if case else 0.0
        if len(self.lesions) != count:
            self.chosen = None
        self.workspace.cancel_computation(self)
        if self.lesions:
            first = foremost_lesions(self.measured)
            rest = [lesion for lesion in self.measured if lesion not in first]
            work = partial(_approaches, groups=[first, rest])
            self.workspace.compute_on_copy(
                self, work, self._take, self.workspace.refuse, is_slow=True
            )
        self.changed.emit()

    def _take(self, measured: list[Approaches]) -> None:
        self.approaches, self.to_oedema = measured
        self.changed.emit()


def _approaches(case: Segmentation, groups: list[list[Region]]) -> list[Approaches]:
    """Return how near each bundle comes to the nearest lesion of each group."""
    lesions = [[Lesion(case.fibers, region, case.margin) for region in own] for own in groups]
    outliers, extents = outliers_of(case), case.extents

    def nearest(bundle: Bundle | None) -> list[Approach | None]:
        fibers, extent = (bundle.fibers, extents.get(bundle.label)) if bundle else (outliers, None)
        return [_nearest(own, fibers, extent) for own in lesions]

    ids = [*(bundle.id for bundle in case.bundles), None]
    rows = thread_map(nearest, [*case.bundles, None], "Measuring distances")
    return [
        {id_: near for id_, near in zip(ids, nears, strict=True) if near}
        for nears in zip(*rows, strict=True)
    ]


def _nearest(lesions: list[Lesion], fibers: np.ndarray, extent: Extent | None) -> Approach | None:
    nears = (lesion.approach(fibers, extent) for lesion in lesions if len(fibers))
    if not (found := [near for near in nears if near]):
        return None
    return replace(
        min(found, key=lambda near: near.distance),
        robust_distance=float(np.fmin.reduce([near.robust_distance for near in found])),
        possible_distance=float(np.fmin.reduce([near.possible_distance for near in found])),
    )
