"""A surgical path as a body, and the view along it."""

import numpy as np

from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Grid, Volume
from fibseg.render.camera import Camera
from fibseg.render.marks import Path3D
from fibseg.render.upright import AS_SCANNED

PATH_COLOR = "#ffffff"

_RADIUS_MM = 1.0


def path_mark(path: SurgicalPath, label: str = "") -> Path3D:
    return Path3D(np.array([path.entry, path.target]), PATH_COLOR, label)


def along_path(path: SurgicalPath, depth: float, turn: np.ndarray = AS_SCANNED) -> Camera:
    """Look from the entry towards the target, with the head's top up, or else its front."""
    _, front, top = turn
    up = top if abs(top @ path.direction) < np.sqrt(0.5) else front
    return Camera(path.at(depth), np.eye(3)).turned_to(-path.direction, up)


def path_mask(path: SurgicalPath, grid: Grid) -> Volume:
    """Return a rod of 2 mm, and every voxel that its axis crosses, so that it has no gaps."""
    step = min(grid.voxel_size.min() / 4, _RADIUS_MM / 2)
    axis = grid.to_voxels(path.at(np.linspace(0, path.length, int(path.length / step) + 2)))
    crossed = np.unique(np.floor(axis + 0.5).astype(int), axis=0)
    reach = np.ceil(_RADIUS_MM / grid.voxel_size).astype(int)
    around = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    near = (crossed[:, None] + around).reshape(-1, 3)
    points = grid.to_world(near)
    depths = ((points - path.entry) @ path.direction).clip(0, path.length)
    in_rod = np.linalg.norm(points - path.at(depths), axis=1) <= _RADIUS_MM
    voxels = np.concatenate([crossed, near[in_rod]])
    inside = np.zeros(grid.shape, bool)
    inside[tuple(voxels[((voxels >= 0) & (voxels < grid.shape)).all(axis=1)].T)] = True
    return Volume(inside, grid.affine)
