"""Regions from functional findings: a blob of an fMRI map, and the points of a TMS mapping."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from fibseg._base.errors import A_FILE, InputError, MissingFact
from fibseg.case import _anatomy as anatomy
from fibseg.case._images import ImageStore
from fibseg.case._lesions import SCAN, placed_on, with_image_aligned
from fibseg.case._masks import PlacedRegion, alignments_under
from fibseg.case._state import Change, State
from fibseg.data.grids import is_same_place
from fibseg.data.maps import names_activation, title_of
from fibseg.data.names import numbered_apart
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike, image_stem, load_volume
from fibseg.io.points import load_points
from fibseg.tracts.functional import balls_around, blob_at, laid_on

_TEMPLATE_SPACES = (3, 4)  # NIfTI's codes for Talairach's and MNI's millimetres
_OFF_THE_BRAIN_MM = 10.0


def add_activation(
    state: State, images: ImageStore, image: PathLike | Volume, registered_to: str | None
) -> str:
    """A map in an anatomy's millimetres is laid on its voxels, so that it moves with it."""
    volume, about = (image, "the map") if isinstance(image, Volume) else (load_volume(image), image)
    if volume.data.ndim != 3:
        cause = "an activation map is one 3D volume"
        raise InputError(cause, about=about, way_out="choose a t-map or z-map")
    role = "fmri" if isinstance(image, Volume) else image_stem(Path(image))
    role = images.name_after(role, "fmri")
    role = role if names_activation(role) else f"fmri {role}"
    aligned = anatomy.alignments(state, images)
    is_placed = alignments_under(volume.grid, aligned.values()) or any(
        is_same_place(volume.grid, grid) for grid in anatomy.scan_grids(state, images)
    )
    if registered_to is None and not is_placed:
        if volume.space in _TEMPLATE_SPACES:
            cause = "lies in a template's space, not the patient's"
            raise InputError(cause, about=about, way_out="choose the map in the patient's space")
        raise MissingFact(
            "is on the grid of no image of the case, so its place in the scan is unknown",
            "To which image was this map registered?",
            {f"To the {title_of(own)}": {"registered_to": own} for own in (*aligned, SCAN)},
            about=about,
            way_out="name that image with registered_to, after adding it if the case lacks it",
        )
    if registered_to not in (None, SCAN, *aligned):
        raise InputError(f"registered_to is one of {', '.join((*aligned, SCAN))}")
    if registered_to in aligned:
        image = laid_on(volume, aligned[registered_to].grid, about)
    return anatomy.add_image(state, images, image, role, keep_other=True)


def add_blob(
    state: State,
    images: ImageStore,
    image: str,
    point: ArrayLike,
    threshold: float,
    role: str,
    name: str | None,
) -> tuple[Change, Region]:
    mask = blob_at(anatomy.placed_image(state, images, image), point, threshold)
    region = Region(mask, role=role, name=name or f"Blob from {threshold:g}")
    placed = placed_on(state, images, region, image)
    if not (placed.image or placed.on_scan or names_activation(image)):
        raise InputError(
            f"it is not known to which image {image!r} was registered",
            way_out="open it as an fMRI map, which in Python is add_activation",
        )
    return _added(state, placed)


def add_points(
    state: State,
    images: ImageStore,
    table: PathLike,
    *,
    recorded_on: PathLike | None,
    axes: str | None,
    columns: Sequence[str] | None,
    least_response: float | None,
    radius: float,
    role: str,
    name: str | None,
    trust: bool,
) -> tuple[Change, Region]:
    points = load_points(table, axes=axes, columns=columns, least_response=least_response)
    if recorded_on is None:
        roles = (*anatomy.alignments(state, images), SCAN)
        raise MissingFact(
            "a table does not say in which image's millimetres its points are",
            "On which image were the points recorded?",
            {f"On the {title_of(own)}": {"recorded_on": own} for own in roles}
            | {"On another image…": {"recorded_on": A_FILE}},
            about=table,
            way_out="name that image with recorded_on",
        )
    state, image = with_image_aligned(state, images, os.fspath(recorded_on), False, trust)
    region = Region(balls_around(points, radius), role=role, name=name or "TMS points")
    placed = PlacedRegion(region, on_scan=image == SCAN)
    if image != SCAN:
        matrix = anatomy.alignments(state, images)[image].matrix
        placed, points = placed.moved(matrix, image), points @ matrix[:3, :3].T + matrix[:3, 3]
    _refuse_off_the_brain(state, images, points, max(radius, _OFF_THE_BRAIN_MM), table)
    return _added(state, placed)


def _refuse_off_the_brain(
    state: State, images: ImageStore, points: np.ndarray, reach: float, table: PathLike
) -> None:
    """The coil's places, a navigator's own frame and the wrong axes mostly miss the brain."""
    if role := next((role for role in ("mask", "fa") if role in images.roles), None):
        brain = images.original(role)
        inside = brain.grid.to_world(np.argwhere(brain.data > 0))
    else:
        inside = state.fibers.points[:: len(state.fibers.points) // 200_000 + 1]
        reach *= 2  # fibers stop short of the brain's surface
    gaps = KDTree(inside[np.isfinite(inside).all(axis=1)]).query(points)[0]
    if (off := int((gaps > reach).sum())) > len(points) / 2:
        raise InputError(
            f"{off} of its {len(points)} points lie over {reach:g} mm from the brain",
            about=table,
            way_out="export the places on the cortex, not the coil's, in the image's own "
            "millimetres, and check RAS against LPS",
        )


def _added(state: State, placed: PlacedRegion) -> tuple[Change, Region]:
    regions = state.decisions.regions
    name = numbered_apart(placed.region.name, {other.region.name for other in regions})
    placed = replace(placed, region=replace(placed.region, name=name))
    return Change(f"Add {name}", state.but(regions=(*regions, placed))), placed.region
