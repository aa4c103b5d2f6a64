"""The shapes of tracts and of the brain, and the meshes of all bodies. Slow, but free of VTK."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage, sparse
from skimage import measure

from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.render.anatomy import corners
from fibseg.render.blending import ShownImage
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Field, Shape
from fibseg.render.slicing import outlines
from fibseg.render.strands import Strands
from fibseg.tracts.extent import Extent, extent_image
from fibseg.tracts.voxels import cropped, density

_EXTENT_VOXEL_MM, _EXTENT_OPACITY = 2.0, 0.16
_TRACT_VOXEL_MM = 1.5
_TRACT_BLUR = 0.75  # voxels
_TRACT_LEVEL = 0.13  # low enough that a lone fiber is inside, out to its ends
_BRAIN_VOXEL_MM = 4.0
_SHADES_BELOW_MM, _DARKEST = 6.0, 40
_GLASS_COLOR = "#b9c7dc"
_MOST_VOXELS_A_SIDE = 140
_RINGS = 5  # of a cage, across each axis


class Mesh(NamedTuple):
    points: np.ndarray
    faces: np.ndarray  # triangles, anticlockwise from outside
    normals: np.ndarray


_meshes: WeakKeyDictionary[Volume, Mesh] = WeakKeyDictionary()
_cages: WeakKeyDictionary[Volume, np.ndarray] = WeakKeyDictionary()


def grid_around(points: np.ndarray, voxel_mm: float, rim_mm: float = 0.0) -> Grid:
    """Return a grid that holds these points with room to spare, coarser if they spread widely."""
    low, high = points.min(axis=0) - rim_mm, points.max(axis=0) + rim_mm
    voxel_mm = max(voxel_mm, float((high - low).max()) / _MOST_VOXELS_A_SIDE)
    affine = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    affine[:3, 3] = low - 3 * voxel_mm
    x, y, z = (int(steps) + 8 for steps in (high - low) / voxel_mm)
    return Grid((x, y, z), affine)


def tract_shape(fibers: Fibers, numbers: np.ndarray) -> Field:
    """Return a smooth sheath around these fibers. It holds every one, since a stray may matter."""
    grid = grid_around(Strands(fibers, numbers).points, _TRACT_VOXEL_MM, 1.0)
    crossed = (density(fibers, numbers, grid).data > 0).astype(np.float32)
    blurred = ndimage.gaussian_filter(crossed, _TRACT_BLUR, truncate=3)
    # The root straightens the blur's foot, so that the surface between voxels is smooth.
    return Field(0.5 * np.sqrt(blurred / _TRACT_LEVEL), grid.affine)


def extent_body(extent: Extent, drawn: Fibers, color: str, label: str = "") -> Body:
    """Return the possible extent of the tract that has these ``drawn`` fibers."""
    centres, radii, _ = balls = extent.balls(drawn)
    grid = grid_around(centres, _EXTENT_VOXEL_MM, float(radii.max()))
    inside = (extent_image(balls, drawn, grid).data > 0).astype(np.float32)
    # Smoothing must lose no thin arm.
    smooth = np.maximum(ndimage.gaussian_filter(inside, _TRACT_BLUR, truncate=3), 0.6 * inside)
    return Body(Field(smooth, grid.affine), color, _EXTENT_OPACITY, "haze", label)


def glass_brain(brain: Volume) -> Body:
    """Return the surface around an image's voxels other than 0, such as a brain mask's."""
    mask = cropped(brain)
    grid = grid_around(corners(mask.grid), _BRAIN_VOXEL_MM)
    blurred = ndimage.gaussian_filter(np.pad(mask.data, 4).astype(np.float32), 1.0)
    padded = mask.affine @ (np.eye(4) - 4 * np.outer([1, 1, 1, 0], [0, 0, 0, 1]))
    inside = Volume(blurred, padded).resampled(grid).data
    holes = ndimage.binary_fill_holes(inside > 0.5) & (inside <= 0.5)
    inside[ndimage.binary_dilation(holes)] = 1
    return Body(
        Field(ndimage.gaussian_filter(inside, 0.8), grid.affine), _GLASS_COLOR, 0.5, "glass"
    )


def brain_surface(brain: Volume, image: ShownImage) -> Body:
    """Return the opaque surface of a brain mask, in the shades that an image has just below it.

    A scan's mask is too coarse for the gyri, but an anatomy shows them there.
    """
    smooth = glass_brain(brain).shape
    assert isinstance(smooth, Volume)
    grid = grid_around(corners(smooth.grid), _TRACT_VOXEL_MM)
    surface = Field(smooth.resampled(grid).data, grid.affine)
    points, _, normals = mesh_of(surface)
    places = points - _SHADES_BELOW_MM * normals
    values = image.volume.sample(places).reshape(len(points), 1, -1)
    shades = _DARKEST + (1 - _DARKEST / 255) * image.rgba(values)[:, 0, :3]
    return Body(surface, opacity=1, colors=shades.astype(np.uint8))


def fiber_density(points: np.ndarray) -> Volume:
    """Return a picture of fibers' points, to find one's way where there is no anatomy."""
    grid = grid_around(np.percentile(points, (0.01, 99.99), axis=0), 2.0, 2.0)
    edges = [np.arange(size + 1) - 0.5 for size in grid.shape]
    counts = ndimage.gaussian_filter(np.histogramdd(grid.to_voxels(points), edges)[0], 0.8)
    return Volume(np.sqrt(counts, dtype=np.float32), grid.affine)


def prepared(body: Body) -> Body:
    """Do the slow part of drawing a body now, on this thread."""
    (cage_of if body.look == "cage" else mesh_of)(body.shape)
    return body


def mesh_of(shape: Shape) -> Mesh:
    """Return a shape's surface, which is kept for as long as the shape is."""
    if isinstance(shape, Sphere):
        return _surface(_as_field(shape))
    if shape not in _meshes:
        _meshes[shape] = _surface(_as_field(shape))
    return _meshes[shape]


def cage_of(shape: Shape) -> np.ndarray:
    """Return rings around a shape, as (n, 2, 3) ends of straight pieces."""
    if isinstance(shape, Sphere):
        return _rings(shape)
    if shape not in _cages:
        _cages[shape] = _rings(shape)
    return _cages[shape]


def _rings(shape: Shape) -> np.ndarray:
    extent, rings = Body(shape).extent, []
    for axes in (np.roll(np.eye(3), shift, axis=0) for shift in range(3 if len(extent) else 0)):
        for focus in np.linspace(extent.min(axis=0), extent.max(axis=0), _RINGS + 2)[1:-1]:
            rings += outlines(shape, Camera(focus, axes))
    pieces = [np.stack([ring[:-1], ring[1:]], axis=1) for ring in rings]
    return np.concatenate([np.zeros((0, 2, 3)), *pieces])


def _as_field(shape: Shape) -> Volume:
    if isinstance(shape, Sphere):
        grid = grid_around(Body(shape).extent, shape.radius / 8)
        points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        depth = 1 - np.linalg.norm(points - shape.center, axis=-1) / shape.radius
        return Field(0.5 + depth, grid.affine)
    return shape if isinstance(shape, Field) else cropped(shape)


def _surface(field: Volume) -> Mesh:
    if not (field.data > 0.5).any():
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), int), np.zeros((0, 3)))
    voxels, faces, *_ = measure.marching_cubes(np.pad(field.data.astype(np.float32), 1), 0.5)
    points = field.grid.to_world(voxels - 1).astype(np.float32)
    a, b, c = (points - points.mean(axis=0))[faces.T]
    areas = np.cross(b - a, c - a)
    if np.einsum("ij,ij->", a, areas) < 0:  # the volume that the surface encloses
        faces, areas = faces[:, ::-1], -areas
    starts = np.arange(0, faces.size + 1, 3)
    corners_of = sparse.csr_array((np.ones(faces.size, np.float32), faces.ravel(), starts))
    normals = corners_of.T @ areas
    for _ in range(1 if isinstance(field, Field) else 6):  # light hides the steps of a mask
        normals = corners_of.T @ (corners_of @ normals)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
    return Mesh(points[: len(normals)], np.ascontiguousarray(faces), normals)
