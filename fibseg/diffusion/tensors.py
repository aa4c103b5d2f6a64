"""The weighted tensor fit, and the maps that follow from it (thesis 10.1, 10.2)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fibseg._base.threads import spans, thread_map
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Volume

_CHUNK = 8000  # voxels
_SWEEPS = 5  # of Jacobi's method, which by then has reached the last digit
_LEAST_DIFFUSIVITY = 1e-9  # mm²/s; noise can make an eigenvalue negative


@dataclass(frozen=True, eq=False)
class Tensors:
    """One tensor in RAS+ axes for each voxel that ``inside`` marks, largest eigenvalue first."""

    inside: Volume
    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def from_image(cls, tensor: Volume, mask: Volume) -> "Tensors":
        """Take the tensors of an image of xx, xy, yy, xz, yz, zz, within a mask."""
        inside = mask.resampled(tensor.grid, order=0).data != 0
        inside &= tensor.data.any(axis=-1) & np.isfinite(tensor.data).all(axis=-1)
        values, vectors = _decompose(tensor.data[inside].astype(float))
        return cls(tensor.grid.filled(inside), values, vectors)

    @cached_property
    def fa(self) -> np.ndarray:
        shares = 4.5 * self.values.var(axis=1) / (self.values**2).sum(axis=1)
        return np.sqrt(shares).clip(0, 1)

    @cached_property
    def main_direction(self) -> np.ndarray:
        """The first eigenvector, signed so that its largest component is positive."""
        first = self.vectors[..., 0]
        return first * np.sign(np.take_along_axis(first, np.abs(first).argmax(1)[:, None], 1))

    @property
    def lower_triangle(self) -> np.ndarray:
        """The values xx, xy, yy, xz, yz, zz."""
        scaled, pairs = self.vectors * self.values[:, None], zip(*np.tril_indices(3), strict=True)
        return np.stack(
            [np.einsum("ni,ni->n", scaled[:, a], self.vectors[:, b]) for a, b in pairs], 1
        )

    def turned(self, matrix: np.ndarray) -> "Tensors":
        """Return the tensors that a gradient table turned by this matrix would give."""
        return Tensors(self.inside, self.values, matrix @ self.vectors)

    def image(self, values: np.ndarray) -> Volume:
        """Lay one value or row for each tensor on the grid, with 0 elsewhere."""
        data = np.zeros(self.inside.data.shape + values.shape[1:], np.float32)
        data[self.inside.data] = values
        return self.inside.grid.filled(data)

    def maps(self, *, extra: bool = False) -> dict[str, Volume]:
        values = self.values
        md = values.mean(axis=1)
        maps = {
            "fa": self.fa,
            "md": md,
            "ra": np.linalg.norm(values - md[:, None], axis=1) / (np.sqrt(3) * md),
            "color_fa": np.abs(self.main_direction) * self.fa[:, None],
            "tensor": self.lower_triangle,
            "v1": self.main_direction,
        }
        if extra:
            maps |= {
                "ad": values[:, 0],
                "rd": values[:, 1:].mean(axis=1),
                "vr": values.prod(axis=1) / md**3,
                "cl": (values[:, 0] - values[:, 1]) / (3 * md),
                "cp": 2 * (values[:, 1] - values[:, 2]) / (3 * md),
                "cs": values[:, 2] / md,
            }
        return {name: self.image(rows) for name, rows in maps.items()}


def fit_tensors(scan: Scan, mask: Volume) -> Tensors:
    """Fit by weighted least squares in the mask's voxels that hold enough signal."""
    volumes = scan.gradients.for_tensors
    gradients = scan.gradients.take(volumes)
    rows, columns = np.tril_indices(3)
    dyads = gradients.vectors[:, rows] * gradients.vectors[:, columns] * (1 + (rows != columns))
    design = -np.c_[dyads * gradients.bvals[:, None], np.ones(len(gradients))]
    voxels = np.nonzero(mask.data)

    def fit(span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        signal = scan.image.data[tuple(axis[span] for axis in voxels)][:, volumes].astype(float)
        usable = is_signal(signal)
        enough = usable[:, gradients.is_b0].any(1) & (usable[:, ~gradients.is_b0].sum(1) >= 6)
        return enough, *_decompose(_fit(design, signal[enough], usable[enough], gradients.is_b0))

    parts = thread_map(fit, spans(len(voxels[0]), _CHUNK) or [slice(0)], "Fitting tensors")
    enough, values, vectors = (np.concatenate(column) for column in zip(*parts, strict=True))
    inside = np.zeros(mask.data.shape, bool)
    inside[voxels] = enough
    return Tensors(scan.image.grid.filled(inside), values, vectors)


def _fit(design: np.ndarray, signal: np.ndarray, usable: np.ndarray, b0: np.ndarray) -> np.ndarray:
    if not len(signal):
        return np.empty((0, 6))
    # A NaN or negative value takes its voxel's mean for the first pass, and then next to no weight.
    signal = np.where(usable, signal, 0)
    for kind in (b0, ~b0):
        mean = signal[:, kind].sum(1, keepdims=True) / usable[:, kind].sum(1, keepdims=True)
        signal = np.where(~usable & kind, mean, signal)
    logs = np.log(signal / signal.max(axis=1, keepdims=True))
    weights = np.exp(2 * logs @ design @ np.linalg.pinv(design)) * np.where(usable, 1, 1e-4)
    weights = np.maximum(weights / weights.max(axis=1, keepdims=True), 1e-10)
    # The normal equations give dipy's result in a tenth of the time of its pseudo-inverses.
    scales = np.abs(design).max(axis=0)
    columns = design / scales
    products = (columns[:, :, None] * columns[:, None]).reshape(len(design), -1)
    normal = (weights @ products).reshape(-1, 7, 7)
    return (np.linalg.solve(normal, ((weights * logs) @ columns)[..., None])[..., 0] / scales)[
        :, :6
    ]


def _decompose(lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn all tensors to their axes at once by Jacobi's method; LAPACK takes one at a time."""
    diagonal = [lower[:, place].copy() for place in (0, 2, 5)]
    opposite = [lower[:, place].copy() for place in (4, 3, 1)]  # yz, xz, xy
    axes = list(np.repeat(np.eye(3)[..., None], len(lower), axis=2))
    for p, q, r in _SWEEPS * [(0, 1, 2), (1, 2, 0), (2, 0, 1)]:
        half, off = (diagonal[q] - diagonal[p]) / 2, opposite[r]
        tangent = off / (half + np.copysign(np.sqrt(half * half + off * off) + 1e-30, half))
        cosine = 1 / np.sqrt(1 + tangent * tangent)
        sine, gain = tangent * cosine, tangent * off
        diagonal[p], diagonal[q], opposite[r] = diagonal[p] - gain, diagonal[q] + gain, 0 * off
        for pair, a, b in ((opposite, q, p), (axes, p, q)):
            pair[a], pair[b] = cosine * pair[a] - sine * pair[b], sine * pair[a] + cosine * pair[b]
    values = np.transpose(diagonal)
    order, each = np.argsort(-values, axis=1), np.arange(len(lower))[:, None]
    vectors = np.array(axes)[order, :, each].swapaxes(1, 2)
    return values[each, order].clip(_LEAST_DIFFUSIVITY), vectors
