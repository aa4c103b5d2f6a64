"""Real fibers for the clustering benchmarks."""

import fibseg
from benchmarks._common import data_folder


def tracked(count: int) -> fibseg.Fibers:
    return fibseg.track(data_folder() / "dwi/philips_32dir/dwi.nii.gz", fibers=count).fibers
