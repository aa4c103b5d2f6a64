import dipy.data
import numpy as np
import pytest
from dipy.data.fetcher import FetcherError

import fibseg
from fibseg.io.images import load_mask, load_volume
from fibseg_samples.phantom import LESION_CENTER, write_phantom
from fibseg_samples.real import dipy_bundles, fetch_scan
from tests.scans import phantom


def assert_named_sides_are_true(fibers):
    for name, numbers in fibers.groups.items():
        side = np.sign(np.round(fibers.take(numbers).points[:, 0].mean() / 10))
        assert side == name.endswith("right") - name.endswith("left"), name


def test_the_written_phantom_has_its_arcuate_on_the_left_and_its_lesion_on_the_right(tmp_path):
    tracking = fibseg.track(write_phantom(tmp_path), fibers=500)
    assert tracking.warnings == []
    x, _, z = tracking.fibers.points.T
    lateral = (np.abs(x) > 42) & (z > 10) & (z < 30)
    assert lateral.sum() > 500
    assert (x[lateral] < 0).all()
    lesion = load_mask(tmp_path / "lesion.nii.gz")
    middle = lesion.grid.to_world(np.argwhere(lesion.data)).mean(axis=0)
    np.testing.assert_allclose(middle, LESION_CENTER, atol=0.5)
    places = np.array([middle, middle * [-1, 1, 1]])
    right, left = tracking.maps["b0"].sample(places)
    assert right > 1.5 * left
    right, left = load_volume(tmp_path / "t1.nii.gz").sample(places)
    assert right < left / 1.5


def test_the_phantom_s_bundles_lie_on_their_named_sides():
    assert len(phantom().names) == 13
    assert_named_sides_are_true(phantom().fibers)


def test_dipy_s_bundles_lie_on_their_named_sides():
    fibers = dipy_bundles()
    assert [len(numbers) for numbers in fibers.groups.values()] == [50, 50, 50]
    assert_named_sides_are_true(fibers)


def test_the_fetched_scan_is_the_file_that_dipy_downloads(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "dipy.data.fetcher.fetch_data",
        lambda files, folder, **_: asked.extend(folder / name for name in files),
    )
    scan = fetch_scan()
    assert asked == [scan, *(scan.with_name(f"HARDI150.{kind}") for kind in ("bval", "bvec"))]


def test_a_failed_download_is_one_clear_error(monkeypatch):
    def offline():
        raise FetcherError("no route")

    monkeypatch.setattr(dipy.data, "fetch_stanford_hardi", offline)
    with pytest.raises(fibseg.InputError, match=r"could not be downloaded \(no route\)"):
        fetch_scan()
