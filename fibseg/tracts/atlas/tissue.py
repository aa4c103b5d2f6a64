"""What a scan says of each place: whether it is in view, holds fibers, or lies near a mass."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import ndimage

from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.atlas.damage import gaps_in
from fibseg.tracts.atlas.limits import LEAST_AMPLITUDE, NEAR_MASS_MM
from fibseg.tracts.mcpd import resample

_FLUID, _OEDEMA = 0.5, 0.25  # the shares of free water from which a voxel counts as such
_LEAST_SEEN = 0.3  # of a curve that is kept


class Tissue:
    """``clear`` marks the voxels that hold fibers and are no fluid.

    A mass is a lesion, oedema, or a ball by which the atlas had to be pushed aside.
    """

    def __init__(
        self, orientations: Orientations, lesion: Volume | None, pushes: Sequence[Sphere]
    ) -> None:
        self.orientations, water, grid = (
            orientations,
            orientations.free_water,
            orientations.brain.grid,
        )
        shares = np.zeros((*grid.shape, 2)) if water is None else water.data
        filled = orientations.peak.data > LEAST_AMPLITUDE
        # A kernel reads it, and would be compiled anew for another order in memory.
        self.clear = grid.filled(np.ascontiguousarray(filled & (shares[..., 0] < _FLUID)))
        mass = shares[..., 1] > _OEDEMA
        if lesion is not None:
            mass |= lesion.resampled(grid, order=0).data > 0
        for push in pushes:
            places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
            mass |= np.linalg.norm(places - push.center, axis=-1) < push.radius
        if mass.any():
            mass = ndimage.distance_transform_edt(~mass, grid.voxel_size) < NEAR_MASS_MM
        self._near_mass = grid.filled(mass)
        # The brain's box, not the image's: slices of zeros are no more seen than absent ones.
        brain = np.argwhere(orientations.brain.data)
        self._view = brain.min(axis=0) - 0.5, brain.max(axis=0) + 0.5

    def with_fluid(self) -> "Tissue":
        """Return the same for a tract that is thinner than a voxel, and has fluid all around."""
        other = copy(self)
        other.clear = self.clear.grid.filled(np.ascontiguousarray(self.orientations.brain.data))
        return other

    def in_view(self, points: np.ndarray) -> np.ndarray:
        voxels = self.clear.grid.to_voxels(points)
        return ((voxels >= self._view[0]) & (voxels <= self._view[1])).all(axis=-1)

    def empty(self, points: np.ndarray) -> np.ndarray:
        """Mark the points in view that have no orientations."""
        peaks = np.nan_to_num(self.orientations.peak.sample(points.reshape(-1, 3)))
        return (peaks < LEAST_AMPLITUDE).reshape(points.shape[:-1]) & self.in_view(points)

    def near_mass(self, points: np.ndarray) -> np.ndarray:
        return (self._near_mass.sample(points.reshape(-1, 3)) > 0.5).reshape(points.shape[:-1])

    def clipped(self, curves: np.ndarray) -> np.ndarray:
        """Return the curves without their ends beyond the field of view."""
        seen = self.in_view(curves)
        first, last = seen.argmax(axis=1), seen.shape[1] - seen[:, ::-1].argmax(axis=1)
        cut = np.flatnonzero((seen.mean(axis=1) > _LEAST_SEEN) & ~seen.all(axis=1))
        lines = resample(Fibers(curves[n, first[n] : last[n]] for n in cut), curves.shape[1])
        return np.concatenate([curves[seen.all(axis=1)], lines])

    def gaps(self, curves: np.ndarray) -> np.ndarray:
        """Mark the curves' points that lie in long stretches without orientations."""
        return gaps_in(curves, self.empty(curves))
