"""How near each bundle comes to the lesions, kept up to date beside the queue of tasks."""

from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.case import Segmentation
from fibseg.data.regions import Region
from fibseg.tracts.lesion import Approach, Lesion, risk_of
from fibseg_napari._workspace import Workspace

Approaches = dict[int | None, Approach]  # by bundle id; None is the outliers


class Distances(QObject):
    """``approaches`` is None while the figures are not the case's, so that no old one is shown."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.lesions: list[Region] = []
        self.chosen: int | None = None  # a place in ``lesions``; None is whichever is nearest
        self.approaches: Approaches | None = None
        self.margin = 0.0
        workspace.changed.connect(self._measure)

    def choose(self, place: int | None) -> None:
        self.chosen = place
        self._measure()

    def risk(self, id_: int | None) -> str:
        return risk_of((self.approaches or {}).get(id_), self.margin)

    def _measure(self) -> None:
        case, count = self.workspace.segmentation, len(self.lesions)
        self.lesions = [r for r in case.regions if r.role == "lesion"] if case else []
        self.approaches, self.margin = None, case.margin if case else 0.0
        if len(self.lesions) != count:
            self.chosen = None
        self.workspace.drop_aside(self)
        if self.lesions:
            regions = self.lesions if self.chosen is None else [self.lesions[self.chosen]]
            work = partial(_approaches, regions=regions)
            self.workspace.aside(self, work, self._take, self.workspace.refuse)
        self.changed.emit()

    def _take(self, approaches: Approaches) -> None:
        self.approaches = approaches
        self.changed.emit()


def _approaches(case: Segmentation, regions: list[Region]) -> Approaches:
    lesions = [Lesion(case.fibers, region, case.margin) for region in regions]
    groups: dict[int | None, np.ndarray] = {bundle.id: bundle.fibers for bundle in case.bundles}
    groups[None] = np.flatnonzero(case.labels < 0)
    nearest: Approaches = {}
    for id_, fibers in groups.items():
        if found := [near for lesion in lesions if (near := lesion.approach(fibers))]:
            first = min(found, key=lambda near: near.distance)
            robust = float(np.fmin.reduce([near.robust_distance for near in found]))
            nearest[id_] = replace(first, robust_distance=robust)
    return nearest
