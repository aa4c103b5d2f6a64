"""Tiny inputs with known answers, for examples."""

import tempfile
from typing import TYPE_CHECKING

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume

if TYPE_CHECKING:
    from fibseg.case import Segmentation


def combs() -> Fibers:
    """Return 24 upright fibers of 30 mm: 10 from x = -40, 8 from x = 0, and 6 from x = 40."""
    places = [*range(-40, -30), *range(8), *range(40, 46)]
    return Fibers([[(x, 0, 0), (x, 0, 15), (x, 0, 30)] for x in places])


def ramp() -> Volume:
    """Return an image around `combs` whose value is x."""
    affine = np.eye(4)
    affine[:3, 3] = -50, -2, -2
    return Volume(np.indices((101, 5, 35), np.float32)[0] - 50, affine)


def phantom_case() -> "Segmentation":
    """Return a case of 300 fibers of the phantom, with the tensors that further tracking needs."""
    import fibseg
    from fibseg_samples.phantom import write_phantom

    with tempfile.TemporaryDirectory() as folder:
        tracking = fibseg.track(write_phantom(folder), fibers=300)
    case = fibseg.Segmentation(tracking.fibers)
    for role, volume in tracking.maps.items():
        case.add_image(volume, role=role)
    return case
