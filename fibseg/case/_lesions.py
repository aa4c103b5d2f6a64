"""The part of a case that holds its regions and lesions."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from numbers import Real
from pathlib import Path

import numpy as np

from fibseg._base.errors import A_FILE, InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.case._anatomy import Anatomy
from fibseg.case._masks import PlacedRegion, alignments_under
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.regions import Region
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, image_stem, load_mask, load_volume
from fibseg.tracts.voxels import cropped, refuse_outside

SCAN = "scan"

_MOST_COMPARTMENTS = 16
_NEGLIGIBLE_MM = 0.5


class Lesions(Anatomy):
    @property
    def regions(self) -> tuple[Region, ...]:
        """The regions and lesions, in the scan's millimetres.

        Setting them is one step. A new mask on the original grid of an aligned image moves with
        that image; any other region is taken to be in the scan's millimetres.
        """
        return tuple(placed.region for placed in self._decisions.regions)

    @regions.setter
    def regions(self, value: Iterable[Region]) -> None:
        regions = tuple(value)
        if not all(isinstance(region, Region) for region in regions):
            raise InputError("regions takes a list of fibseg.Region")
        if regions != self.regions:
            state = self._state.but(regions=tuple(map(self._as_placed, regions)))
            self._commit("Change the regions", state)

    @property
    def margin(self) -> float:
        """The safety margin around the lesions in millimetres; 0 for none. Setting it is a step."""
        return self._decisions.margin

    @margin.setter
    def margin(self, value: float) -> None:
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= value <= 50):
            raise InputError(f"margin is a distance from 0 to 50 mm, not {value!r}")
        if value != self.margin:
            self._commit(f"Set the margin to {value:g} mm", self._state.but(margin=float(value)))

    @property
    def region_bases(self) -> tuple[str, ...]:
        """For each region, why it is believed to lie where it does."""
        return tuple(placed.basis for placed in self._decisions.regions)

    def add_lesion(
        self,
        mask: PathLike | Volume,
        *,
        name: str | None = None,
        drawn_on: PathLike | None = None,
        aligned: bool = False,
        split: bool = False,
    ) -> tuple[Region, ...]:
        """Add a lesion, in place of any that came from the same file.

        A mask on the scan's grid is taken as it lies. One on the grid of another image of the case
        moves with that image, which is aligned first if need be.

        Parameters
        ----------
        mask
            A mask's file, or a volume. Every voxel other than 0 counts.
        name
            The default is the file's name.
        drawn_on
            The image that the mask was drawn on: a role, ``"scan"``, or a file, which is added.
        aligned
            The mask, and the file ``drawn_on``, lie on the scan already.
        split
            Make a lesion of each label, such as tumour and oedema.

        Returns
        -------
        tuple of Region
            The lesions, in the scan's millimetres.

        Raises
        ------
        InputError
            If it is not known where the mask lies in the scan.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> mask = fibseg.Volume(ramp().data == -20, ramp().affine)
        >>> (lesion,) = seg.add_lesion(mask, name="tumour", aligned=True)
        >>> fibseg.measure(seg).rows()[0]["lesion_distance_mm"]
        10.5
        """
        path = None if isinstance(mask, Volume) else Path(mask)
        if path is not None:
            load_mask(path)  # refuses what is no mask
        volume = mask if isinstance(mask, Volume) else load_volume(mask)
        name = name or (image_stem(path) if path else "lesion")
        parts = _compartments(volume, name, split)
        source = hashlib.sha256(os.fsencode(path.resolve())).hexdigest() if path else ""
        with self.step(f"Add the lesion {name}"):
            image = self._image_under(volume.grid, path or name, drawn_on, aligned)
            new = []
            for title, part in parts.items():
                region = Region(part, role="lesion", name=title)
                placed = PlacedRegion(region, volume.grid, on_scan=image == SCAN, source=source)
                if image not in ("", SCAN):
                    placed = placed.moved(self.alignments[image].matrix, image)
                for grid in self._scan_grids()[:1]:
                    assert isinstance(placed.region.shape, Volume)
                    refuse_outside(placed.region.shape, grid, path or name)
                new.append(placed)
            kept = [old for old in self._decisions.regions if not _is_replaced(old, new)]
            new = [_named_apart(placed, kept) for placed in new]
            self._commit("", self._state.but(regions=(*kept, *new)))
        return tuple(placed.region for placed in new)

    def _image_under(
        self, grid: Grid, source: object, drawn_on: PathLike | None, aligned: bool
    ) -> str:
        """Return the role of the image that a mask moves with, `SCAN`, or "" for neither."""
        if drawn_on == SCAN:
            return SCAN
        if drawn_on is not None:
            role = os.fspath(drawn_on)
            if role not in {*self.image_roles, *self.alignments}:
                role = self.add_anatomy(drawn_on, aligned=aligned).role
            return self._aligned_role(role, aligned)
        on_scan = any(is_same_place(grid, own) for own in self._scan_grids())
        under = alignments_under(grid, self.alignments.values())
        places = {role.role: role.matrix for role in under} | ({SCAN: np.eye(4)} if on_scan else {})
        if on_scan and (aligned or not _differ(places.values(), grid)):
            return SCAN
        if places and not _differ(places.values(), grid):
            return under[-1].role
        if places:
            raise MissingFact(
                f"the mask lies on the grid of {' and of '.join(places)}, which are not in one "
                "place",
                "Which image was this mask drawn on?",
                {f"On {role}": {"drawn_on": role} for role in places},
                about=source,
                way_out="give the image that it was drawn on with --anatomy, or --aligned if it "
                "was drawn on the scan",
            )
        if aligned:
            return ""
        for role in self.image_roles:
            if role not in self.map_roles and is_part_of(grid, self._images.grid(role)):
                return self._aligned_role(role, aligned)
        raise unplaced_mask(source)

    def _aligned_role(self, role: str, aligned: bool) -> str:
        if role in ("b0", "fa", "mask"):
            return SCAN
        if role not in self.alignments:
            self._apply(self._fitted(role, None, aligned))
        return role

    def _as_placed(self, region: Region) -> PlacedRegion:
        for placed in self._decisions.regions:
            if placed.region.shape is region.shape:
                return placed if placed.region is region else replace(placed, region=region)
        if not isinstance(region.shape, Volume) or region.shape.data.ndim != 3:
            return PlacedRegion(region)
        grid = region.shape.grid
        if any(is_same_place(grid, own) for own in self._scan_grids()):
            return PlacedRegion(region, grid, on_scan=True)
        under = alignments_under(grid, self.alignments.values())
        placed = PlacedRegion(region, grid)
        return placed.moved(under[-1].matrix, under[-1].role) if under else placed


def unplaced_mask(source: object) -> MissingFact:
    return MissingFact(
        "the mask is not on the scan's grid, so its place in the scan is unknown",
        "This mask is not on the scan's grid. Which image was it drawn on?",
        {
            "Choose that image…": {"drawn_on": A_FILE},
            "It is aligned already": {"aligned": True},
        },
        about=source,
        way_out="give the image that it was drawn on with --anatomy, or --aligned if it is "
        "aligned to the scan already",
    )


def _compartments(volume: Volume, name: str, split: bool) -> dict[str, Volume]:
    values = np.nan_to_num(volume.data)
    if values.ndim != 3 or not values.any():
        raise InputError("choose a 3D mask with voxels other than 0", about=name)
    labels = np.unique(values[values != 0])
    if split and len(labels) > _MOST_COMPARTMENTS:
        raise InputError(
            f"{len(labels):,} different values are no labels of compartments",
            about=name,
            way_out="leave out --split-lesion, or choose a label image",
        )
    if split and len(labels) > 1:
        return {f"{name} {n:g}": cropped(Volume(values == n, volume.affine)) for n in labels}
    if len(labels) > 1:
        warn(
            Kind.INTERPRETED,
            f"the lesion {name!r} has {len(labels):,} different values; they count as one lesion, "
            "whose distance is to the nearest of them, and --split-lesion makes one of each label",
        )
    return {name: cropped(volume)}


def _differ(matrices: Iterable[np.ndarray], grid: Grid) -> bool:
    corners = grid.to_world(np.array([(0, 0, 0), grid.shape]))
    places = [corners @ matrix[:3, :3].T + matrix[:3, 3] for matrix in matrices]
    return any(
        math.dist(*ends) > _NEGLIGIBLE_MM for p in places for ends in zip(p, places[0], strict=True)
    )


def _is_replaced(old: PlacedRegion, new: list[PlacedRegion]) -> bool:
    """Tell whether a lesion came from the same file, or is the same mask under the same name."""
    if old.region.role != "lesion" or not isinstance(old.region.shape, Volume):
        return False
    if old.source and old.source == new[0].source:
        return True
    mask = cropped(old.region.shape)
    return any(
        old.region.name == placed.region.name
        and isinstance(other := placed.region.shape, Volume)
        and mask.grid.matches(other.grid)
        and np.array_equal(mask.data, other.data)
        for placed in new
    )


def _named_apart(placed: PlacedRegion, others: list[PlacedRegion]) -> PlacedRegion:
    taken, name = {other.region.name for other in others}, placed.region.name
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return replace(
        placed, region=replace(placed.region, name=next(n for n in names if n not in taken))
    )
