"""The surgical tracts among MRtrix3's iFOD2 fibers, beside those that fibseg finds in the scan.

A folder given as the argument keeps MRtrix3's tractograms for the next run.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import fibseg
from benchmarks._common import data_folder, print_table
from fibseg.io.images import save_volume
from fibseg.tracts.atlas import Atlas, name_tracts
from fibseg.tracts.mcpd import resample

SCANS = ("philips_32dir", "siemens_sagittal_20dir")  # constants were chosen on the first alone
SURGICAL = [f"{t}_{side}" for t in ("CST", "AF", "IFOF", "ILF", "UF", "OR", "FAT") for side in "LR"]
ATLAS = data_folder() / "atlas" / "ICBM152_adult.tt.gz"
CUT_MM = 18


def mrtrix_fibers(scan, mask, folder):
    """Return 100,000 iFOD2 fibers. With one thread and a seed, they are always the same."""
    if not (folder / "tracks.tck").exists():
        folder.mkdir(parents=True, exist_ok=True)
        save_volume(mask, folder / "mask.nii.gz")
        table = ["-fslgrad", *(scan.with_name(f"dwi.{end}") for end in ("bvec", "bval"))]
        for words in (
            ["dwi2response", "tournier", scan, "response.txt", *table, "-mask", "mask.nii.gz"],
            ["dwi2fod", "csd", scan, "response.txt", "fod.mif", *table, "-mask", "mask.nii.gz"],
            ["tckgen", "-seed_image", "mask.nii.gz", "-select", "100000", "fod.mif", "tracks.tck"],
        ):
            command = [*words, "-quiet", "-force", "-nthreads", "0"]
            environment = os.environ | {"MRTRIX_RNG_SEED": "1"}
            subprocess.run(command, cwd=folder, env=environment, check=True)
    return fibseg.load_fibers(folder / "tracks.tck")


def voxels(fibers, grid):
    points = resample(fibers, 150).reshape(-1, 3)
    return set(map(tuple, np.rint(grid.to_voxels(points[grid.contains(points)])).astype(int)))


def named(fibers, atlas):
    return {found.code: found for found in name_tracts(fibers, atlas, only=SURGICAL).findings}


def cut(fibers, centre):
    """Return the fibers as if each had stopped at a ball, from either side."""
    pieces = []
    for line in fibers:
        inside = np.flatnonzero(np.linalg.norm(line - centre, axis=1) < CUT_MM)
        pieces += [line[: inside[0]], line[inside[-1] + 1 :]] if len(inside) else [line]
    return fibseg.Fibers(piece for piece in pieces if len(piece) > 1)


def compare(name, atlas, cache):
    scan = (data_folder() / "dwi" / name / "dwi.nii.gz").resolve()
    with tempfile.TemporaryDirectory() as out:
        case = fibseg.run(scan, out, tracts=True, atlas=ATLAS, only=SURGICAL, pictures=False)
        mask, own = case.image("mask"), {tract.code: tract.fibers for tract in case.tracts}
    fibers = mrtrix_fibers(scan, mask, cache / name)
    findings, scores = named(fibers, atlas), []
    for code, finding in findings.items():
        ours = voxels(case.fibers.take(own[code]), mask.grid)
        theirs = voxels(fibers.take(finding.members), mask.grid) if finding.count else set()
        scores.append(2 * len(ours & theirs) / max(len(ours) + len(theirs), 1))
    statuses = [finding.status for finding in findings.values()]
    after_cut = [
        named(cut(fibers, findings[code].course[50]), atlas)[code].status
        for code in ("CST_L", "AF_L", "OR_R")
    ]
    whole = statuses.count("found") + statuses.count("doubtful")
    return name, whole, statuses.count("found"), f"{np.mean(scores):.2f}", ", ".join(after_cut)


def main():
    warnings.simplefilter("ignore")
    atlas = Atlas.load(ATLAS)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(sys.argv[1] if sys.argv[1:] else scratch)
        rows = [compare(name, atlas, cache) for name in SCANS]
    print_table(("Scan", "Named, of 14", "`found`", "Dice", "CST_L, AF_L, OR_R when cut"), rows)
    stroke = named(fibseg.load_fibers(data_folder() / "formats/stroke.trk.gz"), atlas)
    rows = [(code, finding.status, finding.count) for code, finding in stroke.items()]
    print_table(("stroke.trk.gz", "Status", "Fibers"), rows)


if __name__ == "__main__":
    main()
