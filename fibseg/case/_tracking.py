"""The part of a case that tracks further fibers through its scan."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._bundles import Chosen
from fibseg.case._fiber_edits import FiberEdits
from fibseg.case._lesions import Lesions
from fibseg.case._provenance import Provenance
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.tracts.voxels import density

_TRIED_FOR_EACH = 10  # most fibers from a tract's voxels belong to its neighbours


class MoreTracking(FiberEdits, Lesions):
    provenance: Provenance

    @property
    def can_track(self) -> bool:
        """Whether the case has the scan's tensors or fiber orientations at hand."""
        return "fod" in self.image_roles or {"tensor", "mask"} <= set(self.image_roles)

    def track_more(
        self,
        region: Region | Sphere | Volume,
        *,
        fibers: int = 1000,
        fa_stop: float | None = None,
        model: str | None = None,
        probabilistic: bool | None = None,
    ) -> np.ndarray:
        """Track fibers that start in a region, and add them as loose fibers.

        Parameters
        ----------
        region
            Where they start, in the scan's millimetres.
        fibers
            How many to add.
        fa_stop, model, probabilistic
            As for `fibseg.track`. The defaults are those that the case, or its tracts, came by.

        Returns
        -------
        numpy.ndarray
            The new fibers' numbers.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> len(seg.track_more(fibseg.Sphere((-25, -9, 6), 5), fibers=20))
        20
        """
        shape = region.shape if isinstance(region, Region) else region
        chosen = {"fa_stop": fa_stop, "model": model, "probabilistic": probabilistic}
        settings = self._tracking_settings(fibers, chosen)
        more, cause = self._tracked(shape, settings)
        if not len(more):
            raise InputError(f"no fibers could be tracked: {cause()}", kind=Kind.FEW_FIBERS)
        origin = region.name if isinstance(region, Region) and region.name else "a region"
        self._commit(f"Track {len(more):,} fibers from {origin}", self._extended(more))
        if len(more) < fibers:
            warn(
                Kind.FEW_FIBERS,
                f"only {len(more):,} of {fibers:,} fibers could be tracked: {cause()}",
            )
        return np.arange(len(self.fibers) - len(more), len(self.fibers))

    def track_like(self, bundle: Chosen, *, fibers: int = 500) -> np.ndarray:
        """Track new fibers that run as a bundle's do, and add them to it. It becomes a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        fibers
            The most to add.

        Returns
        -------
        numpy.ndarray
            The new fibers' numbers.

        Examples
        --------
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> len(seg.track_like(0, fibers=10))
        10
        """
        bundle = self.bundle(bundle)
        edits.refuse_locked(bundle.tract, "add fibers")
        settings = self._tracking_settings(fibers * _TRIED_FOR_EACH, {})
        grid = self._images.grid("fod" if "fod" in self.image_roles else "tensor")
        seeds = Volume(density(self.fibers, bundle.fibers, grid).data > 0, grid.affine)
        tried, _ = self._tracked(seeds, settings)
        like = np.flatnonzero(self._growth.like(bundle.fibers, tried) if len(tried) else [])
        if not len(more := tried.take(like[:fibers])):
            raise InputError(
                f"none of {len(tried):,} new fibers runs as {bundle.title} does",
                kind=Kind.FEW_FIBERS,
            )
        new = np.arange(len(self.fibers), len(self.fibers) + len(more), dtype=np.int32)
        with self.step(f"Track {len(more):,} more fibers into {bundle.title}"):
            self._state, tract = edits.as_tract(self._state, bundle, self._ids)
            grown = {part: np.append(getattr(tract, part), new) for part in ("fibers", "origin")}
            self._commit("", self._extended(more).with_tract(replace(tract, **grown)))  # type: ignore[arg-type]
        return new

    def _tracking_settings(self, fibers: int, chosen: Mapping[str, Any]) -> TrackingSettings:
        if not self.can_track:
            raise InputError(
                "tracking needs the scan's tensors",
                way_out="open the scan, a case made from it, or the tracks.trx beside its maps",
                kind=Kind.ABSENT_IMAGE,
            )
        stored = self.provenance.tracking or {}
        known: dict[str, Any] = {
            name: stored[name] for name in stored.keys() & TrackingSettings.model_fields.keys()
        }
        if "fod" in self.image_roles and known.get("model") != "csd":  # as the tracts were found
            known |= {"model": "csd", "probabilistic": True}
        known |= {name: value for name, value in chosen.items() if value is not None}
        if known.get("model") != "csd" and chosen.get("probabilistic") is None:
            known["probabilistic"] = False
        # Another seed each time, or a second call would add the same fibers again.
        known |= {"fibers": fibers, "seed": len(self.fibers)}
        return TrackingSettings(**known)

    def _tracked(
        self, region: Sphere | Volume, settings: TrackingSettings
    ) -> tuple[Fibers, Callable[[], str]]:
        """Return new fibers, and a function that tells why they may be too few."""
        from fibseg.diffusion import tracker  # slow to import
        from fibseg.diffusion.orientations import Orientations
        from fibseg.diffusion.tensors import Tensors

        if settings.model == "tensor":
            tensors = Tensors.from_image(self.image("tensor"), self.image("mask"))
            fibers = tracker.track_fibers(tensors, settings, region)
            return fibers, lambda: tracker.shortfall(tensors, settings, region)
        if "fod" not in self.image_roles:
            raise InputError(
                "this case has tensors only",
                way_out="to track through crossings, open its scan again with the model csd, or "
                "with fibseg tracts",
                kind=Kind.ABSENT_IMAGE,
            )
        field = Orientations(self.image("fod"))
        fibers = tracker.track_orientations(
            field, settings, region, probabilistic=settings.probabilistic
        )
        return fibers, lambda: tracker.orientation_shortfall(field, settings, region)
