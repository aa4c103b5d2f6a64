"""Real fibers for the clustering benchmarks."""

import fibseg
from benchmarks._common import data_folder


def tracked(count: int, seed: int = 0) -> fibseg.Fibers:
    scan = data_folder() / "dwi/philips_32dir/dwi.nii.gz"
    return fibseg.track(scan, fibers=count, seed=seed).fibers
