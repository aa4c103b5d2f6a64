import numba
import numpy as np
import pytest
from dipy.tracking.distances import bundles_distances_mam
from dipy.tracking.streamline import set_number_of_points

import fibseg
from fibseg.tracts import _mcpd_lanes, _mcpd_plain, mcpd
from fibseg.tracts.mcpd import distance_matrix, listed_distances, resample
from fibseg.tracts.neighbours import nearest
from tests.tracts.shapes import tangle


@pytest.mark.filterwarnings("ignore:Streamlines do not have the same number")
@pytest.mark.parametrize(("ours", "dipys"), [("mean", "avg"), ("min", "min"), ("max", "max")])
def test_every_route_equals_dipy_on_fibers_of_uneven_length(ours, dipys):
    a, b = tangle(150), tangle(37, seed=1)
    expected = bundles_distances_mam(list(a), list(b), metric=dipys)
    assert distance_matrix(a, b, distance=ours) == pytest.approx(expected, abs=1e-4)
    listed = np.random.default_rng(0).integers(0, 37, (150, 21))
    assert listed_distances(a, b, listed, distance=ours) == pytest.approx(
        np.take_along_axis(expected, listed, 1), abs=1e-4
    )
    among = bundles_distances_mam(list(a), list(a), metric=dipys)
    assert distance_matrix(a, distance=ours) == pytest.approx(among, abs=1e-4)
    assert fibseg.mcpd(a[3], b[5], distance=ours) == pytest.approx(expected[3, 5], abs=1e-4)


@pytest.fixture
def fresh_choice(monkeypatch):
    """Let a test choose the kernels anew."""
    monkeypatch.delenv("FIBSEG_MCPD", raising=False)
    mcpd._kernels.cache_clear()
    yield
    mcpd._kernels.cache_clear()


def every_distance():
    a, b = tangle(50), tangle(37, seed=1)
    listed = np.random.default_rng(0).integers(0, 37, (50, 21))
    routes = (distance_matrix, (a, b)), (distance_matrix, (a,)), (listed_distances, (a, b, listed))
    return np.hstack([f(*given, distance=d) for f, given in routes for d in ("mean", "min", "max")])


@pytest.mark.parametrize("cause", ["no compiling", "wrong results", "asked for"])
def test_the_plain_kernels_step_in_and_give_equal_results(monkeypatch, fresh_choice, cause):
    assert mcpd._kernels() is _mcpd_lanes
    fast = every_distance()
    mcpd._kernels.cache_clear()
    if cause == "no compiling":
        monkeypatch.setattr(_mcpd_lanes, "fill_listed", numba.njit(lambda *_: object()))
    elif cause == "wrong results":
        monkeypatch.setattr(_mcpd_lanes, "fill_columns", lambda *_: None)
    else:
        monkeypatch.setenv("FIBSEG_MCPD", "plain")
    assert mcpd._kernels() is _mcpd_plain
    np.testing.assert_allclose(every_distance(), fast, atol=1e-4)


def test_a_short_fiber_beside_a_long_one():
    short, long = [[0, 3, 0]], [[0, 0, 0], [4, 0, 0]]
    assert [fibseg.mcpd(short, long, distance=d) for d in ("min", "mean", "max")] == [3, 3.5, 4]


@pytest.mark.parametrize("bad", [np.empty((0, 3)), [[0, 0, np.nan]], [[1, 2]]])
def test_what_is_no_fiber_is_refused(bad):
    with pytest.raises(fibseg.InputError):
        fibseg.mcpd(bad, [[0, 0, 0]])


def test_an_unknown_distance_is_refused():
    with pytest.raises(fibseg.InputError, match="mean, min, max"):
        fibseg.mcpd([[0, 0, 0]], [[0, 0, 0]], distance="avg")


def test_resampling_equals_dipy_and_passes_repeated_points():
    fibers = tangle(30)
    expected = np.array(set_number_of_points(list(fibers), nb_points=20))
    assert resample(fibers, 20) == pytest.approx(expected, abs=1e-4)
    doubled = fibseg.Fibers(np.repeat(line, 2, axis=0) for line in fibers)
    assert resample(doubled, 20) == pytest.approx(expected, abs=1e-4)


def test_neighbours_are_mostly_the_true_ones(data):
    curves = resample(fibseg.load_fibers(data / "bundles/hcp842/fibers.tck"), 20)[::4]
    numbers, distances = nearest(curves[:300], curves, 10)
    exact = distance_matrix(curves[:300], curves)
    assert distances == pytest.approx(np.take_along_axis(exact, numbers, 1))
    assert (np.diff(distances) >= 0).all()
    assert (distances <= np.sort(exact)[:, 9:10]).mean() > 0.85
