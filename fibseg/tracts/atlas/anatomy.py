"""What is known of the motor and the visual pathway, and the HCP1065 atlas's fibers do not show.

An average of many brains loses what runs through crossings and sharp bends. The curves made here
only say where else to look: the signal must support a fiber there as anywhere.
"""

import numpy as np
from nibabel.affines import apply_affine

from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest

_GENICULATE_MM = 20.0  # from the midline to the inner edge of the lateral geniculate nucleus
_LOOP_MM = np.array([3.0, 11, -7])  # outward, forward and up, toward the tip of the temporal horn
_BEND_MM = 14.0  # along the atlas's fibers, from the nucleus to their bend
_LOOP_FADES_MM = 25.0
_ATRIUM_MM = 44.0, -35.0  # the x and y at which the tapetum leaves the wall of the ventricle
LOOP_FROM = 0.75  # of the way; fibers from seeds before the bend mostly run straight on


def fan_between(medial: np.ndarray, lateral: np.ndarray) -> np.ndarray:
    """Return curves that fill the fan between two sets of curves."""
    partners = medial[nearest(lateral, medial, 3)[0]]
    shares = np.linspace(0.25, 0.75, partners.shape[1])[:, None, None]
    return (shares * partners + (1 - shares) * lateral[:, None]).reshape(-1, *medial.shape[1:])


def to_geniculate(radiation: np.ndarray) -> np.ndarray:
    """End an optic radiation, which runs forward, before it goes on through the thalamus."""
    count = radiation.shape[1]
    beyond = (np.abs(radiation[..., 0]) >= _GENICULATE_MM)[:, ::-1].argmax(axis=1)
    lines = [line[: count - cut] for line, cut in zip(radiation, beyond, strict=True)]
    return resample(Fibers(lines), count)


def around_atrium(tapetum: np.ndarray) -> np.ndarray:
    """End the tapetum where it leaves the ventricle's wall; the atlas's goes on to the poles."""
    count, middle = tapetum.shape[1], np.abs(tapetum[..., 0]).argmin(axis=1)
    x, y = np.abs(tapetum[..., 0]), tapetum[..., 1]
    beyond = (x > _ATRIUM_MM[0]) | ((x > _ATRIUM_MM[0] / 2) & (y > _ATRIUM_MM[1]))
    lines = []
    for line, outside, at in zip(tapetum, beyond, middle, strict=True):
        cuts = np.r_[-1, np.flatnonzero(outside), count]
        lines.append(line[cuts[cuts < at].max() + 1 : cuts[cuts > at].min()])
    return resample(Fibers(lines), count)


def meyers_loop(radiation: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the lowest third of an aligned optic radiation, with its bend drawn forward.

    ``matrix`` leads from the atlas's millimetres to those of the curves.
    """
    count = radiation.shape[1]
    in_atlas = apply_affine(np.linalg.inv(matrix), radiation)
    heights = in_atlas[:, count // 2 : -count // 10, 2].min(axis=1)
    low = radiation[heights <= np.quantile(heights, 1 / 3)]
    steps = np.linalg.norm(np.diff(low, axis=1), axis=2).mean(axis=1, keepdims=True)
    from_end = steps * np.arange(count)[::-1]
    rising = np.sin(np.pi / 2 * np.minimum(from_end / _BEND_MM, 1))
    fading = np.exp(-((np.maximum(from_end - _BEND_MM, 0) / _LOOP_FADES_MM) ** 2))
    way = _LOOP_MM * [np.sign(in_atlas[..., 0].mean()), 1, 1]
    shift = (rising * fading)[..., None] * (matrix[:3, :3] @ way)
    return np.concatenate([low + share * shift for share in (0.6, 1)]).astype(np.float32)
