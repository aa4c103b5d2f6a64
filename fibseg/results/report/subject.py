"""A case and its measures, sorted into what the pages of a report show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from fibseg.case import Bundle, Segmentation
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.render.marks import Body
from fibseg.render.pictures import Shot
from fibseg.render.upright import degrees_of
from fibseg.results.columns import columns_of
from fibseg.results.report.document import Label, Picture
from fibseg.results.report.illustrator import Illustrator
from fibseg.results.report.lettering import with_key, write_on
from fibseg.results.report.risks import Entry, at_risk, entries_of, reach_of
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.lesion import Lesion
from fibseg.tracts.measures import OUTLIERS, Measures
from fibseg.tracts.palette import distinct_colors

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison

STRIPES = "Doubtful tracts are striped."
HAZE = "The faint haze is the possible extent."

_MOST_RECOLOURED = 16  # more cannot all differ clearly
_MOST_IN_OVERVIEW = 64
_MOST_AT_THE_LESION = 5  # more tracts would bury each other in 3D


class Subject:
    """A case, and its bundles in the groups that the report shows.

    Attributes
    ----------
    tracts
        The named, the missing and the featured bundles.
    featured
        Those of them that are plotted: the chosen ones, or else all that have fibers.
    loose
        All others, and the outliers last.
    risks
        The tracts at risk, the most urgent first.
    shown
        What the first page's pictures show.
    foremost
        Those of them that its 3D views show: all, unless a slice at the lesion shows the rest.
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
        self.reach, chosen = reach_of(measures), {bundle.label for bundle in featured or ()}
        entries = entries_of(case, measures)
        picked = [e for e in entries if e.bundle and e.bundle.label in chosen]
        self.tracts = [entry for entry in entries if entry.name or entry in picked]
        self.loose = [entry for entry in entries if entry.bundle and entry not in self.tracts]
        self.risks = at_risk(self.tracts, self.reach)
        self.featured = picked or [entry for entry in self.tracts if entry.bundle]
        present = [entry for entry in self.risks if entry.bundle]
        beside = picked if len(picked) <= _MOST_AT_THE_LESION else []
        self.shown = list(dict.fromkeys([*present, *beside])) or self.featured or self.loose
        self.has_slice = bool(measures.lesions) and anatomy is not None
        self.foremost = self.shown[: _MOST_AT_THE_LESION if present and self.has_slice else None]
        if self.featured and len(self.shown) <= _MOST_RECOLOURED:
            for entry, color in distinct_colors({e: e.color for e in self.shown}).items():
                assert entry.bundle is not None
                entry.bundle = replace(entry.bundle, color=color)
        self.unnamed_near = self._unnamed_near()
        center = measures.lesions[0].center if measures.lesions else None
        self.illustrator = Illustrator(case, anatomy, center, radiological=radiological)
        self._views: dict[tuple[object, int], Image.Image] = {}

    @property
    def foremost_extents(self) -> list[Body]:
        """Those of the first page's pictures. More would blur into one."""
        few = self.shown if self.risks or len(self.shown) <= _MOST_AT_THE_LESION else []
        return self.illustrator.extents(few[:_MOST_AT_THE_LESION])

    def draw_views(self) -> None:
        """Draw all 3D views at once, since starting to draw takes longer than a picture."""
        draw, shots = self.illustrator, dict[tuple[object, int], Shot]()
        draw.extents(self.risks)  # all at once, on several threads
        overview = draw.painted(self._overview)
        shots |= {("overview", axis): draw.shot(overview, axis) for axis in range(3)}
        painted = draw.painted(self.foremost) if self._has_own_views else overview
        if self._has_own_views:
            for axis in range(1 if self.has_slice else 2):
                shots["foremost", axis] = draw.shot(painted, axis, extents=self.foremost_extents)
        for entry in self.risks:
            if entry.nearest:
                shots[entry, 0] = draw.shot(
                    draw.painted([entry], most=3000), 0, entry.nearest[1], draw.extents([entry])
                )
        if len(self.unnamed_near):
            shots["unnamed", 0] = draw.shot(draw.painted(self.loose, self.unnamed_near, 2000), 0)
        self._views = dict(zip(shots, draw.render(list(shots.values())), strict=False))
        for (of, axis), image in self._views.items():
            write_on(image, (0.02, 0.045), draw.view_name(axis), "lm")
            if isinstance(of, Entry):
                write_on(image, (0.98, 0.045), of.doubt, "rm")
            elif of == "foremost":
                draw.number_view(image, axis, painted, self.risks)

    def views(self, of: Entry | str) -> list[Picture]:
        """Return the drawn views of a tract at risk, of the "foremost", or of the "unnamed"."""
        of = "overview" if of == "foremost" and not self._has_own_views else of
        images = {axis: self._views.get((of, axis)) for axis in range(2)}
        name = self.illustrator.view_name
        return [Picture.of(image, name(axis)) for axis, image in images.items() if image]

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
        """Return the key to a picture of these tracts, and of the lesion."""
        labels = [entry.label for entry in entries]
        if self.measures.lesions:
            margin = self.measures.margin
            around = f", and around it the margin of {margin:g} mm" * bool(margin)
            labels.append(Label(f"Lesion{around}", self.illustrator.bodies[0].color))
        return labels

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
        return bool(self.risks or self.foremost_extents) or self.foremost != self._overview

    @property
    def _overview(self) -> list[Entry]:
        """Where an atlas's tracts were sought, the other fibers would only bury them."""
        present = [entry for entry in self.tracts if entry.bundle]
        return present if any(entry.status for entry in present) else [*present, *self.loose]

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
