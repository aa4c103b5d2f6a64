"""A generated diffusion scan of a head with known bundles.

Its sides differ: only the left has an arcuate fasciculus and a frontal aslant tract, which cross,
and only the right has a lesion.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, spatial

from fibseg.data.fibers import Fibers
from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_folder
from fibseg.io.gradients import fsl_axes, save_gradients
from fibseg.io.images import PathLike, save_volume
from fibseg.io.tractograms import save_fibers
from fibseg.tracts.atlas import Atlas
from fibseg_samples._courses import true_fibers

LESION_CENTER = (46.0, -8.0, 20.0)
LESION_RADIUS = 8.0

_TISSUES = {  # signal at b = 0, diffusivity in mm²/s, signal in the T1
    "air": (0, 0, 0),
    "scalp": (170, 1.0e-3, 800),
    "fluid": (2000, 3.0e-3, 150),
    "grey": (1100, 0.85e-3, 560),
    "white": (850, 0.75e-3, 900),
    "lesion": (1650, 1.4e-3, 350),
}
_ALONG, _ACROSS = 1.6e-3, 0.35e-3  # mm²/s, in a bundle
_NOISE = 14
_DIRECTIONS = 24


@dataclass(frozen=True, eq=False)
class Phantom:
    """``labels`` marks bundle ``names[i]`` with i + 1; ``fibers`` has one group for each name."""

    scan: Scan
    t1: Volume
    lesion: Volume
    labels: Volume
    fibers: Fibers

    @property
    def names(self) -> list[str]:
        return list(self.fibers.groups)

    def bundles_of(self, fibers: Fibers) -> np.ndarray:
        """Return for each fiber the index of the bundle that most of it lies in, or -1."""
        grid = self.labels.grid
        voxels = (
            np.rint(grid.to_voxels(fibers.points)).astype(int).clip(0, np.array(grid.shape) - 1)
        )
        votes = np.zeros((len(fibers), len(self.names) + 1), int)
        owners = np.repeat(np.arange(len(fibers)), fibers.counts)
        np.add.at(votes, (owners, self.labels.data[tuple(voxels.T)]), 1)
        return votes.argmax(axis=1) - 1


def make_phantom() -> Phantom:
    """Generate the phantom, the same each time. The scan is stored LAS, and the T1 RAS."""
    random = np.random.default_rng(0)
    fibers = true_fibers()
    grid, fine = _grid((-2.5, 2.5, 2.5)), _grid((1.5, 1.5, 1.5))
    voxels, shares, directions, labels = _draw_bundles(fibers, grid)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(voxels, shares * values, labels.size).reshape(grid.shape)

    share = total(np.ones(len(voxels)))
    signal, diffusivity, t1_signal = np.array(list(_TISSUES.values())).T
    tissue, gradients = _tissues(grid), _gradients()
    volumes = []
    for b, vector in zip(gradients.bvals, gradients.vectors, strict=True):
        around = ndimage.gaussian_filter((signal * np.exp(-b * diffusivity))[tissue], 0.5)
        within = total(np.exp(-b * (_ACROSS + (_ALONG - _ACROSS) * (directions @ vector) ** 2)))
        volumes.append(_noisy((1 - share) * around + _TISSUES["white"][0] * within, random))
    image = Volume(np.stack(volumes, axis=-1), grid.affine)
    fine_tissue = _tissues(fine)
    t1 = ndimage.gaussian_filter(t1_signal[fine_tissue], 0.6)
    t1 += Volume(share, grid.affine).resampled(fine).data * (_TISSUES["white"][2] - t1)
    return Phantom(
        scan=Scan(image, gradients, fsl_axes(grid.affine), "phantom"),
        t1=Volume(_noisy(t1, random), fine.affine),
        lesion=Volume(fine_tissue == list(_TISSUES).index("lesion"), fine.affine),
        labels=Volume(labels, grid.affine),
        fibers=fibers,
    )


def phantom_atlas() -> Atlas:
    """Return the atlas of the phantom's own tracts, as ``atlas.trx`` holds it."""
    fibers = _atlas_fibers()
    return Atlas.of_fibers(fibers, fibers.groups)


def _atlas_fibers() -> Fibers:
    fibers = true_fibers()
    return fibers.take(np.arange(0, len(fibers), 3))


def write_phantom(folder: PathLike) -> Path:
    """Write ``phantom.nii.gz`` with its table, ``t1.nii.gz``, ``lesion.nii.gz``, ``atlas.trx``."""
    with staged_folder(folder) as scratch:
        phantom = make_phantom()
        scan = phantom.scan
        save_volume(scan.image, scratch / "phantom.nii.gz")
        table = scratch / "phantom.bval", scratch / "phantom.bvec"
        save_gradients(scan.gradients, *table, scan.image.affine)
        save_volume(phantom.t1, scratch / "t1.nii.gz")
        save_volume(phantom.lesion, scratch / "lesion.nii.gz")
        save_fibers(_atlas_fibers(), scratch / "atlas.trx")
    return Path(folder) / "phantom.nii.gz"


def _grid(steps: tuple[float, float, float]) -> Grid:
    x, y, z = shape = np.rint(np.array([165, 200, 150]) / np.abs(steps)).astype(int).tolist()
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = np.array([0, -6, 5]) - (np.array(shape) - 1) / 2 * steps
    return Grid((x, y, z), affine)


def _gradients() -> Gradients:
    """One b0, and directions on a spiral over half the sphere."""
    numbers = np.arange(_DIRECTIONS) + 0.5
    z, turn = numbers / _DIRECTIONS, numbers * np.pi * (3 - np.sqrt(5))
    vectors = np.c_[np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]
    return Gradients(np.r_[0.0, np.full(_DIRECTIONS, 1000)], np.vstack([np.zeros(3), vectors]))


def _tissues(grid: Grid) -> np.ndarray:
    """Return each voxel's place in the table of tissues."""
    x, y, z = (
        (grid.affine[axis, axis] * index + grid.affine[axis, 3]).astype(np.float32)
        for axis, index in enumerate(np.indices(grid.shape, sparse=True))
    )

    def depth(center: tuple[float, ...], radii: tuple[float, ...], x: np.ndarray = x) -> np.ndarray:
        """About how many millimetres a voxel lies inside an ellipsoid."""
        squares = (((p - c) / r) ** 2 for p, c, r in zip((x, y, z), center, radii, strict=True))
        return (1 - np.sqrt(sum(squares))) * min(radii)

    cerebrum = np.maximum(
        depth((0, -7, 12), (67, 84, 54)), depth((38, -8, -14), (26, 48, 24), abs(x))
    )
    stem = depth((0, -16, -36), (19, 15, 44))
    cerebellum = depth((0, -54, -38), (44, 26, 20))
    brain = np.maximum.reduce([cerebrum, stem, cerebellum])
    folds = np.sin(abs(x) / 4 + np.sin(y / 7)) + np.sin(y / 4.5 + np.sin(z / 6)) + np.sin(z / 4)
    fissure = (abs(x) < 1.3) & ((z > 24) | (y > 37) | (y < -49)) & (cerebrum > 0)
    painted = (  # later ones cover earlier ones
        ("scalp", (brain > -10) & (brain < -6)),
        ("fluid", brain > -1.5),
        ("grey", brain > 0),
        ("white", (cerebrum > 7 + 2.5 * folds) | (stem > 1) | (cerebellum > 8 + folds)),
        ("grey", depth((10, -16, -4), (6, 12, 6), abs(x)) > 0),
        ("fluid", fissure | (depth((9, -6, 6), (6, 27, 5), abs(x)) > 0)),
        ("lesion", depth(LESION_CENTER, (LESION_RADIUS,) * 3) > 0),
    )
    tissue = np.zeros(grid.shape, np.uint8)
    for name, where in painted:
        tissue[where] = list(_TISSUES).index(name)
    return tissue


def _draw_bundles(fibers: Fibers, grid: Grid) -> tuple[np.ndarray, ...]:
    """Return the voxel, share and direction of each bundle in each voxel, and the labels."""
    reach = 0.8 * grid.voxel_size.max()
    centers = grid.to_world(np.argwhere(np.ones(grid.shape)))
    rows = []
    for label, numbers in enumerate(fibers.groups.values(), 1):
        points = fibers.take(numbers).points
        tangents = np.reshape(np.gradient(points.reshape(len(numbers), -1, 3), axis=1), (-1, 3))
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
        box = (centers > points.min(axis=0) - reach) & (centers < points.max(axis=0) + reach)
        near = np.flatnonzero(box.all(axis=1))
        tree = spatial.KDTree(points, balanced_tree=False)
        distance, nearest = tree.query(centers[near], distance_upper_bound=reach)
        hit = distance < reach
        share = np.minimum(1.5 * (1 - distance[hit] / reach), 1)
        rows.append((near[hit], share, tangents[nearest[hit]], np.full(hit.sum(), label)))
    voxels, shares, directions, owners = map(np.concatenate, zip(*rows, strict=True))
    labels = np.zeros(len(centers), np.uint8)
    order = np.argsort(shares, kind="stable")
    labels[voxels[order]] = owners[order]  # the largest share is written last
    shares /= np.maximum(np.bincount(voxels, shares), 1)[voxels]
    return voxels, shares, directions, labels.reshape(grid.shape)


def _noisy(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Add Rician noise, and round as a scanner does."""
    real, imaginary = _NOISE * random.standard_normal((2, *signal.shape), np.float32)
    return np.rint(np.hypot(signal + real, imaginary)).astype(np.int16)
