"""A diffusion scan with its gradient table, less the volumes that hold no diffusion signal."""

from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.data.gradients import B0_MAX, Gradients
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Volume
from fibseg.io.bids import find_table
from fibseg.io.gradients import fsl_axes, load_gradients, name_volumes
from fibseg.io.images import PathLike, load_grid, load_shape, load_values, states_sides

_TISSUE_DIFFUSIVITY = 0.0007  # mm²/s
_BLANK = -1000.0  # the level of a volume without signal: below every logarithm


def load_scan(
    path: PathLike, *, bval: PathLike | None = None, bvec: PathLike | None = None
) -> Scan:
    path = Path(path)
    shape = load_shape(path)
    if len(shape) == 3:
        raise InputError(
            f"{path}: a 3D image ({'×'.join(map(str, shape))}) is no diffusion scan; "
            "choose the 4D one, of at least 7 volumes"
        )
    bval = Path(bval) if bval else find_table(path, "bval")
    bvec = Path(bvec) if bvec else find_table(path, "bvec")
    grid = load_grid(path)
    gradients = load_gradients(bval, bvec, grid.affine, shape[3])
    _need_six_directions(gradients, bvec)
    data = load_values(path)
    levels = _signal_levels(data)
    gradients, kept = _settle_undirected(gradients, levels, bvec)
    if 0 < (blank := levels == _BLANK).sum() < len(blank):
        warn(f"{path.name}: no signal in {name_volumes(blank)}; left out of the fit")
        kept &= ~blank
        _need_six_directions(gradients.take(kept), bvec)
    if not gradients.is_b0[kept].any():
        raise InputError(
            f"{bval}: none of the {kept.sum()} volumes is a b0 (b up to {B0_MAX}; the lowest is "
            f"{gradients.bvals[kept].min():g}); add the scan's b0 volume"
        )
    _check_b0_is_brightest(gradients, levels, kept, bval)
    _tell_shells(gradients.take(kept), bval)
    image = Volume(data if kept.all() else _keep_in_place(data, kept), grid.affine)
    return Scan(image, gradients.take(kept), fsl_axes(grid.affine), path.name, states_sides(path))


def _need_six_directions(gradients: Gradients, bvec: Path) -> None:
    if (count := gradients.independent_directions) < 6:
        raise InputError(
            f"{bvec}: {len(gradients)} vectors hold {count} independent directions, and a tensor "
            "needs 6; choose a scan with more, not a trace or ADC series"
        )


def _signal_levels(data: np.ndarray) -> np.ndarray:
    """Return the logarithm of each volume's median signal in the head."""
    stride = max(1, round((np.prod(data.shape[:3]) / 20_000) ** (1 / 3)))
    sample = data[::stride, ::stride, ::stride].reshape(-1, data.shape[3]).astype(float)
    sample = np.where(is_signal(sample), sample, 0)
    typical = np.median(sample, axis=1)
    medians = np.median(sample[typical >= min(typical.mean(), typical.max())], axis=0)
    return np.log(medians, out=np.full_like(medians, _BLANK), where=medians > 0)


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
            warn(f"{bvec.name}: b > 0 with a zero vector in {name_volumes(marked)}; {verdict}")
    return Gradients(np.where(true_b0, 0, gradients.bvals), gradients.vectors), ~traces


def _check_b0_is_brightest(
    gradients: Gradients, levels: np.ndarray, kept: np.ndarray, bval: Path
) -> None:
    weighted = kept & (gradients.bvals >= 300)  # below, the loss of signal is within drift
    if not weighted.any():
        return
    brightest = np.flatnonzero(weighted)[levels[weighted].argmax()]
    if (dark := kept & gradients.is_b0 & (levels < levels[brightest])).any():
        warn(
            f"{bval.name}: the b0 in {name_volumes(dark)} is darker than the weighted volume "
            f"{brightest}, so the tensors may be wrong; check that the table has the scan's order"
        )


def _tell_shells(gradients: Gradients, bval: Path) -> None:
    shells, chosen = gradients.shells, gradients.for_tensors
    if len(np.unique(shells[shells > 0])) > 1:
        fitted, left_out = (
            ", ".join(map(str, np.unique(shells[part & (shells > 0)])))
            for part in (chosen, ~chosen)
        )
        rest = f"; b = {left_out} is left out, as the tensor model fails there" if left_out else ""
        warn(f"{bval.name}: several shells; the tensors are fitted to b = {fitted}{rest}")


def _keep_in_place(data: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Move the kept volumes to the front, since a copy of a large scan could fill memory."""
    for place, volume in enumerate(np.flatnonzero(kept)):
        data[..., place] = data[..., volume]
    return data[..., : kept.sum()]
