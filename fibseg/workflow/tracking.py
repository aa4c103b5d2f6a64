"""From a diffusion scan to its maps and fibers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, collect_warnings, warn
from fibseg._base.threads import thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.gradient_check import Incoherent, check_table
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import Tensors, fit_tensors
from fibseg.diffusion.tracker import shortfall, track_fibers
from fibseg.io.atomic import staged_folder
from fibseg.io.images import PathLike, load_mask, save_volume
from fibseg.io.scans import load_scan
from fibseg.io.tractograms import save_fibers

TRACKS = "tracks.trx"

_LIVING_BRAIN_MD = 0.00025, 0.0025  # mm²/s, with room for a high b and for wide ventricles


@dataclass(frozen=True, eq=False)
class Tracking:
    """The fibers and maps of a scan. With no fibers, the last warning names the likely cause."""

    fibers: Fibers
    maps: dict[str, Volume]
    settings: TrackingSettings
    warnings: list[str]
    scan: Scan
    tensors: Tensors


def track(
    dwi: PathLike,
    out: PathLike | None = None,
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    mask: PathLike | None = None,
    seed_mask: PathLike | None = None,
    **settings: Any,
) -> Tracking:
    """Fit tensors to a scan and track its fibers; with ``out``, write what `fibseg track` writes.

    The further keywords are that command's options, such as ``fibers`` and ``fa_stop``.
    """
    chosen = TrackingSettings(**settings)
    files = {"bval": bval, "bvec": bvec, "mask": mask, "seed_mask": seed_mask}
    if out is None:
        return track_scan(dwi, **files, settings=chosen)
    with staged_folder(out) as scratch:
        tracking = track_scan(dwi, **files, settings=chosen)
        write_tracking(tracking, scratch)
    if not len(tracking.fibers):  # earlier fibers would pass for those of these maps
        (Path(out) / TRACKS).unlink(missing_ok=True)
    return tracking


def track_scan(
    dwi: PathLike,
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    mask: PathLike | None = None,
    seed_mask: PathLike | None = None,
    settings: TrackingSettings | None = None,
) -> Tracking:
    settings = settings or TrackingSettings()
    with collect_warnings() as warnings:
        scan = load_scan(dwi, bval=bval, bvec=bvec)
        region = load_mask(seed_mask, scan.image.grid) if seed_mask else None
        given = load_mask(mask, scan.image.grid) if mask else None
        scan, brain, tensors = _fit(scan, given, settings)
        maps = tensors.maps(extra=settings.extra_maps) | {"mask": brain, "b0": scan.b0}
        fibers = track_fibers(tensors, settings, region)
        fibers.sides_known = scan.sides_known
        if len(fibers) < settings.fibers:
            warn(f"{scan.name}: {_too_few(fibers, tensors, settings, region)}")
    return Tracking(fibers, maps, settings, warnings, scan, tensors)


def write_tracking(tracking: Tracking, folder: PathLike, *, prefix: str = "") -> dict[str, Path]:
    """Write the maps, and any fibers, into a folder. Return the path of each map by its name."""
    paths = {name: Path(folder) / f"{prefix}{name}.nii.gz" for name in tracking.maps}

    def write(name: str | None) -> None:
        if name is not None:
            save_volume(tracking.maps[name], paths[name], sides_known=tracking.fibers.sides_known)
        elif len(tracking.fibers):
            save_fibers(tracking.fibers, Path(folder) / f"{prefix}{TRACKS}")

    thread_map(write, [None, *paths], "Writing maps and fibers")
    return paths


def track_more(
    tensor: Volume, mask: Volume, region: Sphere | Volume, settings: TrackingSettings
) -> Fibers:
    """Track from a region through the tensors of an earlier run."""
    if tensor.data.shape[3:] != (6,):
        raise InputError("a tensor image has 6 volumes; choose the one that tracking wrote")
    tensors = Tensors.from_image(tensor, mask)
    fibers = track_fibers(tensors, settings, region)
    if not len(fibers):
        raise InputError(_too_few(fibers, tensors, settings, region))
    if len(fibers) < settings.fibers:
        warn(_too_few(fibers, tensors, settings, region))
    return fibers


def _fit(
    scan: Scan, mask: Volume | None, settings: TrackingSettings
) -> tuple[Scan, Volume, Tensors]:
    """Return the scan after the chosen corrections, its brain mask and its tensors."""
    raw, brain = scan, mask or brain_mask(scan)
    tensors = fit_tensors(scan, brain)
    if not len(tensors.fa):
        return scan, brain, tensors
    _check_diffusivity(scan, tensors)
    # The table comes first: a flip and the turns of motion correction do not commute.
    scan = _check_gradients(scan, tensors, settings.fix_gradients)
    if settings.denoise or settings.correct_motion:
        from fibseg.diffusion import preprocessing  # slow to import

        if settings.denoise:
            scan = preprocessing.denoise(scan, brain)
        if settings.correct_motion:
            scan = preprocessing.correct_motion(scan)
            brain = mask or brain_mask(scan)
    return scan, brain, tensors if scan is raw else fit_tensors(scan, brain)


def _check_diffusivity(scan: Scan, tensors: Tensors) -> None:
    low, high = _LIVING_BRAIN_MD
    if not low < (md := np.median(tensors.values.mean(axis=1))) < high:
        warn(
            f"{scan.name}: the median MD is {md:.2g} mm²/s, where a living brain has about 0.0008; "
            "check that the b-values are this scan's, in s/mm²"
        )


def _check_gradients(scan: Scan, tensors: Tensors, apply: bool) -> Scan:
    fix = check_table(tensors, scan.table_axes)
    if fix is None:
        return scan
    if isinstance(fix, Incoherent):
        warn(
            f"{scan.name}: the fibers hardly hang together, and no flip or swap of the gradient "
            "table mends that; check that the table is this scan's and in its order, or denoise"
        )
        return scan
    evidence = f"fibers run {fix.gain:.1f} times as far"
    if not apply:
        warn(
            f"{scan.name}: the gradient table looks wrong: {evidence} with the fix '{fix}' to the "
            "bvec file; do not trust these fibers, and track again with --fix-gradients"
        )
        return scan
    # A mirrored image and a flipped table look alike to the check.
    warn(
        f"{scan.name}: the fix '{fix}' was applied to the gradient table, as {evidence} with it; "
        "if it was the image that had been flipped, its sides are wrong, so check them"
    )
    turn = scan.table_axes @ fix.matrix @ scan.table_axes.T
    return replace(scan, gradients=scan.gradients.turned(turn))


def _too_few(
    fibers: Fibers, tensors: Tensors, settings: TrackingSettings, region: Sphere | Volume | None
) -> str:
    count = f"only {len(fibers):,} of {settings.fibers:,}" if len(fibers) else "no"
    return f"{count} fibers could be tracked: {shortfall(tensors, settings, region)}"
