"""The corrections of a scan: motion, eddy currents, distortion, and the alignment of anatomy."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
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
from tests.scans import (
    bent,
    fitted,
    known_field,
    mean_shift,
    moved,
    other_contrast,
    real,
    rigid,
    with_eddy_currents,
    with_noise,
    with_values,
    write_scan,
)

MOVES = 4


def timed(work: Callable, *arguments: object) -> tuple:
    """Return the result and the processor's seconds, which other programs do not disturb."""
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def corrected(scan, mask):
    motion = measure_motion(scan, mask).worth_undoing()
    if not motion.displaced.any():
        return scan, mask, motion
    scan = undo(with_values(scan, scan.image.data.copy("F")), mask, motion)
    return scan, brain_mask(scan), motion


def motion(data: Path) -> None:
    rows = []
    for folder in sorted((data / "dwi").iterdir()):
        scan, mask, _ = real(data, folder.name)
        before, fit = timed(fit_tensors, scan, mask)
        (after, mask, found), seconds = timed(corrected, scan, mask)
        moves = (f"{each.max():.1f}" for each in (found.distances, found.eddy_shifts))
        fa = f"{fit_tensors(after, mask).fa.mean():.3f}" if found.displaced.any() else ""
        rows.append((folder.name, *moves, f"{before.fa.mean():.3f}", fa, f"{seconds / fit:.1f}"))
    print_table(("Scan", "Motion, mm", "Eddy, mm", "Mean FA", "Corrected", "Time, in fits"), rows)


def planted(data: Path) -> None:
    """White-matter FA over that of the sound scan. Noise is added last, as in a scanner."""
    faults: dict[str, Callable] = {
        "Moved by 3° and 5 mm": lambda scan: moved(
            scan, list(range(2, len(scan.gradients))), [3, 0, 0], [1.5, 4.5, 1.5], exactly=True
        )[0],
        "Eddy currents": lambda scan: with_eddy_currents(scan, 1, 1),
    }
    ratios = {name: [] for name in faults}
    for name in ("philips_15dir", "toshiba_oblique_12dir", "toshiba_ortho_12dir"):
        sound, mask, tensors = real(data, name)
        white = ndimage.gaussian_filter(tensors.image(tensors.fa).data, 0.7) > 0.25
        white = mask.grid.filled(white & ndimage.binary_erosion(mask.data, iterations=2))
        for fault, plant in faults.items():
            spoilt = plant(sound)
            for snr in (np.inf, 20):
                scan = with_noise(spoilt, snr, seed=1)
                scans = with_noise(sound, snr), scan, corrected(scan, mask)[0]
                still, *others = (fit_tensors(each, white).fa.mean() for each in scans)
                ratios[fault].append(np.divide(others, still) - 1)
    rows = [
        (fault, *(f"{each.min():+.1%} to {each.max():+.1%}" for each in np.transpose(found)))
        for fault, found in ratios.items()
    ]
    print_table(("White-matter FA", "Uncorrected", "Corrected"), rows)


def polarities(files: list[Path], pair: list[Tracking], folder: Path) -> None:
    """Compare with the FA of one whole series that of half its directions in each polarity."""
    halves = []
    for start, file in enumerate(files, 1):
        image, chosen = nib.load(file), [0, *range(start, 21, 2)]
        bvals, bvecs = (np.loadtxt(file.with_suffix(end)).T[chosen] for end in (".bval", ".bvec"))
        values = image.get_fdata()[..., chosen]
        halves.append(
            write_scan(
                folder / file.stem, data=values, bvals=bvals, bvecs=bvecs, affine=image.affine
            )
        )
    joined = track(halves[0], reverse=halves[1], fibers=1).maps["fa"].data
    brain = pair[0].maps["mask"].data & pair[1].maps["mask"].data
    means = (f"{each[brain].mean():.3f}" for each in (joined, *(t.maps["fa"].data for t in pair)))
    print(
        "Mean FA with half the directions in each polarity: {}; of each series: {}, {}.".format(
            *means
        )
    )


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
    planted(data)
    with open_study(data / "dicom" / "siemens_xa30_study.zip") as study:
        t1 = study.volume(study.get("5"))
        files = [study.convert(study.get(key)).image for key in ("10", "17")]
        before = [track(file, fibers=1) for file in files]
        for file in files:  # the b0 alone, or both would be made of the same volumes
            nib.save(nib.load(file).slicer[..., 0], file.with_name("b0.nii"))
        after = [track(a, reverse=b.with_name("b0.nii"), fibers=1) for a, b in (files, files[::-1])]
        polarities(files, after, files[0].parent)
    distortion(before, after)
    anatomy(t1, after[0])


if __name__ == "__main__":
    main()
