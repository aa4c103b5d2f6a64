import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid


@pytest.fixture
def fibers():
    """Four fibers, all on the left, with data per point and per fiber."""
    rng = np.random.default_rng(0)
    fibers = Fibers([rng.uniform([-40, 5, -10], [-10, 30, 20], (n, 3)) for n in (5, 3, 8, 4)])
    fibers.per_point = {"fa": rng.random(20, np.float32), "pair": rng.random((20, 2), np.float32)}
    fibers.per_fiber = {"weight": np.arange(4, dtype=np.float32)}
    return fibers


@pytest.fixture(params=["ras", "las", "sagittal", "oblique"])
def grid(request):
    """A grid with uneven sides and voxels, around the origin."""
    axes = {
        "ras": np.eye(3),
        "las": np.diag([-1, 1, 1]),
        "sagittal": np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]]),
        "oblique": Rotation.from_euler("xyz", [20, 20, 20], degrees=True).as_matrix() * [-1, 1, 1],
    }[request.param]
    affine = np.eye(4)
    affine[:3, :3] = axes * [2, 2.5, 3]
    affine[:3, 3] = -affine[:3, :3] @ [41, 35, 29]
    return Grid((80, 70, 60), affine)
