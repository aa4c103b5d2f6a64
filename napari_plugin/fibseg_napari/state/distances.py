"""How near each bundle comes to the lesions, kept up to date beside the queue of tasks."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.case import Segmentation
from fibseg.data.regions import Region, foremost_lesions
from fibseg.tracts.extent import Extent
from fibseg.tracts.lesion import Approach, Lesion, possible_risk_of, risk_of
from fibseg_napari.state.planning import Planning
from fibseg_napari.state.workspace import Workspace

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
        self._caches: list[_ApproachCache] = []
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
        if case is None or not self.lesions:
            self._caches = []
        else:
            first = foremost_lesions(self.measured)
            self._caches = caches = [
                next((c for c in self._caches if c.fits(case, own)), _ApproachCache(case, own))
                for own in (first, [lesion for lesion in self.measured if lesion not in first])
            ]
            self.workspace.compute_on_copy(
                self,
                lambda copy: [cache.approaches(copy) for cache in caches],
                self._take,
                self.workspace.refuse,
            )
        self.changed.emit()

    def _take(self, measured: list[Approaches]) -> None:
        self.approaches, self.to_oedema = measured
        self.changed.emit()


class _ApproachCache:
    """Measures to some lesions. After a correction, only the bundles that changed are measured."""

    def __init__(self, case: Segmentation, regions: list[Region]) -> None:
        self._fibers, self._regions, self._margin = case.fibers, regions, case.margin
        self._known: dict[bytes, Approach | None] = {}

    def fits(self, case: Segmentation, regions: list[Region]) -> bool:
        is_same = list(map(id, regions)) == list(map(id, self._regions))
        return is_same and case.fibers is self._fibers and case.margin == self._margin

    def approaches(self, case: Segmentation) -> Approaches:
        if not self._regions:
            return {}
        known, self._known = self._known, {}

        def nearest(fibers: np.ndarray, extent: Extent | None = None) -> Approach | None:
            key = fibers.tobytes() + (b"" if extent is None else extent.support.tobytes() + b".")
            self._known[key] = known[key] if key in known else self._nearest(fibers, extent)
            return self._known[key]

        extents = case.extents
        drawn: dict[int | None, Approach | None] = {
            bundle.id: nearest(bundle.fibers, extents.get(bundle.label)) for bundle in case.bundles
        }
        drawn[None] = nearest(np.setdiff1d(np.flatnonzero(case.labels < 0), case.discarded))
        return {id_: near for id_, near in drawn.items() if near}

    @cached_property
    def _lesions(self) -> list[Lesion]:
        return [Lesion(self._fibers, region, self._margin) for region in self._regions]

    def _nearest(self, fibers: np.ndarray, extent: Extent | None) -> Approach | None:
        nears = (lesion.approach(fibers, extent) for lesion in self._lesions if len(fibers))
        if not (found := [near for near in nears if near]):
            return None
        return replace(
            min(found, key=lambda near: near.distance),
            robust_distance=float(np.fmin.reduce([near.robust_distance for near in found])),
            possible_distance=float(np.fmin.reduce([near.possible_distance for near in found])),
        )
