"""``fibseg track`` against MRtrix3, as whole processes, and their tensors against each other."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fibseg
from benchmarks._common import data_folder, print_table, seconds
from fibseg._base.threads import core_count
from fibseg.io.images import load_volume
from fibseg.tracts.mcpd import distance_matrix, resample

FIBERS = 100_000
REPEATS = 3


def mrtrix(scan: Path, command: str, *arguments: object) -> None:
    table = [] if command == "tensor2metric" else ["-fslgrad", scan / "dwi.bvec", scan / "dwi.bval"]
    words = [command, "-quiet", "-force", "-nthreads", core_count(), *table, *arguments]
    subprocess.run(list(map(str, words)), check=True)


def mrtrix_tensors(scan: Path, out: Path) -> None:
    mrtrix(scan, "dwi2mask", scan / "dwi.nii.gz", out / "mask.nii")
    mrtrix(scan, "dwi2tensor", "-mask", out / "mask.nii", scan / "dwi.nii.gz", out / "tensor.nii")


def mrtrix_fibers(scan: Path, out: Path, count: int) -> None:
    options = f"-algorithm Tensor_Det -step 1 -cutoff 0.2 -minlength 20 -select {count}".split()
    files = ["-seed_image", out / "mask.nii", scan / "dwi.nii.gz", out / "tracks.tck"]
    mrtrix(scan, "tckgen", *options, *files)


def mrtrix_track(scan: Path, out: Path) -> None:
    mrtrix_tensors(scan, out)
    mrtrix_fibers(scan, out, FIBERS)


def fibseg_track(scan: Path, out: Path) -> None:
    words = [sys.executable, "-m", "fibseg", "track", scan / "dwi.nii.gz", "-o", out / "fibseg"]
    subprocess.run(
        [*map(str, words), "--fibers", str(FIBERS), "--no-correct-motion"],
        check=True,
        capture_output=True,
    )


def agreement(scan: Path, maps: dict[str, fibseg.Volume], out: Path) -> tuple[float, float]:
    """Return the median difference of FA, and the share of main directions within 5°.

    Both are over the voxels where MRtrix3's FA is 0.4 to 0.9; one outside our mask is a miss.
    """
    mrtrix_tensors(scan, out)
    outputs = ["-fa", out / "fa.nii", "-vector", out / "v1.nii", "-modulate", "none"]
    mrtrix(scan, "tensor2metric", out / "tensor.nii", *outputs)
    grid = maps["fa"].grid
    fa, v1 = (load_volume(out / f"{n}.nii").resampled(grid, order=0).data for n in ("fa", "v1"))
    white = (fa >= 0.4) & (fa <= 0.9)
    cosines = np.abs((v1 * maps["v1"].data)[white].sum(axis=1))
    difference = np.median(np.abs(fa - maps["fa"].data)[white])
    return float(difference), float(np.mean(cosines > np.cos(np.radians(5))))


def fiber_distance(scan: Path, fibers: fibseg.Fibers, out: Path) -> float:
    """Return the median MCPD from a fiber to the nearest of 10,000 that MRtrix3 tracks.

    Call `agreement` first, for the mask.
    """
    mrtrix_fibers(scan, out, 10_000)
    theirs = fibseg.load_fibers(out / "tracks.tck")
    return float(np.median(distance_matrix(resample(fibers, 30), resample(theirs, 30)).min(axis=1)))


def main() -> None:
    if not shutil.which("tckgen"):
        sys.exit("this benchmark needs MRtrix3 (Debian's mrtrix3)")
    scans = data_folder() / "dwi"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        rows = []
        for scan in sorted(scans.iterdir()):
            tracking = fibseg.track(scan / "dwi.nii.gz", fibers=500, correct_motion=False)
            difference, share = agreement(scan, tracking.maps, out)
            distance = fiber_distance(scan, tracking.fibers, out)
            rows.append((scan.name, f"{difference:.4f}", f"{share:.1%}", f"{distance:.1f}"))
        print_table(("Scan", "Difference of FA", "Within 5°", "Nearest fiber, mm"), rows)
        runs = [partial(run, scans / "philips_32dir", out) for run in (fibseg_track, mrtrix_track)]
        times = [[seconds(run) for run in runs] for _ in range(REPEATS)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print_table(
        (f"{FIBERS:,} fibers on {core_count()} cores", "Seconds", "Ratio to MRtrix3"),
        [
            ("fibseg track", f"{ours:.1f}", f"{ours / theirs:.2f}"),
            ("MRtrix3", f"{theirs:.1f}", "1"),
        ],
    )


if __name__ == "__main__":
    main()
