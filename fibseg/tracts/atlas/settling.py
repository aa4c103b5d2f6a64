"""The last step of the alignment: moving the atlas's fibers to where the signal runs their way.

Tracked fibers are a noisy sample, and lack what runs through crossings. The orientations are not.
"""

import numpy as np
from dipy.data import default_sphere

from fibseg._base.progress import report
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
    for done, (reach, width) in enumerate(_ROUNDS):
        report("Aligning the atlas to the signal", done / len(_ROUNDS))
        pulls, weights = _pulls(moved, orientations, reach)
        if lesion is not None:
            weights[lesion.sample(moved.reshape(-1, 3)) > 0.5] = 0
        step = smoothed_field(origins, _GAIN * pulls, weights, width, middle)
        field = Volume(shifts := shifts + step.data, step.affine)
        moved = shifted(sample, field)
    return shifted(curves, field)


def _pulls(
    curves: np.ndarray, orientations: Orientations, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Probe four places around each point; return their mean by amplitude, and its sum."""
    points, along = curves.reshape(-1, 3), _unit(np.gradient(curves, axis=1).reshape(-1, 3))
    across = _unit(np.cross(along, np.random.default_rng(0).normal(size=along.shape)))
    offsets = reach * np.stack([across, np.cross(along, across)])
    offsets = np.concatenate([offsets, -offsets])
    sphere, image = default_sphere.vertices.astype(np.float32), orientations.image
    basis = harmonics(sphere, orientations.order)[np.abs(along @ sphere.T).argmax(axis=1)]
    voxels = np.rint(image.grid.to_voxels(points + offsets)).astype(int)
    seen = voxels.clip(0, np.array(image.grid.shape) - 1)
    amplitudes = np.stack([(image.data[tuple(at.T)] * basis).sum(axis=1) for at in seen]).clip(0)
    total = amplitudes.sum(axis=0)
    pulls = (amplitudes[..., None] * offsets).sum(axis=0) / (total[:, None] + 1e-6)
    # The end of the field of view must push nothing.
    return pulls, total * (seen == voxels).all(axis=(0, 2))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
