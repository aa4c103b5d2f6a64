"""A study of 2 scans against one of 12: time should grow in proportion, and memory not at all."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks._common import data_folder, print_table

SIZES = (2, 12)
FLAGS = ("--fibers", "2000", "--no-pictures")


def make_study(folder, scans):
    source = data_folder().resolve() / "dwi" / "toshiba_ortho_12dir"
    for number in range(scans):
        place = folder / f"sub-{number:02}" / "dwi"
        place.mkdir(parents=True)
        for suffix in (".nii.gz", ".bval", ".bvec"):
            (place / f"sub-{number:02}_dwi{suffix}").symlink_to(source / f"dwi{suffix}")


def measured(study, out):
    """Return a run's seconds, and the peak memory of the command alone and with its workers."""
    command = [sys.executable, "-m", "fibseg", "batch", study, "-o", out, *FLAGS]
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


def main():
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


if __name__ == "__main__":
    main()
