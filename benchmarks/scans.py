"""The corrections of a scan: motion, distortion, and the alignment of anatomy."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks._common import data_folder, print_table
from fibseg import FibsegWarning, Volume, track
from fibseg.diffusion.align import align_rigid
from fibseg.diffusion.distortion import estimate_distortion
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.motion import measure_motion
from fibseg.diffusion.resampling import undo
from fibseg.diffusion.tensors import fit_tensors
from fibseg.io.dicom import open_study
from fibseg.pipeline.tracking import Tracking
from tests.scans import bent, fitted, known_field, mean_shift, moved, other_contrast, real, rigid

MOVES = 4


def timed(work: Callable, *arguments: object) -> tuple:
    """Return the result and the processor's seconds, which other programs do not disturb."""
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def corrected(scan, mask):
    motion = measure_motion(scan, mask).of_the_head()
    scan = undo(scan, mask, motion)
    return scan, brain_mask(scan), motion


def motion(data: Path) -> None:
    still, _, tensors = real(data, "toshiba_ortho_12dir")
    shaken, _ = moved(still, list(range(7, 13)), [0, 0, 3], [3, 0, 0])
    rows = [("toshiba_ortho_12dir", 0, f"{tensors.fa.mean():.3f}", "", "")]
    scans = {"the same, six volumes moved": shaken, "philips_32dir": real(data, "philips_32dir")[0]}
    for name, scan in scans.items():
        mask = brain_mask(scan)
        before, fit = timed(fit_tensors, scan, mask)
        (scan, mask, found), correction = timed(corrected, scan, mask)
        means = (f"{each.fa.mean():.3f}" for each in (before, fit_tensors(scan, mask)))
        rows.append((name, found.moved.sum(), *means, f"{correction / fit:.1f}"))
    print_table(("Scan", "Volumes moved back", "Mean FA", "Corrected", "Time, in fits"), rows)


def distortion(before: list[Tracking], after: list[Tracking]) -> None:
    brain = before[0].maps["mask"].data & before[1].maps["mask"].data
    rows = []
    for name in ("b0", "fa"):
        pairs = [[each.maps[name].data[brain] for each in pair] for pair in (before, after)]
        old, new = (((first - second) ** 2).sum() for first, second in pairs)
        rows.append((name, f"{1 - new / old:.0%}", *(f"{np.corrcoef(p)[0, 1]:.2f}" for p in pairs)))
    print_table(("Map", "Fall of the squared difference", "Correlation", "Corrected"), rows)
    scan, mask, _ = fitted()
    field = known_field(mask.grid)
    found = estimate_distortion(bent(scan.b0, field), bent(scan.b0, -field), mask, None)
    sizes = {"Known shift": field, "Error": found.shift.data - field}
    sizes = {name: np.abs(values[mask.data]) for name, values in sizes.items()}
    rows = [
        (n, *(f"{v:.2f}" for v in (s.mean(), *np.percentile(s, [95, 100]))))
        for n, s in sizes.items()
    ]
    print_table(("Phantom, mm", "Mean", "95th percentile", "Largest"), rows)


def anatomy(t1: Volume, tracking: Tracking) -> None:
    b0, mask = tracking.maps["b0"], tracking.maps["mask"]
    points = mask.grid.to_world(np.argwhere(mask.data))
    first = align_rigid(t1, b0)
    print(f"The T1 comes to lie {mean_shift(first, points):.1f} mm from where its header puts it.")
    brain = Volume(mask.data, np.linalg.inv(first) @ mask.affine).resampled(t1.grid).data > 0.5
    random, rows = np.random.default_rng(0), []
    for form in ("t1", "t2", "flair", "ct"):
        values, returns, times = other_contrast(t1, brain, form), [], []
        for _ in range(MOVES):
            axis, way = Rotation.random(2, rng=random).apply([0, 0, 1])
            move = rigid(15 * axis, 30 * way)
            found, seconds = timed(align_rigid, Volume(values, move @ t1.affine), b0)
            returns.append(found @ move)
            times.append(seconds)
        apart, off = (
            max(mean_shift(np.linalg.inv(place) @ each, points) for each in returns)
            for place in (returns[0], first)
        )
        rows.append((form.upper(), f"{apart:.2f}", f"{off:.2f}", f"{np.median(times):.1f}"))
    print_table(("Form", "Between returns, mm", "From the T1's place, mm", "Seconds"), rows)


def main() -> None:
    warnings.simplefilter("ignore", FibsegWarning)
    data = data_folder()
    motion(data)
    with open_study(data / "dicom" / "siemens_xa30_study.zip") as study:
        t1 = study.volume(study.get("5"))
        files = [study.convert(study.get(key)).image for key in ("10", "17")]
        before = [track(file, fibers=1) for file in files]
        after = [track(a, reverse=b, fibers=1) for a, b in (files, files[::-1])]
    distortion(before, after)
    anatomy(t1, after[0])


if __name__ == "__main__":
    main()
