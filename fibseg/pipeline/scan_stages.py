"""The stages from a scan's files to its fibers. Each takes the last one's result and the recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import collect_warnings, warn
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.scan import ReversedSeries, Scan
from fibseg.data.volume import Volume
from fibseg.data.warps import grid_for_unwarped
from fibseg.diffusion.correction import CorrectedScan, correct_scan
from fibseg.diffusion.orientations import Orientations, fit_orientations
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import Tensors
from fibseg.diffusion.tracker import (
    orientation_shortfall,
    shortfall,
    track_fibers,
    track_orientations,
)
from fibseg.io.gradients import fsl_axes
from fibseg.io.images import image_files, load_mask
from fibseg.io.reversed_series import load_reversed
from fibseg.io.scan_parts import volume_count
from fibseg.io.scans import load_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.pipeline.scan_files import ScanFiles
from fibseg.pipeline.tracking import Tracking

_BRAIN_LENGTH_MM = 170


@dataclass(frozen=True, eq=False)
class Reading:
    """A scan as it was acquired, the user's masks on its grid, and every file that was read."""

    scan: Scan
    partner: ReversedSeries | None
    mask: Volume | None
    seeds: Volume | None
    inputs: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class Correction:
    """A checked and corrected scan. It holds no raw one, so that the memory of that is freed."""

    corrected: CorrectedScan
    seeds: Volume | None
    inputs: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class Fit:
    """A scan's maps by role, and its fiber orientations if the recipe needs them."""

    correction: Correction
    maps: dict[str, Volume]
    orientations: Orientations | None


def read(files: ScanFiles, recipe: Recipe) -> Reading:
    settings = recipe.settings
    reading: dict[str, Any] = {
        "b0_max": settings.b0_max,
        "trust_gradients": settings.trust_gradients,
    }
    room = sum(volume_count(file.path) for file in files.reverse)
    scan = load_scan(
        files.parts,
        bval=recipe.bval,
        bvec=recipe.bvec,
        whole=not files.reverse,
        room=room,
        orientation=settings.orientation,
        **reading,
    )
    given = recipe.seed_mask, recipe.mask
    seeds, mask = (
        load_mask(path, scan.image.grid, recipe.mask_threshold) if path else None for path in given
    )
    partner = None
    if files.reverse:
        into = None if scan.store is None else scan.store[..., -room:]
        partner = load_reversed(files.reverse, files.image, scan.image.grid, into=into, **reading)
    masks = [file for path in given if path for file in image_files(path)]
    inputs = files.originals([*scan.files, *masks, *(partner.files if partner else ())])
    return Reading(scan, partner, mask, seeds, inputs)


def correct(reading: Reading, recipe: Recipe) -> Correction:
    """The reading's scan is used up, since a copy of a large one could fill memory."""
    corrected = correct_scan(reading.scan, recipe.settings, reading.mask, reading.partner)
    return Correction(corrected, reading.seeds, reading.inputs)


def fit(correction: Correction, recipe: Recipe) -> Fit:
    settings, corrected = recipe.settings, correction.corrected
    scan, brain, tensors = corrected.scan, corrected.brain, corrected.tensors
    orientations = None
    if (settings.model == "csd" or recipe.tracts or recipe.orientations) and len(tensors.fa):
        orientations = fit_orientations(scan, brain, tensors)
    maps = tensors.maps(extra=settings.extra_maps) | {"mask": brain, "b0": scan.b0}
    maps |= _tensor_for(settings.tensor_for, tensors)
    maps |= orientations.maps if orientations else {}
    if corrected.fields:
        maps = {
            r: grid_for_unwarped(m.grid).filled(m.data)
            for r, m in (maps | corrected.fields).items()
        }
    return Fit(correction, maps, orientations)


def track(fitted: Fit, recipe: Recipe) -> Tracking:
    corrected, seeds = fitted.correction.corrected, fitted.correction.seeds
    scan, tensors = corrected.scan, corrected.tensors
    settings = _sized_to(corrected.brain, scan, recipe.settings)
    orientations = fitted.orientations if settings.model == "csd" else None
    if orientations:
        probabilistic = settings.probabilistic
        fibers = track_orientations(orientations, settings, seeds, probabilistic=probabilistic)
    else:
        fibers = track_fibers(tensors, settings, seeds)
    fibers.grid = fitted.maps["b0"].grid
    with collect_warnings() as notes:
        if len(fibers) < settings.fibers:
            cause = _too_few(fibers, orientations or tensors, settings, seeds)
            warn(Kind.FEW_FIBERS, cause, about=scan.name)
    return Tracking(
        fibers=fibers,
        maps=fitted.maps,
        settings=settings,
        warnings=notes,
        scan=scan,
        tensors=tensors,
        orientations=orientations,
        quality=corrected.quality,
        places=corrected.places,
        inputs=fitted.correction.inputs,
    )


def _sized_to(brain: Volume, scan: Scan, settings: TrackingSettings) -> TrackingSettings:
    """Shrink the lengths that are at their defaults to a small animal's brain."""
    if scan.head_scale == 1 or not brain.data.any():
        return settings
    length = ((np.ptp(np.argwhere(brain.data), axis=0) + 1) * brain.grid.voxel_size).max()
    share, usual = max(length / _BRAIN_LENGTH_MM, 0.01), TrackingSettings()
    names = [
        n for n in ("step", "min_length", "max_length") if getattr(settings, n) == getattr(usual, n)
    ]
    sized = {name: float(f"{getattr(usual, name) * share:.2g}") for name in names}
    if sized.get("max_length", np.inf) < 2 * sized.get("min_length", settings.min_length):
        del sized["max_length"]
    settings = settings.replace(**sized)
    warn(
        Kind.INTERPRETED,
        f"the brain is only {length:.0f} mm long, so fibers of {settings.min_length:g} to "
        f"{settings.max_length:g} mm are tracked in steps of {settings.step:g} mm",
        about=scan.name,
        way_out=f"to cluster them, set --threshold to {share:.2g} times what suits a person's "
        "brain",
    )
    return settings


def _tensor_for(program: str, tensors: Tensors) -> dict[str, Volume]:
    if program == "none":
        return {}
    order = [0, 2, 5, 1, 3, 4]
    if program == "fsl":
        order, tensors = [0, 1, 3, 2, 4, 5], tensors.turned(fsl_axes(tensors.inside.affine).T)
    return {f"tensor_{program}": tensors.image(tensors.lower_triangle[:, order])}


def _too_few(
    fibers: Fibers,
    model: Tensors | Orientations,
    settings: TrackingSettings,
    region: Sphere | Volume | None,
) -> str:
    count = f"only {len(fibers):,} of {settings.fibers:,}" if len(fibers) else "no"
    if isinstance(model, Orientations):
        return f"{count} fibers could be tracked: {orientation_shortfall(model, settings, region)}"
    return f"{count} fibers could be tracked: {shortfall(model, settings, region)}"
