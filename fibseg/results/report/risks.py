"""Which tracts are at risk from a lesion, and in what order."""

from dataclasses import dataclass

import numpy as np

from fibseg.case import Segmentation, Tract
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region
from fibseg.results.report.document import Label
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING
from fibseg.tracts.lesion import Approach, Lesion, rounded_down
from fibseg.tracts.measures import BundleMeasures, Measures

UNSURE = (MISSING, INTERRUPTED, DOUBTFUL)

_NEAR_MM = 10.0
_DOUBT_INK = "#6b2fa0"


@dataclass(eq=False)
class Entry:
    """A line of the report: a bundle, its record as a tract, or both.

    ``expected`` is how near to a lesion the atlas puts a tract that was not found for sure, and
    ``unedited`` how near its fibers came before the user changed them.
    """

    tract: Tract | None
    bundle: BundleMeasures | None
    expected: float = np.inf
    is_rejected: bool = False  # by whoever checked its study
    unedited: float = np.inf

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
        """The number of the lesion that it comes nearest to, and how."""
        nears = enumerate(self.bundle.approaches if self.bundle else ())
        return min(
            ((number, near) for number, near in nears if near),
            key=lambda pair: (pair[1].distance, -len(pair[1].through)),
            default=None,
        )

    @property
    def distance(self) -> float:
        return rounded_down(self.nearest[1].distance) if self.nearest else np.inf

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


def reach_of(measures: Measures) -> float:
    """Return the distance from a lesion within which a tract is listed as at risk."""
    return max(_NEAR_MM, measures.margin)


def entries_of(case: Segmentation, measures: Measures) -> list[Entry]:
    """Return the case's tracts in its order, the missing ones too, and then all other rows."""
    labels = {bundle.id: bundle.label for bundle in case.bundles}
    rows = {row.label: row for row in measures.bundles}
    entries = []
    for tract in case.tracts:
        row = rows.pop(labels[tract.id]) if tract.id in labels else None
        expected = _expected(case, tract, measures) if tract.status in UNSURE else np.inf
        taken_out = case.fibers.take(tract.taken_out)
        unedited = _least_distance(taken_out, measures) if tract.name else np.inf
        entries.append(Entry(tract, row, expected, unedited=unedited))
    return [*entries, *(Entry(None, row) for row in rows.values())]


def at_risk(entries: list[Entry], reach: float) -> list[Entry]:
    """Return those that lie, may lie or should lie within reach of a lesion, by `urgency`."""
    return sorted(
        (e for e in entries if min(e.possible, e.expected, e.unedited) <= reach), key=urgency
    )


def urgency(entry: Entry) -> tuple[float, ...]:
    """Sort what may be destroyed first, and then by distance and by the share in the lesion."""
    if entry.bundle is None or entry.nearest is None:
        return 0, entry.expected
    near = entry.nearest[1]
    share = len(near.through) / entry.bundle.figures["fibers"]
    distance = min(entry.distance, entry.unedited)
    return 1 if entry.status == INTERRUPTED else 2, distance, -share, near.distance


def _expected(case: Segmentation, tract: Tract, measures: Measures) -> float:
    overlay = case.atlas_overlay
    if overlay is not None and len(overlay.groups.get(tract.code, ())):
        usual = overlay.take(overlay.groups[tract.code])
    elif tract.course is not None:
        usual = Fibers([tract.course])
    else:
        return np.inf
    return _least_distance(usual, measures)


def _least_distance(fibers: Fibers, measures: Measures) -> float:
    lesions = (Lesion(fibers, Region(lesion.shape)) for lesion in measures.lesions if len(fibers))
    nears = (lesion.approach(np.arange(len(fibers))) for lesion in lesions)
    return min((rounded_down(near.distance) for near in nears if near), default=np.inf)
