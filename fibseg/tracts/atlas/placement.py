"""Laying the atlas on a patient's fibers, or refusing to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from nibabel.affines import apply_affine
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.atlas.damage import masses_of
from fibseg.tracts.atlas.findings import Finding, Search
from fibseg.tracts.atlas.limits import FAR_MM
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.mcpd import as_fibers, resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import (
    affine_between,
    faces_backward,
    landmarks,
    pushed,
    pushes_by_fibers,
    sample_indices,
    shifted,
    smoothed_field,
    warped,
)

COMPARED_POINTS = 20

_UNLIKE_MM = 6.5  # two brains' typical gap is below this; that of unrelated curves is not
_SIZES = 0.72, 1.4  # of an adult's brain against another's, in length
_MOST_TURN_DEGREES = 75
_SHOWN_PER_TRACT = 12
_UNWARPING_MM = 6.0


class UnlikeAtlas(Exception):
    """The fibers cannot be those of a brain like the atlas's, as they lie. Says why."""


@dataclass(frozen=True, eq=False)
class AlignedAtlas:
    """The atlas's ``curves`` in the patient's millimetres, and the affine that began it.

    ``pushes`` are the balls that were opened in it, as masses have opened them in the brain.
    """

    atlas: Atlas
    curves: np.ndarray
    matrix: np.ndarray
    pushes: Sequence[Sphere] = ()

    def course(self, number: int) -> np.ndarray | None:
        main = self.curves[(self.atlas.labels == number) & (self.atlas.branches == 0)]
        return resample(Fibers([main.mean(axis=0)]), 100)[0] if len(main) else None

    def to_atlas(self, points: np.ndarray) -> np.ndarray:
        """Return the atlas's millimetres of the patient's points, with the warp undone."""
        return apply_affine(np.linalg.inv(self.matrix), shifted(points, self._unwarping))

    @cached_property
    def _unwarping(self) -> Volume:
        places = self.curves[:, ::2].reshape(-1, 3)
        pulls = apply_affine(self.matrix, self.atlas.curves[:, ::2]).reshape(-1, 3) - places
        middle = np.median(places, axis=0)
        return smoothed_field(places, pulls, np.ones(len(places)), _UNWARPING_MM, middle, 1e-6)

    def search(self, findings: Sequence[Finding]) -> Search:
        shown = {}
        for number, tract in enumerate(self.atlas.tracts):
            own = self.curves[self.atlas.labels == number]
            shown[tract.code] = own[sample_indices(len(own), _SHOWN_PER_TRACT)]
        aligned = as_fibers(np.concatenate(list(shown.values())))
        owners = np.repeat(list(shown), [len(own) for own in shown.values()])
        aligned.groups = {code: np.flatnonzero(owners == code) for code in shown}
        return Search(tuple(findings), np.linalg.inv(self.matrix), aligned)


def place(atlas: Atlas, curves: np.ndarray, lesion: Volume | None = None) -> AlignedAtlas:
    """Align the atlas to the curves, which have `COMPARED_POINTS`; or raise `UnlikeAtlas`."""
    rough = place_affinely(atlas, curves)
    masses = [] if lesion is None else masses_of(lesion)
    pushes = pushes_by_fibers(np.ascontiguousarray(rough.curves[:, ::2]), curves, masses)
    return place_by_warp(rough, curves, lesion, pushes)


def place_affinely(
    atlas: Atlas, curves: np.ndarray, refined: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> AlignedAtlas:
    """Shift, turn and scale the atlas onto the curves. It is never mirrored.

    ``refined`` may improve the matrix before its size is judged.
    """
    if not len(curves):
        raise UnlikeAtlas("there are no fibers to lay the atlas on")
    moving = np.ascontiguousarray(atlas.curves[:, ::2])
    marks, own_marks = landmarks(moving), landmarks(curves)
    matrix = affine_between(marks, own_marks)
    turn = np.degrees(Rotation.from_matrix(polar(matrix[:3, :3])[0]).magnitude())
    if turn > _MOST_TURN_DEGREES or faces_backward(apply_affine(matrix, marks), own_marks):
        if not _SIZES[0] < _spread(own_marks) / _spread(marks) < _SIZES[1]:
            raise UnlikeAtlas(too_unlike(atlas))  # the fit failed, so its turn means nothing
        raise UnlikeAtlas(
            "this brain and the atlas or example face opposite ways, so its sides may be swapped; "
            "check the scan's header, or open the fibers again with the other --space"
        )
    matrix = refined(matrix)
    if not _SIZES[0] < np.cbrt(np.linalg.det(matrix)) < _SIZES[1]:
        raise UnlikeAtlas(too_unlike(atlas))
    return AlignedAtlas(atlas, apply_affine(matrix, atlas.curves).astype(np.float32), matrix)


def _spread(curves: np.ndarray) -> float:
    return float(np.linalg.norm(curves.reshape(-1, 3).std(axis=0)))


def place_by_warp(
    rough: AlignedAtlas, curves: np.ndarray, lesion: Volume | None, pushes: Sequence[Sphere]
) -> AlignedAtlas:
    """Open the balls that masses have opened, and warp the atlas onto the curves."""
    placed = warped(reduce(pushed, pushes, rough.curves), curves, lesion)
    taught = np.ascontiguousarray(placed[:, ::2])
    forth, back = (
        nearest(a[sample_indices(len(a), 4000)], b, 1)[1]
        for a, b in ((curves, taught), (taught, curves))
    )
    overlap = min((forth < FAR_MM).mean(), (back < FAR_MM).mean())
    if overlap < 0.1 or min(np.median(forth), np.median(back)) > _UNLIKE_MM:
        raise UnlikeAtlas(too_unlike(rough.atlas))
    if overlap < 0.6:
        warn(
            Kind.POOR_FIT,
            f"only {overlap:.0%} of the fibers here, or of the atlas's or example's, have a "
            "counterpart in the other",
            way_out="check the tracts found, and their sides",
        )
    return replace(rough, curves=placed, pushes=pushes)


def too_unlike(atlas: Atlas) -> str:
    model = "an adult human brain" if atlas.credit else "the atlas or example"
    return (
        f"these fibers have too little in common with {model} to be named; "
        "check that this is a whole brain, the right way up, and in millimetres"
    )


def refused(
    atlas: Atlas,
    numbers: Sequence[int],
    why: UnlikeAtlas,
    on_found: Callable[[Finding], object] | None,
) -> Search:
    """Return the search in which no tract is named. Their status gives the warning."""
    sentence = f"{str(why)[0].upper()}{str(why)[1:]}."
    findings = tuple(Finding.missing(atlas.tracts[number], sentence) for number in numbers)
    if on_found:
        for finding in findings:
            on_found(finding)
    return Search(findings, None, Fibers([]), sentence)
