"""Where the acquired series show each point of the corrected scan, for masks drawn on them."""

import numpy as np

from fibseg.data.maps import SCAN_ROLE
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.data.warps import FIELD_ROLES, REVERSE_ROLE, SeriesPlace
from fibseg.diffusion.distortion import Distortion


def fields_of(distortion: Distortion) -> dict[str, Volume]:
    """Return the shifts to the first b0 of the scan and to that of its partner, by role."""
    grid = distortion.shift.grid
    along = grid.affine[:3, distortion.axis] / grid.voxel_size[distortion.axis]
    own = distortion.shift.data[..., None] * along.astype(np.float32)
    to_shift = ((distortion.to_reversed - np.eye(4)) @ grid.affine)[:3].astype(np.float32)
    x, y, z = (each[..., None] for each in np.indices(grid.shape, np.float32, sparse=True))
    other = x * to_shift[:, 0] + y * to_shift[:, 1] + (z * to_shift[:, 2] + to_shift[:, 3])
    other -= distortion.ratio * own
    shifts = {SCAN_ROLE: own, REVERSE_ROLE: other}
    return {
        FIELD_ROLES[role]: grid.filled(mm.astype(np.float32, copy=False))
        for role, mm in shifts.items()
    }


def places_of(scan: Scan, poses: np.ndarray, role: str) -> dict[str, SeriesPlace]:
    """Return the place of each of a scan's series, by its name. ``poses`` has each volume's."""
    names = [part.name for part in scan.parts] or [scan.name]
    numbers = scan.part_numbers if scan.parts else np.zeros(len(poses), int)
    places = {}
    for number in np.unique(numbers):
        own = poses[numbers == number]
        weighted = own[~scan.gradients.is_b0[numbers == number]]
        usual = weighted.mean(axis=0) if len(weighted) else own[0]
        places[names[number]] = SeriesPlace(role, own[0].tolist(), usual.tolist())
    return places
