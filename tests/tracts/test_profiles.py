"""A position is one place, whatever the tilt of the head and however the fibers are broken."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

import fibseg
from benchmarks.profiles import MIDDLE, broken, labelled, profiles, reversals

UPWARD = np.linspace((0, 0, 0), (0, 0, 99), 100)
AFFINE = np.array([[1.0, 0, 0, -20], [0, 1, 0, -20], [0, 0, 1, -10], [0, 0, 0, 1]])
X, _, Z = np.indices((41, 41, 130)) + AFFINE[:3, 3, None, None, None]
MAPS = {"x": fibseg.Volume(X, AFFINE), "z": fibseg.Volume(Z, AFFINE)}


def along(lines, course=UPWARD):
    fibers = fibseg.Fibers(lines)
    return profiles(fibers, {"": (np.arange(len(fibers)), course)}, MAPS)[""]


def test_broken_fibers_count_where_they_lie_and_a_gap_stays_empty():
    found = along([[(0, 0, -9), (0, 0, 40)], [(1, 0, 30), (1, 0, 20)], [(0, 0, 60), (0, 0, 110)]])
    assert found.counts.tolist() == [1] * 20 + [2] * 11 + [1] * 10 + [0] * 19 + [1] * 40
    expected = np.where(found.counts > 0, np.arange(100), np.nan)
    weights = gaussian_filter1d(found.counts.astype(float), 1, mode="constant", truncate=8)
    sums = gaussian_filter1d(np.nan_to_num(expected) * found.counts, 1, mode="constant", truncate=8)
    smoothed = np.where(found.counts > 0, sums / np.maximum(weights, 1e-9), np.nan)
    np.testing.assert_allclose(found.mean["z"], smoothed, atol=1e-3)
    np.testing.assert_allclose(found.path[:, 2], expected, atol=1e-3)


def test_the_course_decides_the_direction():
    found = along([UPWARD], UPWARD[::-1])
    assert found.anchored and found.ends == ("superior", "inferior")
    np.testing.assert_allclose(found.mean["z"][4:-4], np.arange(95, 3, -1), atol=1e-3)


def test_a_stray_fiber_weighs_less_than_the_core():
    lines = [[(x, 0, 0), (x, 0, 99)] for x in (*np.linspace(-1, 1, 19), 15)]
    assert along(lines).counts[50] == 20
    assert abs(along(lines).mean["x"][50]) < 0.05  # the plain mean is 0.75


def test_a_drop_stays_in_its_place_and_ripples_finer_than_a_voxel_go():
    fibers = fibseg.Fibers([[(0, 0, 0), (0, 0, 99)]])
    drop = np.exp(-(((Z - 37) / 4) ** 2) / 2)
    maps = {"drop": 1 - drop, "ripple": Z % 2}
    maps = {name: fibseg.Volume(data, AFFINE) for name, data in maps.items()}
    found = profiles(fibers, {"": (np.arange(1), UPWARD)}, maps)[""].mean
    assert found["drop"].argmin() == 37 and found["drop"].min() < 0.05
    assert np.ptp(found["ripple"][5:95]) < 0.05


def test_a_large_bundle_counts_every_fiber():
    found = along([[(x, 0, 0), (x, 0, 20)] for x in np.linspace(-3, 3, 2100)])
    assert found.counts[10] == 2100
    assert abs(found.mean["x"][10]) < 0.05


@pytest.mark.parametrize("line", [[(0, 0, 0), (0, 0, 9), (0, 0, 0)], [(0, 0, 0), (0, 0, 1e-4)]])
def test_a_fiber_that_goes_nowhere_has_a_profile(line):
    assert along([line], None).counts.max() == 1


@pytest.fixture(scope="module")
def atlas(data):
    return labelled("hcp1065")


def test_no_tilt_reverses_a_tract_that_a_person_made(atlas):
    fibers, tracts = atlas
    few = {name: (numbers[:10], None) for name, (numbers, _) in tracts.items()}
    assert reversals(fibers, lambda _: few, profiles(fibers, few)) == "0 of 530"


def test_a_tilted_head_gives_the_same_profile(atlas):
    fibers, tracts = atlas
    turn = Rotation.from_euler("xz", (25, 15), degrees=True).as_matrix()
    tilted = fibseg.Fibers.from_flat(fibers.points @ turn.T, fibers.offsets)
    few = dict(list(tracts.items())[::20])
    for ours, theirs in zip(*(profiles(f, few).values() for f in (fibers, tilted)), strict=True):
        assert np.nanmean(np.abs(ours.path - theirs.path @ turn)) < 0.05


@pytest.mark.parametrize("anchored", [True, False])
def test_cutting_half_the_fibers_hardly_moves_the_positions(atlas, anchored):
    fibers, tracts = atlas
    tracts = {name: tract for name, tract in tracts.items() if len(tract[0]) >= 99}
    tracts = dict(list(tracts.items())[::4])
    whole = profiles(fibers, tracts)
    if anchored:
        tracts = {name: (numbers, whole[name].course) for name, (numbers, _) in tracts.items()}
    cut = profiles(broken(fibers), tracts)
    moves = [np.linalg.norm(whole[name].path - cut[name].path, axis=1)[MIDDLE] for name in tracts]
    assert len(moves) >= 10 and np.nanmean(moves) < 2
