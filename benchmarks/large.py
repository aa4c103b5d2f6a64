"""The memory and time of all tracts on scans of the HCP's size, and with a T1 of 0.5 mm."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks._common import data_folder, print_table
from benchmarks._large_scans import HCP_SHAPE, write_fine_study, write_hcp
from benchmarks.tracts import measured
from fibseg.study.running.memory import needed_for

SCANS = {  # the volumes and the type of each polarity's file
    "99 volumes, int16": ([99], np.int16),
    "288 volumes, float32": ([288], np.float32),
    "144 volumes and 144 reversed, int16": ([144, 144], np.int16),
}
DICOM = ("seg", "burned", "tracks", "surface", "report")


def tracts(folder, *arguments):
    atlas = data_folder() / "atlas/ICBM152_adult.tt.gz"
    command = sys.executable, "-m", "fibseg", "tracts", *arguments, "--atlas", atlas
    seconds, _, peak = measured(*command, "--no-pictures", "-o", "out", folder=folder)
    return seconds, peak


def of_scan(folder, volumes, dtype):
    if len(volumes) == 1:
        return tracts(folder, write_hcp(folder / "dwi.nii.gz", *volumes, dtype))
    scan = write_hcp(folder / "ap.nii.gz", volumes[0], dtype, 1)
    return tracts(folder, scan, "--reverse", write_hcp(folder / "pa.nii.gz", volumes[1], dtype, -1))


def in_scratch(work, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return work(Path(folder), *arguments)


def of_fine_study(folder):
    exports = (f"--export=dicom-{kind}" for kind in DICOM)
    result = tracts(folder, write_fine_study(folder / "study"), *exports)
    return *result, (folder / "out/dicom/dicom-seg/segmentation.dcm").stat().st_size


def main():
    scan = data_folder() / "dwi/philips_32dir/dwi.nii.gz"
    in_scratch(tracts, scan)  # fills the cache of compiled code
    usual, _ = in_scratch(tracts, scan)
    rows = []
    for title, (volumes, dtype) in SCANS.items():
        seconds, peak = in_scratch(of_scan, volumes, dtype)
        expected = needed_for((*HCP_SHAPE, sum(volumes)), 20_000, with_tracts=True) / 1e9
        rows.append((title, f"{seconds / usual:.1f}", f"{peak:.1f}", f"{expected:.1f}"))
    seconds, peak, size = in_scratch(of_fine_study)
    rows.append(
        ("A T1 of 0.5 mm, with all DICOM exports", f"{seconds / usual:.1f}", f"{peak:.1f}", "")
    )
    print_table(("Input", "Time", "Peak, GB", "A batch expects, GB"), rows)
    print(f"philips_32dir takes {usual:.0f} s. The Segmentation has {size / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
