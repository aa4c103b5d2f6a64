"""A study of 2 scans against one of 12: time should grow in proportion, and memory not at all.

Then single scans' peak memory, against what a batch expects from their headers.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import nibabel as nib
import numpy as np
import psutil
from scipy import ndimage

from benchmarks._common import data_folder, print_table
from fibseg.study.running.memory import needed_for

SIZES = (2, 12)
FLAGS = ("--fibers", "2000", "--no-pictures")
SCANS = (
    ("toshiba_ortho_12dir", (1, 1, 1), 1, False),
    ("philips_32dir", (1, 1, 1), 1, True),
    ("philips_32dir", (1.2, 1.2, 1.2), 3, False),
)


def make_study(folder, scans):
    source = data_folder().resolve() / "dwi" / "toshiba_ortho_12dir"
    for number in range(scans):
        place = folder / f"sub-{number:02}" / "dwi"
        place.mkdir(parents=True)
        for suffix in (".nii.gz", ".bval", ".bvec"):
            (place / f"sub-{number:02}_dwi{suffix}").symlink_to(source / f"dwi{suffix}")


def measured(study, out, flags=FLAGS):
    """Return a run's seconds, and the peak memory of the command alone and with its workers."""
    command = [sys.executable, "-m", "fibseg", "batch", study, "-o", out, *flags]
    start, own, total = time.perf_counter(), 0, 0
    with psutil.Popen(list(map(os.fspath, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                sizes = [each.memory_info().rss for each in (process, *process.children(True))]
                own, total = max(own, sizes[0]), max(total, sum(sizes))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"fibseg batch ended with status {process.returncode}")
    return time.perf_counter() - start, own, total


def write_scan(study, name, zoom, repeats):
    """Write a real scan with finer voxels and its volumes repeated. Return its shape."""
    source = data_folder() / "dwi" / name
    image = nib.load(source / "dwi.nii.gz")
    data = ndimage.zoom(np.asarray(image.dataobj, np.float32), (*zoom, 1), order=1)
    data = (data * (30_000 / data.max())).astype(np.int16)
    study.mkdir()
    affine = image.affine @ np.diag([*np.divide(1, zoom), 1])
    nib.save(nib.Nifti1Image(np.tile(data, repeats), affine), study / "scan.nii")
    for suffix in (".bval", ".bvec"):
        np.savetxt(
            study / f"scan{suffix}", np.tile(np.loadtxt(source / f"dwi{suffix}", ndmin=2), repeats)
        )
    return (*data.shape[:3], data.shape[3] * repeats)


def estimates():
    rows = []
    for name, zoom, repeats, with_tracts in SCANS:
        with tempfile.TemporaryDirectory() as scratch:
            shape = write_scan(study := Path(scratch, "study"), name, zoom, repeats)
            flags = ["--atlas", data_folder() / "atlas/ICBM152_adult.tt.gz"] * with_tracts
            _, own, total = measured(study, Path(scratch, "out"), flags)
        sizes = needed_for(shape, 20_000, with_tracts), total - own
        rows.append(
            ("×".join(map(str, shape)), 48 * with_tracts, *(f"{s / 1e9:.1f}" for s in sizes))
        )
    print_table(("Scan", "Tracts", "Expected (GB)", "Peak (GB)"), rows)


def growth():
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for scans in (1, *SIZES):  # the first fills the cache of compiled code
            study, out = Path(scratch, f"study{scans}"), Path(scratch, f"out{scans}")
            make_study(study, scans)
            results[f"{scans} scans"] = measured(study, out)
        results[f"{scans} scans, run again"] = measured(study, out)
    del results["1 scans"]
    first = next(iter(results.values()))
    rows = [
        (title, f"{time:.0f}", f"{time / first[0]:.2f}", f"{own / 1e6:.0f}", f"{total / 1e6:.0f}")
        for title, (time, own, total) in results.items()
    ]
    header = ("Study", "Seconds", "Against 2 scans", "The command (MB)", "With its workers (MB)")
    print_table(header, rows)


@click.command()
@click.option("--part", type=click.Choice(["growth", "estimates"]), help="Measure only this.")
def main(part):
    if part != "estimates":
        growth()
    if part != "growth":
        estimates()


if __name__ == "__main__":
    main()
