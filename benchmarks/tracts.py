"""``fibseg tracts`` against MRtrix3's CSD and 100,000 iFOD2 fibers, as whole processes."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks._common import data_folder, print_table
from fibseg._base.threads import core_count

FIBERS = 100_000


def measured(*words: object, folder: Path) -> tuple[float, float, float]:
    """Run a command, and return its seconds, its seconds of CPU and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, words)), cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{words[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9


def main() -> None:
    if not shutil.which("tckgen"):
        sys.exit("this benchmark needs MRtrix3 (Debian's mrtrix3)")
    data = data_folder().resolve()
    dwi, bvec, bval = (data / "dwi/philips_32dir" / f"dwi.{e}" for e in ("nii.gz", "bvec", "bval"))
    common = ["-quiet", "-nthreads", core_count()]
    table = ["-fslgrad", bvec, bval, "-mask", "out/mask.nii.gz"]  # MRtrix3 is given our mask
    seeding = ["-seed_image", "out/mask.nii.gz", "-select", FIBERS]
    commands = {
        "fibseg tracts": [
            *(sys.executable, "-m", "fibseg", "tracts", dwi, "-o", "out"),
            *("--atlas", data / "atlas", "--no-pictures"),
        ],
        "dwi2response": ["dwi2response", "tournier", dwi, "response.txt", *table, *common],
        "dwi2fod": ["dwi2fod", "csd", dwi, "response.txt", "fod.mif", *table, *common],
        "tckgen": ["tckgen", "-algorithm", "iFOD2", *seeding, "fod.mif", "tracks.tck", *common],
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = {name: measured(*words, folder=Path(folder)) for name, words in commands.items()}
    ours, *steps = rows.values()
    seconds, cpu, memory = zip(*steps, strict=True)
    rows["MRtrix3 in all"] = sum(seconds), sum(cpu), max(memory)
    print_table(
        (f"On {core_count()} cores", "Seconds", "Seconds of CPU", "Peak memory, GB"),
        [(name, f"{a:.0f}", f"{b:.0f}", f"{c:.2f}") for name, (a, b, c) in rows.items()],
    )
    print(
        f"Ratio to MRtrix3: {ours[0] / sum(seconds):.2f} in time, {ours[1] / sum(cpu):.2f} in CPU"
    )


if __name__ == "__main__":
    main()
