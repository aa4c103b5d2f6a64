"""Tracking further fibers through the case's scan."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._images import ImageStore
from fibseg.case._provenance import Provenance
from fibseg.case._state import Change, State
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region, Sphere, shape_of
from fibseg.data.volume import Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.voxels import density

_TRIED_FOR_EACH = 10  # most fibers from a tract's voxels belong to its neighbours


def can_track(images: ImageStore) -> bool:
    return "fod" in images.roles or {"tensor", "mask"} <= set(images.roles)


def track_more(
    state: State,
    images: ImageStore,
    provenance: Provenance,
    region: Region | Sphere | Volume,
    chosen: Mapping[str, Any],
) -> Change:
    shape = shape_of(region)
    settings = _settings(state, images, provenance, chosen)
    more, cause = _tracked(images, shape, settings)
    if not len(more):
        raise InputError(f"no fibers could be tracked: {cause()}", kind=Kind.FEW_FIBERS)
    if len(more) < settings.fibers:
        count = f"only {len(more):,} of {settings.fibers:,}"
        warn(Kind.FEW_FIBERS, f"{count} fibers could be tracked: {cause()}")
    origin = region.name if isinstance(region, Region) and region.name else "a region"
    return Change(f"Track {len(more):,} fibers from {origin}", state.with_more_fibers(more))


def track_like(
    state: State, images: ImageStore, provenance: Provenance, bundle: Bundle, fibers: int
) -> Change:
    edits.refuse_locked(bundle.tract, "add fibers")
    settings = _settings(state, images, provenance, {"fibers": fibers * _TRIED_FOR_EACH})
    grid = images.grid("fod" if "fod" in images.roles else "tensor")
    seeds = Volume(density(state.fibers, bundle.fibers, grid).data > 0, grid.affine)
    tried, _ = _tracked(images, seeds, settings)
    like = np.flatnonzero(state.growth.like(bundle.fibers, tried) if len(tried) else [])
    if not len(more := tried.take(like[:fibers])):
        raise InputError(
            f"none of {len(tried):,} new fibers runs as {bundle.title} does", kind=Kind.FEW_FIBERS
        )
    new = np.arange(len(state.fibers), len(state.fibers) + len(more), dtype=np.int32)
    state, tract = edits.as_tract(state, bundle)
    tract = replace(tract, fibers=np.append(tract.fibers, new), origin=np.append(tract.origin, new))
    description = f"Track {len(more):,} more fibers into {bundle.title}"
    return Change(description, state.with_more_fibers(more).with_tract(tract))


def _settings(
    state: State, images: ImageStore, provenance: Provenance, chosen: Mapping[str, Any]
) -> TrackingSettings:
    if not can_track(images):
        raise InputError(
            "tracking needs the scan's tensors",
            way_out="open the scan, a case made from it, or the tracks.trx beside its maps",
            kind=Kind.ABSENT_IMAGE,
        )
    stored = provenance.tracking or {}
    known: dict[str, Any] = {
        name: stored[name] for name in stored.keys() & TrackingSettings.model_fields.keys()
    }
    if "fod" in images.roles and known.get("model") != "csd":  # as the tracts were found
        known |= {"model": "csd", "probabilistic": True}
    known |= {name: value for name, value in chosen.items() if value is not None}
    if known.get("model") != "csd" and chosen.get("probabilistic") is None:
        known["probabilistic"] = False
    # Another seed each time, or a second call would add the same fibers again.
    known["seed"] = len(state.fibers)
    return TrackingSettings(**known)


def _tracked(
    images: ImageStore, region: Sphere | Volume, settings: TrackingSettings
) -> tuple[Fibers, Callable[[], str]]:
    """Return new fibers, and a function that tells why they may be too few."""
    from fibseg.diffusion import tracker  # slow to import
    from fibseg.diffusion.orientations import Orientations
    from fibseg.diffusion.tensors import Tensors

    if settings.model == "tensor":
        tensors = Tensors.from_image(images.original("tensor"), images.original("mask"))
        fibers = tracker.track_fibers(tensors, settings, region)
        return fibers, lambda: tracker.shortfall(tensors, settings, region)
    if "fod" not in images.roles:
        raise InputError(
            "this case has tensors only",
            way_out="to track through crossings, open its scan again with the model csd, or "
            "with fibseg tracts",
            kind=Kind.ABSENT_IMAGE,
        )
    field = Orientations(images.original("fod"))
    fibers = tracker.track_orientations(
        field, settings, region, probabilistic=settings.probabilistic
    )
    return fibers, lambda: tracker.orientation_shortfall(field, settings, region)
