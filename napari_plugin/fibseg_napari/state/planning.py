"""The plan, the tracts at risk and the distances to each path, worked out in the background."""

from collections.abc import Mapping
from typing import NamedTuple

from qtpy.QtCore import QObject, Signal

from fibseg.case import Risk, Segmentation
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.tracts.path_distances import PathDistance
from fibseg_napari.state.workspace import Workspace


class _Assessment(NamedTuple):
    plan: tuple[int, ...]
    risks: Mapping[int, Risk]
    path_distances: Mapping[SurgicalPath, tuple[PathDistance, ...]]


class Planning(QObject):
    """What is not known for the case as it is now is None, so that nothing old is shown."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.plan: tuple[int, ...] | None = None  # the ids of its tracts, in order
        self.is_chosen = False  # else the plan is the default
        self.risks: Mapping[int, Risk] | None = None  # by the tract's id, the most urgent first
        self.path_distances: Mapping[SurgicalPath, tuple[PathDistance, ...]] | None = None
        workspace.changed.connect(self._follow)

    def _follow(self) -> None:
        case = self.workspace.segmentation
        chosen = tuple(tract.id for tract in case.chosen_plan) if case else ()
        self.plan, self.is_chosen = chosen or None, bool(chosen)
        self.risks = self.path_distances = None
        self.workspace.compute_on_copy(
            self, _assess, self._take, self.workspace.refuse, is_slow=True
        )
        self.changed.emit()

    def _take(self, assessment: _Assessment) -> None:
        self.plan, self.risks, self.path_distances = self.plan or assessment.plan, *assessment[1:]
        self.changed.emit()


def _assess(case: Segmentation) -> _Assessment:
    return _Assessment(
        tuple(bundle.id for bundle in case.plan),
        {risk.tract.id: risk for risk in case.risks},
        {path: case.path_distances(path) for path in case.paths},
    )
