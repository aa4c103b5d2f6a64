"""Measures and selections of real scans, against dipy, MRtrix3 and scipy."""

import shutil
import subprocess

import numpy as np
import pytest
from dipy.tracking.streamline import length, values_from_volume
from dipy.tracking.utils import density_map, subsegment
from nibabel.affines import from_matvec
from scipy.spatial import KDTree
from scipy.stats import multivariate_normal

import fibseg
from fibseg import Region, Sphere, Volume
from fibseg.io.images import load_volume, save_volume
from fibseg.tracts.voxels import density

mrtrix = pytest.mark.skipif(not shutil.which("tcksample"), reason="needs MRtrix3")


class Case:
    def __init__(self, scan, folder):
        tracking = fibseg.track(scan, fibers=1500, correct_motion=False)
        self.folder, self.fibers, self.fa = folder, tracking.fibers, tracking.maps["fa"]
        self.seg = fibseg.Segmentation(self.fibers, method="average", threshold=20, min_size=30)
        self.center = np.median(self.fibers.points, axis=0) + np.array([22.0, 0, 10])
        places = self.fa.grid.to_world(np.moveaxis(np.indices(self.fa.grid.shape), 0, -1))
        self.mask = Volume(np.linalg.norm(places - self.center, axis=-1) < 10, self.fa.affine)
        self.seg.regions = [Region(self.mask, role="lesion")]
        self.measures = fibseg.measure(self.seg, maps={"fa": self.fa})
        save_volume(self.fa, folder / "fa.nii")
        save_volume(self.mask, folder / "mask.nii")

    def bundles(self, count=None):
        for measured in self.measures.bundles[:count]:
            yield measured, self.fibers.take(self.seg.labels == measured.label)

    def run(self, tool, fibers, *arguments):
        fibseg.save_fibers(fibers, self.folder / "in.tck")
        command = [tool, "in.tck", *arguments, "-force", "-quiet"]
        subprocess.run(command, cwd=self.folder, check=True)


@pytest.fixture(scope="module", params=["toshiba_oblique_12dir", "philips_32dir"])
def case(request, data, tmp_path_factory):
    return Case(data / "dwi" / request.param / "dwi.nii.gz", tmp_path_factory.mktemp("case"))


def test_length_equals_dipys(case):
    for measured, fibers in case.bundles():
        assert measured.figures["length_mm"] == pytest.approx(np.mean(length(list(fibers))))


def test_profile_equals_one_by_dipy_and_brute_force(case):
    # dipy fades to zero in the outer half of an image's last voxels, so it gets a wider image.
    wider = np.pad(case.fa.data.astype(float), 1, mode="edge")
    affine = case.fa.affine @ from_matvec(np.eye(3), (-1, -1, -1))
    for measured, fibers in case.bundles(2):
        along, lines = measured.profile, list(subsegment(fibers, 0.2))
        points = np.concatenate(lines)
        owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
        values = np.concatenate(values_from_volume(wider, lines, affine))
        nearest, gaps, counts = KDTree(along.course).query(points)[1], [], []
        means, masses = np.zeros((2, 100))
        for position in np.unique(nearest).tolist():
            here = nearest == position
            shares = 1 / np.bincount(owners[here])[owners[here]]
            offsets = points[here] - np.average(points[here], 0, shares)
            spread = np.cov(offsets.T, aweights=shares, bias=True) + np.eye(3)
            normal = multivariate_normal(cov=spread)
            weights = shares * np.minimum(
                normal.pdf(offsets) / normal.pdf([0, 0, 0]) * np.exp(1.5**2 / 2), 1
            )
            means[position], masses[position] = np.average(values[here], 0, weights, True)
            counts += [shares.sum()] * (10 <= position < 90)
        step = np.linalg.norm(along.course[1] - along.course[0])
        for position in range(10, 90):
            voxels = step * (np.arange(100) - position) / np.cbrt(case.fa.grid.voxel_size.prod())
            smoothed = np.average(means, weights=masses * np.exp(-(voxels**2) / 2))
            gaps.append(along.mean["fa"][position] - smoothed)
        assert np.abs(gaps).mean() < 0.005
        # Coarser steps can pass over a position that a fiber only grazes, on the inside of a bend.
        assert along.counts[10:90] == pytest.approx(counts, rel=0.15, abs=4)
        assert along.counts[10:90].sum() == pytest.approx(sum(counts), rel=0.01)


def test_volume_and_density_equal_dipys_on_finely_cut_fibers(case):
    for measured, fibers in case.bundles(2):
        expected = density_map(list(subsegment(fibers, 0.01)), case.fa.affine, case.fa.grid.shape)
        ours = density(fibers, np.arange(len(fibers)), case.fa.grid).data
        assert (ours >= expected).all() and ours.sum() == pytest.approx(expected.sum(), rel=0.005)
        volume = np.count_nonzero(expected) * case.fa.grid.voxel_size.prod()
        assert measured.figures["volume_mm3"] == pytest.approx(volume, rel=0.005)


def test_lesion_distance_equals_that_to_a_cloud_of_points_in_the_lesion(case):
    inner = np.moveaxis(np.indices((7, 7, 7)), 0, -1).reshape(-1, 3) / 6 - 0.5
    cloud = KDTree(
        case.mask.grid.to_world((np.argwhere(case.mask.data)[:, None] + inner).reshape(-1, 3))
    )
    for measured, fibers in case.bundles():
        distance = measured.approaches[0].distance
        coarse = np.linalg.norm(fibers.points - case.center, axis=1)
        near = np.unique(
            np.searchsorted(fibers.offsets, np.flatnonzero(coarse < coarse.min() + 6), "right") - 1
        )
        points = np.concatenate(list(subsegment(fibers.take(near), 0.2)))
        points = points[np.linalg.norm(points - case.center, axis=1) < coarse.min() + 6]
        assert distance - 1e-4 <= cloud.query(points)[0].min() <= distance + 0.4


@mrtrix
def test_mean_fa_equals_mrtrixs(case):
    for measured, fibers in case.bundles(4):
        case.run("tcksample", fibers, "fa.nii", "fa.txt", "-stat_tck", "mean")
        expected = np.average(np.loadtxt(case.folder / "fa.txt"), weights=fibers.lengths)
        assert measured.figures["fa_mean"] == pytest.approx(expected, abs=1e-4)


@mrtrix
def test_volume_is_close_to_mrtrixs(case):
    for measured, fibers in case.bundles(4):
        case.run("tckmap", fibers, "map.nii", "-template", "fa.nii", "-precise")
        voxels = np.count_nonzero(load_volume(case.folder / "map.nii").data)
        expected = voxels * case.fa.grid.voxel_size.prod()
        assert measured.figures["volume_mm3"] == pytest.approx(expected, rel=0.02)


@mrtrix
@pytest.mark.parametrize("kind", ["sphere", "mask"])
@pytest.mark.parametrize(
    ("role", "flags"),
    [
        ("through", ["-include"]),
        ("not-through", ["-exclude"]),
        ("ends-in", ["-ends_only", "-include"]),
    ],
)
def test_selection_equals_mrtrixs_on_finely_cut_fibers(case, kind, role, flags):
    fibers = case.fibers.take(np.arange(500))
    fine = fibseg.Fibers(subsegment(fibers, 0.05))
    shape = Sphere(tuple(case.center), 14) if kind == "sphere" else case.mask
    roi = ",".join(map(str, (*case.center, 14))) if kind == "sphere" else "mask.nii"
    case.run("tckedit", fine, "out.tck", *flags, roi, "-nthreads", "0")
    theirs = fibseg.load_fibers(case.folder / "out.tck")
    ours = fibers.take(fibseg.select(fibers, [Region(shape, role=role)]))
    assert 0 < len(ours) < len(fibers)
    np.testing.assert_allclose([f[0] for f in ours], [f[0] for f in theirs], atol=1e-4)
    if (kind, role) == ("mask", "through"):
        through = np.concatenate([b.approaches[0].through for b in case.measures.bundles])
        assert (through < len(fibers)).sum() == len(theirs)
