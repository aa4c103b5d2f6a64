"""Every wait for tracts, as whole processes, against MRtrix3's CSD and 100,000 iFOD2 fibers."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks._common import data_folder, measured, print_table
from fibseg._base.threads import core_count

FIBERS = 100_000
SCAN, CASE = "philips_32dir", "out/case.fibseg"

# As the app opens a scan, up to the moment at which it can show the first tract.
_TO_THE_FIRST_TRACT = """
import os, sys, warnings
warnings.simplefilter("ignore")
from fibseg.pipeline.opening import open_scan
from fibseg.pipeline.recipe import Recipe
open_scan(sys.argv[1], Recipe(tracts=True, atlas=sys.argv[2]), on_found=lambda _: os._exit(0))
"""


def of_fibseg(dwi: Path, atlas: Path, folder: Path) -> dict[str, tuple[float, float, float]]:
    fibseg, plain = (sys.executable, "-m", "fibseg"), "--no-pictures"
    tracts = (*fibseg, "tracts", dwi, "--atlas", atlas, plain)
    one = (*tracts, "--only", "CST_L", "-o")
    # An installed package has its bytecode. The atlas is installed here, not for the user.
    cache = (
        "env",
        "-u",
        "PYTHONDONTWRITEBYTECODE",
        f"XDG_DATA_HOME={folder}",
        f"NUMBA_CACHE_DIR={folder / 'compiled'}",
    )
    commands = {
        "One tract, with nothing compiled": [f"NUMBA_CACHE_DIR={folder / 'empty'}", *one, "cold"],
        "`fibseg atlas --install`": [*fibseg, "atlas", "--install", atlas],
        "One tract, first run after that": [*one, "first"],
        "One tract": [*one, "one"],
        "The first of all tracts": [sys.executable, "-c", _TO_THE_FIRST_TRACT, dwi, atlas],
        "All tracts": [*tracts, "-o", "out"],
        "Their tables and report again": [*fibseg, "segment", CASE, plain, "-o", "again"],
    }
    return {name: measured(*cache, *words, folder=folder) for name, words in commands.items()}


def of_mrtrix(dwi: Path, folder: Path) -> dict[str, tuple[float, float, float]]:
    common = ["-quiet", "-nthreads", core_count()]
    bvec, bval = (dwi.with_name(f"dwi.{ending}") for ending in ("bvec", "bval"))
    table = ["-fslgrad", bvec, bval, "-mask", "out/mask.nii.gz"]  # MRtrix3 is given our mask
    seeding = ["-seed_image", "out/mask.nii.gz", "-select", FIBERS]
    commands = {
        "dwi2response": ["dwi2response", "tournier", dwi, "response.txt", *table, *common],
        "dwi2fod": ["dwi2fod", "csd", dwi, "response.txt", "fod.mif", *table, *common],
        "tckgen": ["tckgen", "-algorithm", "iFOD2", *seeding, "fod.mif", "tracks.tck", *common],
    }
    return {name: measured(*words, folder=folder) for name, words in commands.items()}


def main() -> None:
    if not shutil.which("tckgen"):
        sys.exit("this benchmark needs MRtrix3 (Debian's mrtrix3)")
    data = data_folder().resolve()
    dwi = data / "dwi" / SCAN / "dwi.nii.gz"
    with tempfile.TemporaryDirectory() as name:
        rows = of_fibseg(dwi, data / "atlas", folder := Path(name))
        megabytes = (folder / CASE).stat().st_size / 1e6
        seconds, cpu, memory = zip(*of_mrtrix(dwi, folder).values(), strict=True)
    rows["MRtrix3"] = sum(seconds), sum(cpu), max(memory)
    print_table(
        (
            f"On {core_count()} cores",
            "Seconds",
            "Of MRtrix3's",
            "Seconds of CPU",
            "Peak memory, GB",
        ),
        [
            (name, f"{a:.1f}", f"{a / sum(seconds):.3f}", f"{b:.0f}", f"{c:.2f}")
            for name, (a, b, c) in rows.items()
        ],
    )
    print(f"The case file of all tracts takes {megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
