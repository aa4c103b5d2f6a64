"""From a diffusion scan to its maps and fibers."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fibseg._base.errors import collect_warnings, warn
from fibseg._base.notes import Kind, Note
from fibseg._base.threads import thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.maps import MAP_DESCRIPTIONS
from fibseg.data.regions import Sphere
from fibseg.data.scan import ReversedSeries, Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.correction import correct_scan
from fibseg.diffusion.orientations import Orientations, fit_orientations
from fibseg.diffusion.quality import Quality
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import Tensors
from fibseg.diffusion.tracker import (
    orientation_shortfall,
    shortfall,
    track_fibers,
    track_orientations,
)
from fibseg.io.atomic import staged_file
from fibseg.io.gradients import fsl_axes
from fibseg.io.images import PathLike, image_files, load_mask, save_volume
from fibseg.io.reversed_series import find_partner, load_reversed
from fibseg.io.scans import load_scan
from fibseg.io.tractograms import save_fibers
from fibseg.pipeline.recipe import TRACKS

_BRAIN_LENGTH_MM = 170


@dataclass(frozen=True, eq=False)
class Tracking:
    """The fibers and maps of a scan. With no fibers, the last warning names the likely cause.

    Attributes
    ----------
    fibers
        The fibers, in the scan's RAS+ millimetres.
    maps
        The images by name, such as ``"fa"``, ``"b0"`` and ``"mask"``.
    settings
        The settings that were used.
    warnings
        What was done to the scan, and what the user should know.
    scan, tensors
        The corrected scan with all its shells, and the tensors fitted to it.
    orientations
        The fiber orientations by CSD, if that model was chosen.
    quality
        Figures of the scan's quality, and sentences on what was and was not corrected.
    inputs
        Every file that was read.
    """

    fibers: Fibers
    maps: dict[str, Volume]
    settings: TrackingSettings
    warnings: list[Note]
    scan: Scan
    tensors: Tensors
    orientations: Orientations | None
    quality: Quality
    inputs: tuple[Path, ...]


def track_scan(
    dwi: PathLike,
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    mask: PathLike | None = None,
    seed_mask: PathLike | None = None,
    reverse: PathLike | None = "auto",
    settings: TrackingSettings | None = None,
) -> Tracking:
    """Check, correct and track a scan. Nothing is written.

    ``reverse`` is the series of reversed phase encoding, "none", or "auto" to find it by BIDS.
    """
    settings = settings or TrackingSettings()
    with collect_warnings() as warnings:
        scan = load_scan(
            dwi,
            bval=bval,
            bvec=bvec,
            orientation=settings.orientation,
            b0_max=settings.b0_max,
            trust_gradients=settings.trust_gradients,
        )
        grid = scan.image.grid
        region = load_mask(seed_mask, grid) if seed_mask else None
        given = load_mask(mask, grid) if mask else None
        partner = _partner(dwi, reverse, scan)
        corrected = correct_scan(scan, settings, given, partner)
        scan, brain, tensors = corrected.scan, corrected.brain, corrected.tensors
        settings = _sized_to(brain, scan, settings)
        maps = tensors.maps(extra=settings.extra_maps) | {"mask": brain, "b0": scan.b0}
        maps |= _tensor_for(settings.tensor_for, tensors)
        orientations = None
        if settings.model == "csd" and len(tensors.fa):
            orientations = fit_orientations(scan, brain, tensors)
            maps["fod"] = replace(orientations.image, space=grid.space)
            probabilistic = settings.probabilistic
            fibers = track_orientations(orientations, settings, region, probabilistic=probabilistic)
        else:
            fibers = track_fibers(tensors, settings, region)
        fibers.grid = grid
        if len(fibers) < settings.fibers:
            warn(
                Kind.FEW_FIBERS,
                _too_few(fibers, orientations or tensors, settings, region),
                about=scan.name,
            )
    masks = [file for each in (mask, seed_mask) if each for file in image_files(each)]
    inputs = tuple(dict.fromkeys([*scan.files, *masks, *(partner.files if partner else ())]))
    return Tracking(
        fibers, maps, settings, warnings, scan, tensors, orientations, corrected.quality, inputs
    )


def write_tracking(tracking: Tracking, folder: PathLike, *, prefix: str = "") -> dict[str, Path]:
    """Write the maps, and any fibers, into a folder. Return the path of each map by its name."""
    paths = {name: Path(folder) / f"{prefix}{name}.nii.gz" for name in tracking.maps}

    def write(name: str | None) -> None:
        if name is not None:
            save_volume(
                tracking.maps[name],
                paths[name],
                description=MAP_DESCRIPTIONS.get(name, ""),
                sources=tracking.inputs,
            )
        elif len(tracking.fibers):
            with staged_file(Path(folder) / f"{prefix}{TRACKS}", sources=tracking.inputs) as file:
                save_fibers(tracking.fibers, file)

    thread_map(write, [None, *paths], "Writing maps and fibers")
    return paths


def _partner(dwi: PathLike, reverse: PathLike | None, scan: Scan) -> ReversedSeries | None:
    if reverse == "none":
        return None
    path = find_partner(dwi) if reverse in ("auto", None) else reverse
    if path and path != reverse:
        warn(
            Kind.DISTORTION,
            f"{Path(path).name} is used as its reversed series, against distortion",
            about=scan.name,
        )
    return load_reversed(path, dwi, scan.image.grid) if path else None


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
