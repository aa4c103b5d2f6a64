"""The last step of the alignment: moving the atlas's fibers to where the signal runs their way.

Tracked fibers are a noisy sample, and lack what runs through crossings. The orientations are not.
"""

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import spans, thread_map
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations, harmonics
from fibseg.tracts.registration import sample_indices, shifted, smoothed_field

# Each round's reach, and the width over which its shifts are smoothed, in mm.
_ROUNDS = [(5.0, 20.0)] * 4 + [(3.5, 15.0)] * 4 + [(3.5, 10.0)] * 4
_GAIN = 3.0  # the mean of a neighbourhood's pulls goes only a small part of the way
_FIBERS = 2500


def settled(curves: np.ndarray, orientations: Orientations, lesion: Volume | None) -> np.ndarray:
    """Bend the curves smoothly toward higher amplitudes along them. A lesion pulls nothing."""
    sample = np.ascontiguousarray(curves[sample_indices(len(curves), _FIBERS), ::2])
    origins, moved = sample.reshape(-1, 3), sample
    middle, shifts = np.median(origins, axis=0), 0.0
    sideways = np.random.default_rng(0).normal(size=origins.shape).astype(np.float32)
    for done, (reach, width) in enumerate(_ROUNDS):
        report("Aligning the atlas to the signal", done / len(_ROUNDS))
        pulls, weights = _pulls(moved, orientations, reach, sideways)
        if lesion is not None:
            weights[lesion.sample(moved.reshape(-1, 3)) > 0.5] = 0
        step = smoothed_field(origins, _GAIN * pulls, weights, width, middle)
        field = Volume(shifts := shifts + step.data, step.affine)
        moved = shifted(sample, field)
    return shifted(curves, field)


def _pulls(
    curves: np.ndarray, orientations: Orientations, reach: float, sideways: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Probe four places around each point; return their mean by amplitude, and its sum.

    ``sideways`` turns the four about the curve.
    """
    points, along = curves.reshape(-1, 3), _unit(np.gradient(curves, axis=1).reshape(-1, 3))
    image, grid = orientations.image.data, orientations.image.grid

    def probe(span: slice) -> tuple[np.ndarray, np.ndarray]:
        across = _unit(np.cross(along[span], sideways[span]))
        offsets = reach * np.stack([across, np.cross(along[span], across)])
        offsets = np.concatenate([offsets, -offsets])
        basis = harmonics(along[span], orientations.order).astype(np.float32)
        voxels = np.rint(grid.to_voxels(points[span] + offsets)).astype(int).T
        seen = voxels.clip(0, np.reshape(grid.shape, (3, 1, 1)) - 1)
        amplitudes = np.einsum("npc,nc->pn", image[tuple(seen)], basis).clip(0)
        total = amplitudes.sum(axis=0)
        pulls = np.einsum("pn,pna->na", amplitudes, offsets) / (total[:, None] + 1e-6)
        # The end of the field of view must push nothing.
        return pulls, total * (seen == voxels).all(axis=(0, 2))

    pulls, weights = zip(*thread_map(probe, spans(len(points), 5000)), strict=True)
    return np.concatenate(pulls), np.concatenate(weights)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
