"""An ensemble run on the fibers of a segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.data.links import Links
from fibseg.tracts.mcpd import resample
from fibseg.tracts.members import FiberEnsemble
from fibseg.workflow.ensemble_files import Record
from fibseg.workflow.ensemble_inputs import Problem
from fibseg.workflow.ensemble_run import Plan, run_ensemble

_DRAWN_POINTS = 16


@dataclass(frozen=True, eq=False)
class FiberProblem:
    """All that a run needs of a segmentation, which is then free to change. ``lines`` draws the
    fibers that are combined."""

    name: str
    members: FiberEnsemble
    lines: np.ndarray

    @classmethod
    def of(cls, segmentation: Segmentation) -> "FiberProblem":
        members = segmentation.ensemble_members()
        lines = resample(segmentation.fibers.take(members.prototypes), _DRAWN_POINTS)
        return cls(segmentation.name or "fibers", members, lines)

    def run(self, plan: Plan, chosen: Sequence[str]) -> Record:
        """Combine the chosen members. The plan's links only say whether the case's are used."""
        members = self.members
        columns = [place for place, name in enumerate(members.names) if name in chosen]
        if not columns:
            raise InputError("no member is chosen; tick one or more under Generation")
        plan = replace(
            plan,
            n_clusters=plan.n_clusters or members.n_clusters,
            links=members.links if plan.links else Links(),
            generation={"members": ", ".join(chosen)},
        )
        run = run_ensemble(Problem(self.name, partitions=members.partitions[:, columns]), plan)
        return Record(run, members.spread(run.labels), fibers=members.prototypes)
