"""A scan's orientations as tables on a fine lattice, from which fibers are drawn quickly."""

from dataclasses import dataclass

import numpy as np
from dipy.core.sphere import HemiSphere
from dipy.data import small_sphere
from nibabel.affines import from_matvec
from scipy import ndimage

from fibseg._base.threads import spans, thread_map
from fibseg.data.volume import Grid, Volume
from fibseg.diffusion.orientations import Orientations, harmonics
from fibseg.tracts.atlas.limits import LEAST_AMPLITUDE
from fibseg.tracts.sampling import channels_at

CELL_MM = 2.0
AXES = HemiSphere.from_sphere(small_sphere).vertices.astype(np.float32)
LEVELS = 170  # of a byte, for the amplitude of parallel fibers

_IN_LESION = 2.5  # times the least amplitude; smoothing spreads weaker ones into a solid mass
_OEDEMA_FROM = 0.3  # of free water
_USUAL_ERROR_DEGREES = 5
_AFTER_SMOOTHING = 0.5  # of a voxel's error is left in the smoothed and interpolated orientations


@dataclass(frozen=True, eq=False)
class Lattice:
    """``rows`` gives each cell of ``grid`` its row in the tables; row 0 holds no fibers.

    ``amplitudes`` are in `LEVELS` along each of the `AXES`, and ``peaks`` are the highest.
    ``fluid`` is the share of free water outside oedema, and ``noise`` is how many radians a
    direction may be off.
    """

    grid: Grid
    rows: np.ndarray
    amplitudes: np.ndarray
    peaks: np.ndarray
    fluid: np.ndarray
    noise: np.ndarray


def box_around(points: np.ndarray, cell: float, margin: float) -> Grid:
    """Return a grid in RAS+ axes. Its cells lie alike on both sides of the origin."""
    low = np.floor((points.min(axis=0) - margin) / cell)
    x, y, z = (np.ceil((points.max(axis=0) + margin) / cell) - low + 1).astype(int).tolist()
    return Grid((x, y, z), from_matvec(cell * np.eye(3), low * cell))


def lattice_of(
    orientations: Orientations,
    noise: Volume,
    lesion: Volume | None,
    fa: Volume | None,
    fa_stop: float | None,
) -> Lattice:
    """Sample the orientations. With ``fa_stop``, no fiber may run where ``fa`` is below it."""
    image, water = orientations.image, orientations.free_water
    brain = image.grid.to_world(np.argwhere(orientations.brain.data))
    grid = box_around(brain, CELL_MM, 2 * CELL_MM)
    usable = orientations.peak.resampled(grid).data > LEAST_AMPLITUDE / 2
    usable &= orientations.brain.resampled(grid, order=0).data
    if fa_stop is not None:
        assert fa is not None
        usable &= fa.resampled(grid).data >= fa_stop
    places = grid.to_world(np.argwhere(usable))
    rows = np.zeros(grid.shape, np.int32)
    rows[usable] = np.arange(1, len(places) + 1)

    image = image.grid.filled(np.ascontiguousarray(image.data))  # once for all spans
    basis = (LEVELS * harmonics(AXES, orientations.order).T).astype(np.float32)
    amplitudes = np.zeros((len(places) + 1, len(AXES)), np.uint8)

    def fill(span: slice) -> None:
        amplitudes[1:][span] = (channels_at(image, places[span]) @ basis + 0.5).clip(0, 255)

    thread_map(fill, spans(len(places), 4000))
    fluid, oedema = np.zeros((2, len(places))) if water is None else channels_at(water, places).T
    if lesion is not None:
        solid = 1 + np.flatnonzero((lesion.sample(places) > 0.5) & (oedema < _OEDEMA_FROM))
        amplitudes[solid] *= amplitudes[solid] > _IN_LESION * LEAST_AMPLITUDE * LEVELS
    fluid, turns = (
        np.r_[0, each].astype(np.float32)
        for each in (fluid, _AFTER_SMOOTHING * noise.sample(places))
    )
    return Lattice(grid, rows, amplitudes, amplitudes.max(axis=1), fluid, np.nan_to_num(turns))


def angular_noise(orientations: Orientations) -> Volume:
    """Return in radians how far the directions of the fibers around each voxel may be off."""
    peak = orientations.peak
    if orientations.error is None:
        return peak.grid.filled(np.full(peak.grid.shape, np.radians(_USUAL_ERROR_DEGREES), "f4"))
    total, share = (
        ndimage.gaussian_filter(values * peak.data, 1) for values in (orientations.error.data, 1)
    )
    return peak.grid.filled(np.radians(total / (share + 1e-6)))
