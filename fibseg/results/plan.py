"""The plan as the report, DICOM and the viewer all show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fibseg.case import Bundle, Segmentation, Tract
from fibseg.tracts.atlas.catalogue import is_surgical
from fibseg.tracts.palette import distinct_colors

_MOST_RECOLOURED = 16  # more cannot all differ clearly


@dataclass(frozen=True, eq=False)
class ShownPlan:
    """The plan in its order, and in colours that differ clearly.

    Attributes
    ----------
    members
        Its bundles, and as a `Tract` each that is missing. Results number them from 1.
    is_chosen
        Whether a person chose it.
    """

    members: tuple[Bundle | Tract, ...]
    is_chosen: bool

    @property
    def bundles(self) -> list[Bundle]:
        return [member for member in self.members if isinstance(member, Bundle)]

    @property
    def missing(self) -> list[Tract]:
        return [member for member in self.members if isinstance(member, Tract)]

    def number_of(self, one: Bundle | Tract) -> int | None:
        return next((n for n, own in enumerate(self.members, 1) if own.id == one.id), None)


def shown_plan(case: Segmentation, given: Sequence[Bundle] | None = None) -> ShownPlan:
    """Bundles that are ``given`` to an export take the place of the case's plan."""
    bundles = {bundle.id: bundle for bundle in given or case.plan}
    if len(bundles) <= _MOST_RECOLOURED and (given or any(b.tract for b in bundles.values())):
        colors = distinct_colors({id_: bundle.color for id_, bundle in bundles.items()})
        bundles = {id_: replace(bundle, color=colors[id_]) for id_, bundle in bundles.items()}
    if given:
        return ShownPlan(tuple(bundles.values()), is_chosen=True)
    # A lesion may be why a tract is missing, so the default plan starts with those at risk.
    has_surgical = any(is_surgical(tract.code) for tract in case.tracts)
    first = case.chosen_plan or [
        tract
        for tract in (risk.tract for risk in case.risks)
        if not len(tract.fibers) and (is_surgical(tract.code) or not has_surgical)
    ]
    members: dict[int, Bundle | Tract] = {tract.id: tract for tract in first}
    members.update(bundles)
    is_chosen = any(len(tract.fibers) for tract in case.chosen_plan)
    return ShownPlan(tuple(members.values()), is_chosen)
