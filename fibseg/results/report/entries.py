"""A line of the report: a tract or a bundle, with its distances and its place in the plan."""

from dataclasses import dataclass, replace

import numpy as np

from fibseg.case import UNSURE, Risk, Segmentation, Tract
from fibseg.results.plan import ShownPlan
from fibseg.results.report.document import Label
from fibseg.tracts.lesion import Approach, gravity, rounded_down
from fibseg.tracts.measures import BundleMeasures, Measures

_DOUBT_INK = "#6b2fa0"


@dataclass(eq=False)
class Entry:
    """A bundle, its record as a tract, or both. ``number`` is its place in the plan."""

    tract: Tract | None
    bundle: BundleMeasures | None
    margin: float = 0.0
    risk: Risk | None = None
    number: int | None = None
    hazard: str = "the lesion"  # what puts the tracts of its case at risk
    is_rejected: bool = False  # by whoever checked its study

    @property
    def title(self) -> str:
        title = self.bundle.title if self.bundle else f"{self.name} (missing)"
        return title + " (rejected)" * self.is_rejected

    @property
    def name(self) -> str:
        return self.tract.name if self.tract else ""

    @property
    def status(self) -> str:
        return self.tract.status if self.tract else ""

    @property
    def color(self) -> str:
        return self.bundle.color if self.bundle else ""

    @property
    def label(self) -> Label:
        return Label(self.title, self.color)

    @property
    def numbered_label(self) -> Label:
        return Label(f"{self.number}. " * bool(self.number) + self.title, self.color)

    @property
    def doubt(self) -> str:
        """The status, unless the tract is sure."""
        return self.status if self.status in UNSURE else ""

    @property
    def verdict(self) -> Label:
        """The status as tables show it."""
        if not self.status:
            return Label("user’s" if self.name else "loose")
        status = "confirmed" if self.is_confirmed else self.status
        return Label(status + ", edited" * self.is_edited, ink=_DOUBT_INK * bool(self.doubt))

    @property
    def is_confirmed(self) -> bool:
        return bool(self.tract and self.tract.confirmed)

    @property
    def reason(self) -> str:
        """Why the status is what it is, as a sentence."""
        text = self.tract.reason.rstrip(".") if self.tract else ""
        return f"{text[0].upper()}{text[1:]}." if text else ""

    @property
    def is_edited(self) -> bool:
        return bool(self.tract and self.tract.edited)

    @property
    def nearest(self) -> tuple[int, Approach] | None:
        """The number of the lesion that matters most to it, and how it comes there."""
        nears = enumerate(self.bundle.approaches if self.bundle else ())
        return min(
            ((number, near) for number, near in nears if near),
            key=lambda pair: (gravity(pair[1], self.margin), -len(pair[1].through)),
            default=None,
        )

    @property
    def distance(self) -> float:
        """The least distance to any lesion."""
        nears = self.bundle.approaches if self.bundle else ()
        return min((rounded_down(near.distance) for near in nears if near), default=np.inf)

    @property
    def nearest_possible(self) -> Approach | None:
        """How it comes to the lesion that its possible extent is nearest to."""
        nears = [near for near in (self.bundle.approaches if self.bundle else ()) if near]
        return min(
            nears, key=lambda near: np.fmin(near.possible_distance, near.distance), default=None
        )

    @property
    def possible(self) -> float:
        """The least distance of its possible extent, or else of its fibers."""
        near = self.nearest_possible
        return rounded_down(np.fmin(near.possible_distance, near.distance)) if near else np.inf


def entries_of(case: Segmentation, measures: Measures, plan: ShownPlan) -> list[Entry]:
    """Return the case's tracts in its order, the missing ones too, and then all other rows."""
    rows = {row.label: row for row in measures.bundles}
    rows |= {b.label: replace(rows[b.label], color=b.color) for b in plan.bundles}
    bundles = {bundle.id: bundle for bundle in case.bundles}
    risks, entries = {risk.tract.id: risk for risk in case.risks}, []
    for tract in case.tracts:
        row = rows.pop(bundles[tract.id].label) if tract.id in bundles else None
        risk, number = risks.get(tract.id), plan.number_of(tract)
        entries.append(Entry(tract, row, case.margin, risk, number, hazard_of(case)))
    numbers = {b.label: plan.number_of(b) for b in plan.bundles if plan.is_chosen}
    return entries + [
        Entry(None, row, case.margin, None, numbers.get(n)) for n, row in rows.items()
    ]


def hazard_of(case: Segmentation) -> str:
    has_lesion = any(region.role == "lesion" for region in case.regions)
    return " or ".join(["the lesion"] * has_lesion + ["the path"] * bool(case.paths))


def urgency(entry: Entry) -> tuple[float, ...]:
    """Sort bundles by their flag, their distance and their share in the lesion."""
    assert entry.bundle is not None and entry.nearest is not None
    near = entry.nearest[1]
    return *gravity(near, entry.margin), -len(near.through) / entry.bundle.figures["fibers"]
