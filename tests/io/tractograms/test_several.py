"""Several tractograms opened as one, and many bundles saved at once."""

import numpy as np
import pytest
import pyvista as pv

from fibseg import Fibers, FibsegWarning, load_fibers, save_fibers
from fibseg._base.errors import MissingFact
from fibseg.data.volume import Grid
from fibseg.io.tractograms import TooLarge, limits, load_tractograms, save_tractograms

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def test_each_file_becomes_a_group_and_keeps_its_data(tmp_path, fibers):
    paths = [tmp_path / name for name in ("a/AF_L.tck", "CST.left.TRK.gz", "b/AF_L.tck", "x.trx")]
    save_fibers(Fibers(fibers[:1]), paths[0])
    save_fibers(fibers[1:3], paths[1])
    save_fibers(Fibers(fibers[3:]), paths[2])
    fibers.groups = {"UF": np.array([0, 2])}
    save_fibers(fibers, paths[3])
    together = load_tractograms([*paths, paths[0]])
    np.testing.assert_allclose(together.points, np.vstack([fibers.points] * 2), atol=1e-3)
    assert {name: members.tolist() for name, members in together.groups.items()} == {
        "AF_L (1)": [0],
        "CST.left": [1, 2],
        "AF_L (2)": [3],
        "UF": [4, 6],
        "x (other fibers)": [5, 7],
    }
    np.testing.assert_equal(together.per_fiber["weight"], [np.nan, 1, 2, np.nan, 0, 1, 2, 3])
    assert together.sources == tuple(paths)
    assert load_tractograms(paths[:1]).groups == {}


def test_each_untagged_file_is_asked_about(tmp_path):
    paths, keywords = [tmp_path / "lps.vtp", tmp_path / "ras.vtp"], {}
    for path, x in zip(paths, (20, -20), strict=True):
        pv.Line((x, 0, 0), (x, 0, 9)).save(path)
    for path in paths:
        with pytest.raises(MissingFact, match=path.name) as caught:
            load_tractograms(paths, **keywords)
        keywords |= caught.value.answers[path.stem.upper()]
    assert (load_tractograms(paths, **keywords).points[:, 0] == -20).all()


def test_the_limit_holds_for_all_files_together(tmp_path, fibers, monkeypatch):
    paths = [tmp_path / "a.trx", tmp_path / "b.trx"]
    save_fibers(fibers, paths[0])
    save_fibers(fibers[3:], paths[1])
    monkeypatch.setattr(limits, "MAX_FIBERS", 4)
    with pytest.raises(TooLarge) as caught:
        load_tractograms(paths)
    (answer,) = caught.value.answers.values()
    sample = load_tractograms(paths, **answer)
    assert sample.per_fiber["source_fiber"].tolist() == [sample.per_fiber["weight"][0], 0]


def test_many_bundles_give_one_warning_for_each_cause(tmp_path, fibers):
    grid = Grid((99, 99, 99), np.c_[np.eye(4, 3), [-50, -50, -50, 1]])
    fibers.points[fibers.offsets[:3]] = 400
    bundles = [fibers[[number]] for number in range(4)]
    files = {
        tmp_path / f"{number}{suffix}": bundle
        for number, bundle in enumerate(bundles)
        for suffix in (".trk", ".trx", ".tck")
    }
    with pytest.warns(FibsegWarning) as caught:
        save_tractograms(files, reference=grid)
    leaving, left_out = (str(warning.message) for warning in caught)
    assert leaving.startswith("3 of 4 fibers leave the box")
    assert left_out.startswith("4 .tck files: this format cannot hold 'fa'")
    for path, bundle in files.items():
        np.testing.assert_allclose(load_fibers(path).points, bundle.points, atol=1e-3)
