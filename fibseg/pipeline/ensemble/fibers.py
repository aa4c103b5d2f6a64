"""An ensemble run on the fibers of a segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.pipeline.ensemble.files import KeptRun
from fibseg.pipeline.ensemble.inputs import Problem
from fibseg.pipeline.ensemble.run import RunPlan, run_ensemble
from fibseg.tracts.members import FiberEnsemble


@dataclass(frozen=True, eq=False)
class FiberProblem:
    """All that a run needs of a segmentation, which is then free to change."""

    name: str
    members: FiberEnsemble
    fibers: Fibers
    sources: tuple[Path, ...]

    @classmethod
    def of(cls, segmentation: Segmentation) -> "FiberProblem":
        members = segmentation.ensemble_members()
        sources = (*segmentation.input_files, *map(Path, segmentation.images.values()))
        return cls(segmentation.name or "fibers", members, segmentation.fibers, sources)

    def run(self, plan: RunPlan, chosen: Sequence[str]) -> KeptRun:
        """Combine the chosen members. The plan's links only say whether the case's are used."""
        members = self.members
        columns = [place for place, name in enumerate(members.names) if name in chosen]
        if not columns:
            raise InputError("no member is chosen", way_out="tick one or more under Generation")
        plan = replace(
            plan,
            n_clusters=plan.n_clusters or members.n_clusters,
            links=members.links if plan.links else Links(),
            generation={"members": ", ".join(chosen)},
        )
        problem = Problem(self.name, members.partitions[:, columns], sources=self.sources)
        run = run_ensemble(problem, plan)
        return KeptRun(run, members.spread(run.labels), fibers=members.prototypes)
