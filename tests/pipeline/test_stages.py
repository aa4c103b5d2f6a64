"""Each stage runs alone, and together they give what the commands give."""

import subprocess
import sys

import numpy as np

import fibseg
from fibseg.io.scan_parts import ScanFile
from fibseg.pipeline import case_stages, scan_stages
from fibseg.pipeline.opening import fit_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.pipeline.scan_files import ScanFiles
from tests.scans import write_scan


def test_one_fit_serves_several_trackings(tmp_path):
    scan, recipe = write_scan(tmp_path), Recipe.of(method="average", margin=3)
    reading = scan_stages.read(ScanFiles((ScanFile(scan),)), recipe)
    fitted = scan_stages.fit(scan_stages.correct(reading, recipe), recipe)
    for seed in (1, 2):
        fibers = scan_stages.track(fitted, Recipe.of(fibers=10, seed=seed)).fibers
        whole = fibseg.track(scan, fibers=10, seed=seed).fibers
        np.testing.assert_array_equal(fibers.points, whole.points)
    case = case_stages.cluster(fibers, recipe)
    assert case_stages.place(case, recipe).lesions == case_stages.name(case, recipe) == ()
    assert (case.method, case.margin) == ("average", 3)


def test_orientations_are_fitted_without_tracking(tmp_path, monkeypatch):
    monkeypatch.delattr(scan_stages, "track")
    fitted = fit_scan(write_scan(tmp_path), Recipe(orientations=True))
    assert fitted.maps["fod"].data is fitted.orientations.image.data


def test_warming_reaches_the_last_kernel_of_each_part():
    """Its processes fail in silence, and then a first run only takes longer."""
    script = """
from fibseg.pipeline import warming
from fibseg.tracts import profiles
from fibseg.tracts.atlas import consensus
warming.warm_bundles(), warming.warm_tracts(), warming.warm_lesions()
assert profiles._add_up.signatures and consensus._cover.signatures
"""
    subprocess.run([sys.executable, "-c", script], check=True)
