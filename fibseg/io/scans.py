"""A diffusion scan with its gradient table, which is read in the light of each volume's signal."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.gradients import B0_MAX, Gradients, GradientTable, brain_diffusivity, name_volumes
from fibseg.data.scan import Scan, ScanPart, is_signal
from fibseg.data.volume import Grid
from fibseg.io.bids import find_gradients
from fibseg.io.gradients import check_weighting, load_table
from fibseg.io.images import (
    PathLike,
    image_files,
    image_stem,
    is_dwi,
    load_grid,
    load_shape,
)
from fibseg.io.scan_gains import gains_of_parts, gains_of_runs
from fibseg.io.scan_parts import ScanFile, empty_volumes, join_tables, join_values, volume_count

_B0_MAX_IN_NEED = 100  # s/mm²; HCP's 7T scans have no b below 55
_LARGEST_VOXEL_MM = 50
_FAR_OFF_UNIT = 0.05
_ZERO_LENGTH = 0.01
_TISSUE_DIFFUSIVITY = 0.0007  # mm²/s
_BLANK = -1000.0  # the level of a volume without signal: below every logarithm
_B0S_AGREE = 0.3  # as a logarithm; drift stays under a third of this


def is_scan(path: PathLike) -> bool:
    """Tell a diffusion scan from the other 4D images in its folder, such as HCP's ``grad_dev``.

    An image whose table is missing or faulty counts as a scan, so that its fault is reported.
    """
    path = Path(path)
    if not is_dwi(path) or image_stem(path).lower().endswith(("grad_dev", "fod")):
        return False
    if _fits_its_table(path):
        return True
    shared = _table_files(path)
    others = (other for other in path.parent.iterdir() if other != path)
    return not shared or not any(
        is_dwi(other) and _table_files(other) == shared and _fits_its_table(other)
        for other in others
    )


def load_scan(
    source: PathLike | Sequence[ScanFile],
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    whole: bool = True,
    room: int = 0,
    into: np.ndarray | None = None,
    orientation: str = "header",
    b0_max: float = B0_MAX,
    trust_gradients: bool = False,
) -> Scan:
    """Read a scan with all its shells, from one file or from its parts of one polarity.

    Unless it is ``whole``, further directions will join it. Its memory has ``room`` for so many
    more volumes, and a second scan can be read ``into`` that. The last three keywords are tracking
    settings.
    """
    files = [ScanFile(Path(source))] if isinstance(source, str | os.PathLike) else list(source)
    name, first = " + ".join(file.name for file in files), files[0]
    if len(files) == 1 and len(shape := load_shape(first.path)) == 3:
        raise InputError(
            f"a 3D image ({'×'.join(map(str, shape))}) is no diffusion scan",
            about=first.series or first.path,
            way_out="choose the 4D one, of at least 7 volumes",
            kind=Kind.UNREADABLE,
        )
    has_one_table = len(files) == 1 or bool(bval or bvec)
    tables = find_gradients(first.path, bval, bvec) if has_one_table else None
    grids = [_load_grid(file, orientation) for file in files]
    counts = [volume_count(file.path) for file in files]
    if tables:
        table = load_table(*tables, grids[0].affine, sum(counts))
        parts = tuple(ScanPart(file.name, n) for file, n in zip(files, counts, strict=True))
    else:
        table, parts = join_tables(files, grids)
    # Messages name the user's own files, and no temporary ones.
    bval, bvec = tables if tables and (bval or bvec or not first.series) else (Path(name),) * 2
    check_weighting(table.bvals, bval)
    b0_max = _b0_limit(table, b0_max, bval)
    stated = _normalised(table, table.bvals, b0_max)
    _need_directions(stated, bvec, whole)
    if into is None or into.shape != (*grids[0].shape, sum(counts)):
        into = empty_volumes(grids[0], sum(counts) + room)
    join_values(files, grids, data := into[..., : sum(counts)])
    levels = signal_levels(data)
    gradients = _settle_lengths(table, b0_max, levels, bvec)
    gradients, kept = _settle_undirected(gradients, levels, bvec)
    if 0 < (blank := levels == _BLANK).sum() < len(blank):
        warn(Kind.LEFT_OUT, f"no signal in {_named(blank)}; left out of the fit", about=name)
        kept &= ~blank
    _need_directions(gradients.take(kept), bvec, whole)
    if not gradients.is_b0[kept].any():
        raise InputError(
            f"none of the {kept.sum()} volumes is a b0 (b up to {b0_max:g}; the lowest is "
            f"{gradients.bvals[kept].min():g})",
            about=bval,
            way_out="name the series of its b0 too, as in --series N,N, or raise --b0-max"
            if first.series
            else "add the scan's b0 volume, or raise --b0-max",
            kind=Kind.UNREADABLE,
        )
    gains = np.zeros(len(levels))
    in_part = np.repeat(np.arange(len(counts)), counts)[kept]
    gains[kept] = gains_of_parts(gradients.take(kept), levels[kept], in_part)
    gains[kept] += gains_of_runs(gradients.take(kept), (levels - gains)[kept])
    if gains.any():
        data, levels = _rescaled(data, gains, name), levels - gains
    if not blank.all() and not trust_gradients:
        kept &= ~_unsound_b0s(gradients, levels, kept, bval, bool(first.series))
    fitted = gradients.take(kept)
    # Shells that only the vectors' lengths brought about have had their warning.
    if not fitted.for_tensors.all() or _shell_count(stated.take(kept)) > 1:
        _tell_shells(fitted, bval)
    read = [each for file in files for each in image_files(file.path)]
    read += tables or [each for file in files for each in _table_files(file.path) or ()]
    scan = Scan(
        grids[0].filled(data),
        gradients,
        table.axes,
        name,
        files=tuple(dict.fromkeys(read)),
        parts=parts if len(parts) > 1 else (),
        rescaled=tuple(np.flatnonzero(gains).tolist()),
        is_dicom=bool(first.series),
        doubts=tuple(dict.fromkeys(doubt for file in files for doubt in file.doubts)),
        store=into,
    )
    return scan.keeping(kept)


def _load_grid(file: ScanFile, orientation: str) -> Grid:
    grid = load_grid(file.path, orientation=orientation)
    if grid.voxel_size.min() > _LARGEST_VOXEL_MM:
        raise InputError(
            f"by its header, no side of a voxel is under {grid.voxel_size.min():g} mm",
            about=file.series or file.path,
            way_out="export the original series again"
            if file.series
            else "correct the header's unit, or convert the scan again from DICOM",
            kind=Kind.UNREADABLE,
        )
    return grid


def _rescaled(data: np.ndarray, gains: np.ndarray, name: str) -> np.ndarray:
    data *= np.exp(-gains).astype(np.float32)
    runs = (
        f"{_named(gains == gain)}: {np.exp(gain):.2f} times"
        for gain in dict.fromkeys(gains[gains != 0])
    )
    warn(
        Kind.INTERPRETED,
        f"its runs differ in gain ({'; '.join(runs)}), so each was scaled by its own b0",
        about=name,
    )
    return data


def signal_levels(data: np.ndarray) -> np.ndarray:
    """Return the logarithm of each volume's median signal in the head."""
    stride = max(1, round((np.prod(data.shape[:3]) / 20_000) ** (1 / 3)))
    sample = data[::stride, ::stride, ::stride].reshape(-1, data.shape[3]).astype(float)
    sample = np.where(is_signal(sample), sample, 0)
    typical = np.median(sample, axis=1)
    medians = np.median(sample[typical >= min(typical.mean(), typical.max())], axis=0)
    return np.log(medians, out=np.full_like(medians, _BLANK), where=medians > 0)


def _table_files(path: Path) -> tuple[Path, Path] | None:
    try:
        return find_gradients(path)
    except InputError:
        return None


def _fits_its_table(path: Path) -> bool:
    try:
        table = load_table(*find_gradients(path), np.eye(4), load_shape(path)[3])
        check_weighting(table.bvals, path)
    except InputError:
        return False
    return True


def _named(marked: np.ndarray) -> str:
    return name_volumes(np.flatnonzero(marked))


def _need_directions(gradients: Gradients, bvec: Path, whole: bool) -> None:
    if (count := gradients.independent_directions) < (6 if whole else 1):
        raise InputError(
            f"{len(gradients)} vectors hold {count} independent directions, and a tensor needs 6",
            about=bvec,
            way_out="choose a scan with more, not a trace or ADC series",
            kind=Kind.UNREADABLE,
        )


def _b0_limit(table: GradientTable, b0_max: float, bval: Path) -> float:
    if b0_max == B0_MAX < table.bvals.min() <= _B0_MAX_IN_NEED:
        b0_max = _B0_MAX_IN_NEED
    if (raised := (table.bvals > B0_MAX) & (table.bvals <= b0_max)).any():
        warn(
            Kind.INTERPRETED,
            f"b = {table.bvals[raised].max():g} in {_named(raised)} is used as a b0",
            about=bval.name,
            way_out="--b0-max sets the limit",
        )
    return b0_max


def _normalised(table: GradientTable, bvals: np.ndarray, b0_max: float) -> Gradients:
    """A weighted volume that has no direction keeps a zero vector."""
    bvals = np.where(bvals <= b0_max, 0, bvals)
    lengths = np.linalg.norm(table.vectors, axis=1)
    directed = (bvals > 0) & np.isfinite(lengths) & (lengths > _ZERO_LENGTH)
    unit = np.zeros_like(table.vectors)
    unit[directed] = table.vectors[directed] / lengths[directed, None]
    return Gradients(bvals, unit).turned(table.axes)


def _settle_lengths(
    table: GradientTable, b0_max: float, levels: np.ndarray, bvec: Path
) -> Gradients:
    """Scale b by a vector's squared length, unless the signal shows that b is right as stated."""
    stated = _normalised(table, table.bvals, b0_max)
    lengths = np.linalg.norm(table.vectors, axis=1)
    far_off = stated.vectors.any(axis=1) & (np.abs(lengths - 1) > _FAR_OFF_UNIT)
    if not far_off.any():
        return stated
    scaled = _normalised(table, table.bvals * np.where(far_off, lengths**2, 1), b0_max)
    usable = (stated.vectors.any(axis=1) | stated.is_b0) & (levels != _BLANK)
    scales = not _explains_better(stated.take(usable), scaled.take(usable), levels[usable])
    verdict = (
        "their b-values were scaled by the length squared, which the signal bears out"
        if scales
        else "they were only normalised, as the signal fits the stated b-values"
    )
    ends = dict.fromkeys(f"{end(lengths[far_off]):.2f}" for end in (np.min, np.max))
    warn(
        Kind.INTERPRETED,
        f"the vectors of {_named(far_off)} are far off unit length ({' to '.join(ends)}); "
        f"{verdict}",
        about=bvec.name,
    )
    return scaled if scales else stated


def _explains_better(first: Gradients, second: Gradients, levels: np.ndarray) -> bool:
    """Tell whether the first b-values fit the volumes' levels better than the second."""
    if not first.is_b0.any() or first.is_b0.all():
        return False
    loss = np.median(levels[first.is_b0]) - levels
    misfits, strangeness = [], []
    for gradients in (first, second):
        usual = gradients.bvals * brain_diffusivity(gradients.bvals)
        design = gradients.dyads * usual[:, None]
        misfits.append(np.std(loss - design @ np.linalg.lstsq(design, loss)[0]) + 0.02)
        strangeness.append(np.abs(np.log((loss.clip(0) + 0.05) / (usual + 0.05))).mean())
    # Where all vectors are equally short, both fit alike, and only a brain's diffusivity tells.
    clear = max(misfits) > 2 * min(misfits)
    return bool(misfits[0] < misfits[1] if clear else strangeness[0] < strangeness[1])


def _settle_undirected(
    gradients: Gradients, levels: np.ndarray, bvec: Path
) -> tuple[Gradients, np.ndarray]:
    """Tell by its signal whether a volume with b > 0 and no vector is a b0 or a trace image."""
    directed = gradients.vectors.any(axis=1)
    undirected = ~directed & ~gradients.is_b0
    shells = gradients.shells
    true_b0 = np.zeros_like(directed)
    for volume in np.flatnonzero(undirected):
        shell = shells[directed][np.abs(shells[directed] - gradients.bvals[volume]).argmin()]
        weighted = np.median(levels[directed & (shells == shell)])
        if gradients.is_b0.any():
            b0 = levels[gradients.is_b0].max()
            true_b0[volume] = abs(levels[volume] - b0) < (b0 - weighted) / 2
        else:
            true_b0[volume] = levels[volume] - weighted > min(shell, 2000) * _TISSUE_DIFFUSIVITY / 2
    traces = undirected & ~true_b0
    for marked, verdict in (
        (true_b0, "the signal is that of a b0, so it is used as one"),
        (traces, "the signal is not that of a b0, so it is left out as a trace image"),
    ):
        if marked.any():
            warn(
                Kind.INTERPRETED,
                f"b > 0 with a zero vector in {_named(marked)}; {verdict}",
                about=bvec.name,
            )
    return Gradients(np.where(true_b0, 0, gradients.bvals), gradients.vectors), ~traces


def _unsound_b0s(
    gradients: Gradients, levels: np.ndarray, kept: np.ndarray, bval: Path, is_dicom: bool
) -> np.ndarray:
    """Mark the b0s that are far darker or brighter than a sound one. Stop if none is sound."""
    b0s = kept & gradients.is_b0
    weighted = kept & (gradients.bvals >= 300)  # below, the loss of signal is within drift
    if not weighted.any():
        return np.zeros_like(kept)
    shells = gradients.shells
    names, counts = np.unique(shells[weighted], return_counts=True)
    lowest = weighted & (shells == names[np.argmax(counts >= 3)])
    b, level = np.median(gradients.bvals[lowest]), np.median(levels[lowest])
    # A b0 or an ADC map that the table calls weighted must not set the standard.
    lowest &= levels <= level + max(_B0S_AGREE, 5 * np.median(np.abs(levels[lowest] - level)))
    bright = b0s & (levels > np.percentile(levels[lowest], 75) + 0.1)
    if not bright.any():
        brightest = np.flatnonzero(kept)[levels[kept].argmax()]
        how = "hardly brighter than the weighted volumes"
        if not b0s[brightest]:
            how = f"no brighter than the others, of which volume {brightest} is the brightest"
        remedy = "use the table made with this scan, in its order"
        raise MissingFact(
            f"the b0 in {_named(b0s)} is {how}",
            "The volume that the table calls unweighted is too dark, so the table is probably "
            "out of order, and the fibers would be wrong. Use it regardless?",
            {"Use the table as it is": {"trust_gradients": True}},
            about=bval,
            way_out=f"{'export the original series again' if is_dicom else remedy}, or go on "
            "regardless with --trust-gradients",
        )
    # Drift leaves sound b0s alike. The one that suits a brain best speaks for them.
    expected = level + b * brain_diffusivity(b)
    sound = levels[bright][np.abs(levels[bright] - expected).argmin()]
    if (unsound := b0s & (~bright | (np.abs(levels - sound) > _B0S_AGREE))).any():
        how = "darker" if (levels[unsound] < sound).all() else "brighter or darker"
        warn(
            Kind.LEFT_OUT,
            f"the b0 in {_named(unsound)} is far {how} than a sound one; left out",
            about=bval.name,
        )
    return unsound


def _shell_count(gradients: Gradients) -> int:
    return len(np.unique(gradients.shells[~gradients.is_b0]))


def _tell_shells(gradients: Gradients, bval: Path) -> None:
    shells, chosen = gradients.shells, gradients.for_tensors
    if _shell_count(gradients) > 1:
        fitted, left_out = (
            ", ".join(map(str, np.unique(shells[part & (shells > 0)])))
            for part in (chosen, ~chosen)
        )
        rest = (
            f"; b = {left_out} is left out, as the tensors are better without it"
            if left_out
            else ""
        )
        warn(
            Kind.INTERPRETED,
            f"several shells; the tensors are fitted to b = {fitted}{rest}",
            about=bval.name,
        )
