"""The chosen input, and where its objects lie in napari's world."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Layer

from fibseg.data.volume import Grid
from fibseg.io.label_images import LabelImages
from fibseg.pipeline.ensemble.inputs import Problem

_REVERSED = np.eye(4)[[2, 1, 0, 3]]  # between RAS+ and napari's (z, y, x)


@dataclass(frozen=True, eq=False)
class Source:
    """``problem`` is None for the open fibers. While ``key`` stays equal, so do the objects.

    A table's objects are at ``points``. These, or an image's pixels, are placed as in ``layer``,
    or else by a NIfTI file's grid.
    """

    key: object
    problem: Problem | None = None
    points: np.ndarray | None = None
    layer: Layer | None = None
    placement: dict[str, Any] = field(default_factory=dict)
    to_world: np.ndarray | None = None

    @classmethod
    def on_layer(
        cls, key: object, problem: Problem, layer: Layer, points: np.ndarray | None = None
    ) -> "Source":
        names = ("scale", "translate", "rotate", "shear", "units")
        placement = {name: getattr(layer, name) for name in names}
        placement["affine"] = layer.affine.affine_matrix.copy()
        return cls(key, problem, points, layer, placement, layer_matrix(layer))

    @property
    def generation(self) -> str:
        if self.problem is None:
            return "fibers"
        if not self.problem.needs_generation:
            return ""
        return "image" if self.problem.is_image else "table"

    @property
    def noun(self) -> str:
        if self.problem is None:
            return "fiber"
        return "pixel" if self.problem.is_image else "point"

    @property
    def axes(self) -> int:
        assert self.problem is not None
        return len(self.problem.shape) if self.points is None else self.points.shape[1]

    @property
    def grid(self) -> Grid | None:
        found = self.problem and self.problem.segmentations
        return found.grid if found else None

    @property
    def matrix(self) -> np.ndarray:
        """Takes points or pixel indices to napari's world."""
        if self.to_world is not None:
            return self.to_world
        return _REVERSED @ self.grid.affine if self.grid else np.eye(self.axes + 1)

    def world(self, objects: np.ndarray) -> np.ndarray:
        assert self.problem is not None
        if self.points is None:
            places = np.stack(np.unravel_index(objects, self.problem.shape), axis=-1)
        else:
            places = self.points[objects]
        return places @ self.matrix[:-1, :-1].T + self.matrix[:-1, -1]

    def pixel_at(self, position: np.ndarray) -> int | None:
        assert self.problem is not None
        index = np.rint(np.linalg.solve(self.matrix, np.append(position[-self.axes :], 1))[:-1])
        if (index < 0).any() or (index >= self.problem.shape).any():
            return None
        return int(np.ravel_multi_index(tuple(index.astype(int)), self.problem.shape))

    def file_like(self) -> LabelImages | None:
        """Return how a result is stored as an image: a volume where napari shows it, or a PNG."""
        if self.problem is None or not self.problem.is_image:
            return None
        if self.layer is None or self.axes == 2:
            return self.problem.segmentations or LabelImages([], [])
        x, y, z = self.problem.shape
        return LabelImages([], [], Grid((x, y, z), _REVERSED @ self.matrix))


def layer_matrix(layer: Layer) -> np.ndarray:
    origin, *ends = map(layer.data_to_world, np.eye(layer.ndim + 1, layer.ndim, -1))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = np.subtract(ends, origin).T, origin
    return matrix
