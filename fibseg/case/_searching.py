"""The part of a case that finds an atlas's tracts in it."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self

import numpy as np

from fibseg._base.errors import InputError, pass_on
from fibseg._base.notes import Kind
from fibseg.case._found import FoundTracts
from fibseg.case._steps import Steps
from fibseg.case._warnings import status_warnings
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.io.case import SUFFIX
from fibseg.io.images import PathLike
from fibseg.tracts.bundles import Tract
from fibseg.tracts.cutting import contains

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Atlas, Finding


class Searching(FoundTracts):
    _atlas_overlay: Fibers | None = None

    @classmethod
    @abstractmethod
    def load(cls, path: PathLike) -> Self: ...

    @property
    def atlas_overlay(self) -> Fibers | None:
        """Some fibers of the atlas as it was laid on this case, for checking the alignment."""
        return self._atlas_overlay if any(tract.status for tract in self.tracts) else None

    def find_tracts(
        self,
        atlas: "PathLike | Steps | Atlas | None" = None,
        *,
        only: str | Iterable[str] | None = None,
        on_found: "Callable[[Finding], object] | None" = None,
    ) -> tuple[Tract, ...]:
        """Find an atlas's tracts in this case, in one step. Tracts that it has stay as they are.

        With the scan's fiber orientations at hand, each tract is tracked anew, and the lesions
        inform the alignment. Otherwise the case's own fibers are named.

        Parameters
        ----------
        atlas
            The atlas's file, a named case, or a labelled tractogram. The default is that of
            ``FIBSEG_ATLAS``, or else the installed one.
        only
            The codes of the tracts to seek, such as ``["CST_L", "AF_L"]``. The default is all.
        on_found
            Called for each tract as soon as it is finished.

        Returns
        -------
        tuple of Tract
            Every tract that was sought, with its status.

        Examples
        --------
        >>> from fibseg_samples.phantom import phantom_atlas
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> [tract.name for tract in seg.find_tracts(phantom_atlas(), only="Corpus callosum")]
        ['Corpus callosum']
        """
        from fibseg.diffusion.orientations import Orientations  # slow to import
        from fibseg.tracts.atlas import find_tracts, name_tracts

        chosen, only, lesion = atlas_from(atlas, self.load), listed_codes(only), self._lesion_mask()
        if "fod" in self.image_roles:
            field, seed = (
                Orientations(self.image("fod")),
                (self.provenance.tracking or {}).get("seed", 0),
            )
            search = find_tracts(
                field, chosen, only=only, lesion=lesion, seed=seed, on_found=on_found
            )
        elif not self.fibers.sides_known:
            raise InputError(
                "the fibers' sides are unknown, so left and right cannot be named",
                way_out="open them with --space or --reference",
                kind=Kind.SIDES_UNKNOWN,
            )
        else:
            search = name_tracts(self.fibers, chosen, only=only, lesion=lesion, on_found=on_found)
        self._add_found(search.findings, "Find the atlas's tracts", lock=False)
        to_atlas = None if search.to_atlas is None else search.to_atlas.tolist()
        self.provenance = self.provenance.replace(atlas=chosen.credit, to_atlas=to_atlas)
        self._atlas_overlay = search.aligned if len(search.aligned) else None
        pass_on(status_warnings(self.tracts))
        sought = {key for one in search.findings for key in (one.code, one.name)}
        return tuple(tract for tract in self.tracts if {tract.code, tract.name} & sought)

    def _lesion_mask(self) -> Volume | None:
        """Return all lesions as one mask, on a grid of 1.5 mm around them."""
        shapes = [region.shape for region in self.regions if region.role == "lesion"]
        boxes = [_box(shape) for shape in shapes]
        if not shapes:
            return None
        low, high = np.min(boxes, axis=(0, 1)) - 3, np.max(boxes, axis=(0, 1)) + 3
        x, y, z = np.ceil((high - low) / 1.5).astype(int) + 1
        grid = Grid((x, y, z), np.block([[1.5 * np.eye(3), low[:, None]], [np.zeros(3), 1]]))
        points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
        inside = np.any([contains(shape, points) for shape in shapes], axis=0)
        return grid.filled(inside.reshape(grid.shape).astype(np.uint8)) if inside.any() else None


def atlas_from(
    atlas: "PathLike | Steps | Atlas | None", load: Callable[[PathLike], Steps]
) -> "Atlas":
    from fibseg.tracts.atlas import Atlas
    from fibseg.tracts.atlas.files import NO_ATLAS, atlas_path

    if isinstance(atlas, Atlas):
        return atlas
    if not (atlas is None or isinstance(atlas, str | os.PathLike)):
        return atlas_of_case(atlas, "the example")
    if (path := atlas_path(atlas)) is None:
        raise InputError(NO_ATLAS)
    if path.suffix.lower() == SUFFIX:
        return atlas_of_case(load(path), f"{path}:")
    return Atlas.load(path)


def atlas_of_case(case: Steps, source: str) -> "Atlas":
    """Return the case's named bundles as an atlas. A doubtful tract has no name yet to teach."""
    from fibseg.tracts.atlas import Atlas

    if not (named := [bundle for bundle in case.bundles if bundle.name]):
        raise InputError(
            f"{source} has no named bundle", way_out="name some in the app, and save it"
        )
    return Atlas.of_fibers(
        case.fibers,
        {bundle.name: bundle.fibers for bundle in named},
        {bundle.name: bundle.color for bundle in named},
        codes={tract.name: tract.code for tract in case.tracts},
    )


def listed_codes(only: str | Iterable[str] | None) -> list[str] | None:
    if isinstance(only, str):
        return [code.strip() for code in only.split(",") if code.strip()]
    return None if only is None else list(only)


def _box(shape: Sphere | Volume) -> np.ndarray:
    if isinstance(shape, Sphere):
        return np.add(shape.center, [[-shape.radius], [shape.radius]])
    points = shape.grid.to_world(np.argwhere(shape.data) if shape.data.any() else np.zeros((1, 3)))
    return np.array([points.min(axis=0), points.max(axis=0)])
