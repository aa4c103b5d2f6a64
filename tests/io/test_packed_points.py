import numpy as np
import pytest

from fibseg import Fibers, InputError
from fibseg.io.case import CaseFile, load_case, save_case
from fibseg.io.packed_points import on_lattice, packed, unpacked


@pytest.fixture(scope="module")
def points():
    """Wandering fibers on the lattice, with plain, far and unusable points among them."""
    rng = np.random.default_rng(0)
    steps = np.cumsum(rng.normal(0, 0.1, (2000, 80, 3)), axis=1)
    exact = (np.cumsum(steps, axis=1) + rng.uniform(-90, 90, (2000, 1, 3))).reshape(-1, 3)
    points = on_lattice(exact.astype(np.float32))
    assert np.abs(points - exact).max() < 0.004
    points[5000:9000] = exact[5000:9000]
    points[[0, 7, 8, 20, -1]] = np.array([np.nan, 16000, -16000, 3e38, np.inf])[:, None]
    return points


def test_a_case_file_gives_every_point_back_in_a_third_of_the_room(points, tmp_path):
    fibers = Fibers.from_flat(points, np.arange(0, len(points) + 1, 80))
    save_case(CaseFile({}, {}, fibers), tmp_path / "case.fibseg")
    assert load_case(tmp_path / "case.fibseg").fibers.points.tobytes() == points.tobytes()
    assert (tmp_path / "case.fibseg").stat().st_size < points.nbytes / 3


def test_points_off_the_lattice_stay_a_plain_array(points):
    assert list(packed(points + np.float32(0.001))) == ["points"]
    assert unpacked(packed(points[:50]), 50).tobytes() == points[:50].tobytes()


def test_bends_that_are_cut_short_are_a_damaged_case(points, tmp_path, monkeypatch):
    arrays = packed(points)
    monkeypatch.setattr(
        "fibseg.io.case.packed", lambda _: arrays | {"bends": arrays["bends"][:-99]}
    )
    save_case(CaseFile({}, {}, Fibers([points])), tmp_path / "case.fibseg")
    with pytest.raises(InputError, match="damaged"):
        load_case(tmp_path / "case.fibseg")
