"""The regions of the cortex, by which a tract is held to the ends that its name implies.

They are those of the CerebrA parcellation, which lies in the same space as the HCP1065 atlas.
"""

from enum import IntEnum
from itertools import product
from pathlib import Path

import numpy as np

from fibseg.data.volume import Volume
from fibseg.io.images import load_volume

_LEFT_AFTER = 51  # a left region's number is the right one's plus this
_REACH_MM = 4  # fibers stop where the white matter ends, a little short of the cortex
_STEPS = np.array(list(product(range(-_REACH_MM, _REACH_MM + 1, 2), repeat=3)))
_NEAREST_FIRST = np.array(sorted((s for s in _STEPS if s @ s <= _REACH_MM**2), key=lambda s: s @ s))


class Gyrus(IntEnum):
    """CerebrA's numbers on the right."""

    ROSTRAL_MIDDLE_FRONTAL = 1
    INFERIOR_TEMPORAL = 3
    PERICALCARINE = 6
    LATERAL_ORBITOFRONTAL = 7
    ROSTRAL_ANTERIOR_CINGULATE = 8
    SUPERIOR_PARIETAL = 9
    INFERIOR_PARIETAL = 10
    LINGUAL = 12
    POSTCENTRAL = 13
    TRANSVERSE_TEMPORAL = 14
    MEDIAL_ORBITOFRONTAL = 15
    PARACENTRAL = 16
    PARAHIPPOCAMPAL = 18
    AMYGDALA = 19
    PARS_TRIANGULARIS = 22
    FUSIFORM = 24
    MIDDLE_TEMPORAL = 28
    CAUDAL_ANTERIOR_CINGULATE = 30
    PRECUNEUS = 31
    PARS_OPERCULARIS = 32
    ISTHMUS_CINGULATE = 33
    LATERAL_OCCIPITAL = 34
    PRECENTRAL = 35
    ENTORHINAL = 36
    SUPERIOR_FRONTAL = 38
    CAUDAL_MIDDLE_FRONTAL = 42
    CUNEUS = 43
    PARS_ORBITALIS = 44
    SUPERIOR_TEMPORAL = 45
    POSTERIOR_CINGULATE = 47
    HIPPOCAMPUS = 48
    SUPRAMARGINAL = 51


def _gyri(*names: str) -> frozenset[Gyrus]:
    return frozenset(Gyrus[name.upper()] for words in names for name in words.split())


_ORBITAL = "lateral_orbitofrontal medial_orbitofrontal pars_orbitalis"
_PREFRONTAL = f"{_ORBITAL} pars_triangularis rostral_middle_frontal superior_frontal"
_BROCA = "pars_opercularis pars_triangularis"
_MIDDLE_FRONTAL = "rostral_middle_frontal caudal_middle_frontal"
_CENTRAL = "precentral paracentral postcentral"
_PARIETAL = "superior_parietal inferior_parietal precuneus"
_OCCIPITAL = "pericalcarine cuneus lingual lateral_occipital"
_TEMPORAL = "superior_temporal middle_temporal inferior_temporal"
_MEDIAL_TEMPORAL = "entorhinal parahippocampal hippocampus fusiform"
_CINGULATE = "caudal_anterior_cingulate posterior_cingulate isthmus_cingulate"
_CONVEXITY = _gyri("superior_frontal supramarginal", _MIDDLE_FRONTAL, _BROCA, _CENTRAL)
DEEP = _gyri()  # the end lies in a nucleus, the brainstem or the cerebellum, as the atlas has it

# Where each tract begins and ends, in the direction of the atlas's curves.
ENDS = {
    "CST": (DEEP, _gyri(_CENTRAL)),
    "AF": (_gyri(_TEMPORAL), _gyri("precentral", _BROCA, _MIDDLE_FRONTAL)),
    "IFOF": (_gyri(_OCCIPITAL, _PARIETAL), _gyri(_PREFRONTAL)),
    "ILF": (_gyri("fusiform", _OCCIPITAL), _gyri("fusiform entorhinal", _TEMPORAL)),
    "UF": (
        _gyri("entorhinal amygdala fusiform", _TEMPORAL),
        _gyri("rostral_middle_frontal superior_frontal", _ORBITAL),
    ),
    "OR": (_gyri(_OCCIPITAL), DEEP),
    "FAT": (_gyri("precentral", _BROCA), _gyri("superior_frontal")),
    "SLF1": (_gyri("precuneus paracentral superior_parietal"), _gyri("superior_frontal")),
    "SLF2": (_gyri("supramarginal", _PARIETAL), _gyri("precentral", _MIDDLE_FRONTAL)),
    "SLF3": (_gyri("supramarginal inferior_parietal"), _gyri("precentral", _BROCA)),
    "CG": (
        _gyri("precuneus", _CINGULATE),
        _gyri("superior_frontal rostral_anterior_cingulate medial_orbitofrontal"),
    ),
    "CGH": (
        _gyri(_MEDIAL_TEMPORAL),
        _gyri("isthmus_cingulate precuneus lingual parahippocampal hippocampus"),
    ),
    "FX": (DEEP, DEEP),
    "ATR": (DEEP, _gyri(_PREFRONTAL)),
    "STR": (DEEP, _CONVEXITY),
    "PTR": (_gyri(_PARIETAL, _OCCIPITAL), DEEP),
    "MdLF": (_gyri("superior_temporal transverse_temporal"), _gyri(_PARIETAL)),
    "VOF": (
        _gyri("lateral_occipital fusiform lingual"),
        _gyri("lateral_occipital cuneus", _PARIETAL),
    ),
    "ML": (DEEP, _gyri("postcentral paracentral")),
    "FPT": (DEEP, _gyri("superior_frontal", _MIDDLE_FRONTAL, _BROCA)),
    "ICP": (DEEP, DEEP),
    "MCP": (DEEP, DEEP),
    "SCP": (DEEP, DEEP),
    "CC_minor": (_gyri(_PREFRONTAL),) * 2,
    "CC_body": (_CONVEXITY | _gyri(_PARIETAL),) * 2,
    "CC_major": (_gyri(_OCCIPITAL, _PARIETAL),) * 2,
    "CC_tapetum": (DEEP, DEEP),
}


def load_parcellation(path: Path) -> Volume:
    """Read CerebrA, with the same number for a region on both sides."""
    image = load_volume(path)
    numbers = image.data.astype(np.uint8)
    numbers[numbers > _LEFT_AFTER] -= _LEFT_AFTER
    return Volume(numbers, image.affine)


def regions_at(parcellation: Volume, points: np.ndarray) -> np.ndarray:
    """Return the region at or nearest to each of the atlas's points; 0 deep in the white matter."""
    regions, grid = np.zeros(len(points), np.uint8), parcellation.grid
    voxels, steps = grid.to_voxels(points), _NEAREST_FIRST / grid.voxel_size
    unknown, last = np.arange(len(points)), np.c_[list(grid.shape)] - 1
    voxels = np.ascontiguousarray(voxels.T)
    for step in steps:
        at = np.rint(voxels + step[:, None]).astype(int).clip(0, last)
        regions[unknown] = found = parcellation.data[tuple(at)]
        unknown, voxels = unknown[found == 0], voxels.compress(found == 0, axis=1)
    return regions
