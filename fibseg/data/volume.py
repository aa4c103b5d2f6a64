"""Images and the grids they lie on."""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from scipy import ndimage

SCANNER_SPACE = 1  # NIfTI's code; 2 is another image's space, 3 Talairach's and 4 MNI's


@dataclass(frozen=True, eq=False)
class Grid:
    """A box of voxels. ``affine`` takes a voxel's index to its centre in RAS+ millimetres.

    ``space`` is NIfTI's code for what those millimetres refer to.
    """

    shape: tuple[int, int, int]
    affine: np.ndarray
    space: int = SCANNER_SPACE

    @property
    def voxel_size(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def to_world(self, voxels: np.ndarray) -> np.ndarray:
        return voxels @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        inverse = np.linalg.inv(self.affine)
        return points @ inverse[:3, :3].T + inverse[:3, 3]

    def contains(self, points: np.ndarray) -> np.ndarray:
        voxels = self.to_voxels(points)
        return ((voxels >= -0.5) & (voxels < np.array(self.shape) - 0.5)).all(axis=-1)

    def filled(self, data: np.ndarray) -> "Volume":
        """Return an image of these values on this grid, in its space."""
        return Volume(data, self.affine, self.space)

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)


@dataclass(frozen=True, eq=False)
class Volume:
    """An image: three spatial axes, perhaps a fourth of channels, and a voxel-to-RAS+ affine.

    Examples
    --------
    A mask of 2 mm voxels selects the fibers that pass through it. For an image that nibabel has
    loaded, write ``Volume(image.get_fdata(), image.affine)``.

    >>> import fibseg
    >>> import numpy as np
    >>> data = np.zeros((10, 10, 10), bool)
    >>> data[5, 5, 5] = True
    >>> mask = fibseg.Volume(data, np.diag([2.0, 2, 2, 1]))
    >>> fibers = fibseg.Fibers([[(10, 10, 0), (10, 10, 18)], [(0, 0, 0), (0, 0, 18)]])
    >>> fibseg.select(fibers, [fibseg.Region(mask)]).tolist()
    [0]
    """

    data: np.ndarray
    affine: np.ndarray
    space: int = SCANNER_SPACE

    @property
    def grid(self) -> Grid:
        x, y, z = self.data.shape[:3]
        return Grid((x, y, z), self.affine, self.space)

    def sample(self, points: np.ndarray) -> np.ndarray:
        """Interpolate a 3D image linearly at world points; NaN outside its box."""
        voxels = self.grid.to_voxels(points)
        values = ndimage.map_coordinates(self.data, voxels.T, float, order=1, mode="nearest")
        return np.where(self.grid.contains(points), values, np.nan)

    def resampled(self, grid: Grid, *, order: int = 1) -> "Volume":
        """Return the image on another grid, zero outside its box. Use order 0 for masks."""
        if grid.matches(self.grid):
            return self
        to_source = np.linalg.inv(self.affine) @ grid.affine
        channels = self.data.reshape(*self.grid.shape, -1)
        moved = [
            ndimage.affine_transform(
                channel, to_source, output_shape=grid.shape, order=order, mode="grid-constant"
            )
            for channel in np.moveaxis(channels.astype(np.float32) if order else channels, -1, 0)
        ]
        return grid.filled(np.stack(moved, -1).reshape(grid.shape + self.data.shape[3:]))

    def stored_as_ras(self) -> "Volume":
        """Return a view whose axes are flipped and swapped to run nearest to RAS+."""
        turn = orientations.io_orientation(self.affine)
        affine = self.affine @ orientations.inv_ornt_aff(turn, self.grid.shape)
        return Volume(orientations.apply_orientation(self.data, turn), affine, self.space)
