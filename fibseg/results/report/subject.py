"""A case and its measures, sorted into what the pages of a report show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from fibseg.case import Bundle, Segmentation
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.regions import Region
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Volume
from fibseg.render.marks import Body
from fibseg.render.pictures import Shot
from fibseg.render.upright import degrees_of
from fibseg.results.columns import columns_of
from fibseg.results.plan import shown_plan
from fibseg.results.report.document import Label, Picture
from fibseg.results.report.entries import Entry, entries_of
from fibseg.results.report.illustrator import Illustrator
from fibseg.results.report.lettering import with_key, write_on
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.lesion import Lesion
from fibseg.tracts.measures import OUTLIERS, Measures
from fibseg.tracts.palette import LESION_COLORS
from fibseg.tracts.path_distances import PathDistance

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison

STRIPES = "Doubtful tracts are striped."
HAZE = "The faint haze is the possible extent."

_MOST_IN_OVERVIEW = 64
_MOST_IN_KEY = 16
_MOST_IN_3D = 7  # more tracts would bury the lesion
_MOST_HAZES = 5  # more would blur into one
_MOST_UNASKED_PAGES = 8  # of a chosen plan's tracts that are not at risk


class Subject:
    """A case, and its bundles in the groups that the report shows.

    Attributes
    ----------
    tracts
        The named, the missing, the planned and the endangered bundles.
    loose
        All others, and the outliers last.
    plan
        The numbered tracts, with any that are missing. A case of loose bundles has none.
    featured
        Those of them that have fibers.
    risks
        The tracts at risk, the most urgent first.
    shown
        What the first page's pictures show.
    foremost
        Those of them that its 3D views show: all, unless a slice at the lesion shows the rest.
    paged
        The tracts that get a page, the planned ones first.
    beside_paths
        How each bundle comes to each path, the nearest first.
    unnamed_near
        The numbers of the fibers of ``loose`` that come within ``reach`` of a lesion.
    """

    def __init__(
        self,
        case: Segmentation,
        measures: Measures,
        *,
        featured: Sequence[Bundle] | None,
        anatomy: Volume | None,
        radiological: bool,
        comparison: "Comparison | None",
    ) -> None:
        self.case, self.measures, self.comparison = case, measures, comparison
        self.radiological, self.columns = radiological, columns_of(measures)
        self.reach, plan = case.risk_distance, shown_plan(case, featured)
        self.is_plan_chosen, entries = plan.is_chosen, entries_of(case, measures, plan)
        if not (plan.is_chosen or any(entry.name for entry in entries)):
            entries = [replace(entry, number=None) for entry in entries]
        self.tracts = [entry for entry in entries if entry.name or entry.number or entry.risk]
        self.loose = [entry for entry in entries if entry.bundle and entry not in self.tracts]
        self.plan = sorted((e for e in entries if e.number), key=lambda entry: entry.number or 0)
        self.featured = [entry for entry in self.plan if entry.bundle]
        self.risks = [entry for risk in case.risks for entry in self.tracts if entry.risk is risk]
        self.shown = self.featured or [entry for entry in entries if entry.bundle]
        self.has_slice = bool(measures.lesions) and anatomy is not None
        is_cut = self.featured and self.has_slice and self.risks
        self.foremost = self.shown[: _MOST_IN_3D if is_cut else None]
        all_paged = plan.is_chosen and len(self.plan) <= _MOST_UNASKED_PAGES
        paged = (entry for entry in (*self.plan, *self.risks) if entry.risk or all_paged)
        self.paged = [entry for entry in dict.fromkeys(paged) if entry.bundle]
        self.beside_paths = {path: self._beside(path) for path in case.paths}
        self.unnamed_near = self._unnamed_near()
        self.lesion = min(measures.lesions, key=lambda one: one.kind == OEDEMA, default=None)
        centers = [self.lesion.center] if self.lesion else [np.array(p.target) for p in case.paths]
        center = centers[0] if centers else None
        self.illustrator = Illustrator(case, anatomy, center, radiological=radiological)
        self._views: dict[tuple[object, int], Image.Image] = {}

    @property
    def extents(self) -> list[Body]:
        """Those of the pictures of the whole plan."""
        is_few = self.risks or len(self.featured) <= _MOST_HAZES
        return self.illustrator.extents(self.featured[:_MOST_HAZES] if is_few else [])

    @property
    def keyed(self) -> list[Entry]:
        """The shown tracts that a key can list."""
        is_few = len(self.shown) <= _MOST_IN_KEY
        return [entry for entry in self.shown if entry in self.tracts and (is_few or entry.doubt)]

    def draw_views(self) -> None:
        """Draw all 3D views at once, since starting to draw takes longer than a picture."""
        draw, shots = self.illustrator, dict[tuple[object, int], Shot]()
        draw.extents(self.paged)  # all at once, on several threads
        overview = draw.painted(self._overview)
        shots |= {("overview", axis): draw.shot(overview, axis) for axis in range(3)}
        painted = draw.painted(self.foremost) if self._has_own_views else overview
        if self._has_own_views:
            for axis in range(1 if self.has_slice else 2):
                shots["foremost", axis] = draw.shot(painted, axis, extents=self.extents)
        for entry in self.paged:
            near = entry.nearest[1] if entry.nearest else None
            shots[entry, 0] = draw.shot(
                draw.painted([entry], most=3000), 0, near, draw.extents([entry])
            )
        shots |= {(path, 0): draw.shot_along(painted, path) for path in self.case.paths}
        if len(self.unnamed_near):
            shots["unnamed", 0] = draw.shot(draw.painted(self.loose, self.unnamed_near, 2000), 0)
        self._views = dict(zip(shots, draw.render(list(shots.values())), strict=False))
        for (of, axis), image in self._views.items():
            write_on(image, (0.02, 0.045), self._view_name(of, axis), "lm")
            if isinstance(of, Entry):
                write_on(image, (0.98, 0.045), of.doubt, "rm")
            elif of == "foremost":
                draw.number_view(image, axis, painted, self.plan)

    def views(self, of: Entry | SurgicalPath | str) -> list[Picture]:
        """Return the drawn views of a tract, along a path, of the "foremost" or the "unnamed"."""
        of = "overview" if of == "foremost" and not self._has_own_views else of
        images = {axis: self._views.get((of, axis)) for axis in range(2)}
        return [Picture.of(view, self._view_name(of, n)) for n, view in images.items() if view]

    def overview(self) -> Image.Image | None:
        """Return three views side by side, with a key to the named tracts."""
        if not self._views:
            return None
        views = [np.asarray(self._views["overview", axis]) for axis in range(3)]
        gap = np.full_like(views[0][:, :6], 255)  # else one view's L stands beside the next one's R
        image = Image.fromarray(np.hstack([views[0], gap, views[1], gap, views[2]]))
        named = [entry for entry in self._overview if entry.name]
        if not named:
            return image
        if len(named) > _MOST_IN_OVERVIEW:
            named = sorted(named, key=lambda entry: not entry.doubt)[:_MOST_IN_OVERVIEW]
        remark = STRIPES * any(entry.status == DOUBTFUL for entry in named)
        return with_key(image, [entry.label for entry in named], remark)

    def key(self, entries: Sequence[Entry] = ()) -> list[Label]:
        """Return the key to a picture of these tracts, and of the lesions and paths."""
        labels = [entry.numbered_label for entry in entries]
        kinds = dict.fromkeys(lesion.kind for lesion in self.measures.lesions)
        labels += [Label(kind.capitalize() or "Lesion", LESION_COLORS[kind]) for kind in kinds]
        if kinds and (margin := self.measures.margin):
            labels.append(Label(f"Dashed: the margin of {margin:g} mm"))
        return labels + [Label("White: the path")] * bool(self.case.paths)

    def sides(self) -> str:
        """Say how the pictures lie."""
        if not self.case.fibers.sides_known:
            return "The sides are unknown."
        side = "left" if self.radiological else "right"
        text = f"The patient’s right is on the picture’s {side}."
        if (degrees := degrees_of(self.illustrator.turn)) >= 1:
            text += f" The head is turned upright by {degrees:.0f}°."
        return text

    @property
    def _has_own_views(self) -> bool:
        """Whether the first page needs other 3D views than the overview's."""
        return bool(self.risks or self.extents) or self.foremost != self._overview

    @property
    def _overview(self) -> list[Entry]:
        """Where an atlas's tracts were sought, the other fibers would only bury them."""
        present = [entry for entry in self.tracts if entry.bundle]
        return present if any(entry.status for entry in present) else [*present, *self.loose]

    def _view_name(self, of: object, axis: int) -> str:
        is_path = isinstance(of, SurgicalPath)
        return "Along the path" if is_path else self.illustrator.view_name(axis)

    def _beside(self, path: SurgicalPath) -> dict[Entry, PathDistance]:
        entries = {e.bundle.label: e for e in self.tracts or self.loose_bundles if e.bundle}
        nears = self.case.path_distances(path, entries)
        return {entries[near.bundle.label]: near for near in nears if np.isfinite(near.distance)}

    def _unnamed_near(self) -> np.ndarray:
        found = [np.empty(0, np.int64)]
        labels = [e.bundle.label for e in self.loose if e.bundle and e.distance <= self.reach]
        numbers = np.flatnonzero(np.isin(self.case.labels, labels) & self.case.fibers.usable)
        numbers = np.setdiff1d(numbers, self.case.discarded)
        for lesion in self.measures.lesions if len(numbers) else ():
            wider = Lesion(self.case.fibers, Region(lesion.shape), self.reach)
            found += [near.in_margin] if (near := wider.approach(numbers)) else []
        return np.unique(np.concatenate(found))

    @property
    def loose_bundles(self) -> list[Entry]:
        return [entry for entry in self.loose if entry.bundle and entry.bundle.label != OUTLIERS]
