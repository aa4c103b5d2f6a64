"""A simulated user segments a glioma, and lesions that are painted into a healthy head."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import measure, segmentation

from benchmarks._common import data_folder, print_table
from fibseg import Volume
from fibseg.data.strokes import Stroke
from fibseg.data.volume import Grid
from fibseg.io.dicom import open_study
from fibseg.io.images import load_volume
from fibseg.tracts.lesion import mask_on
from fibseg.tracts.segmenting import segmented
from fibseg.tracts.voxels import cropped
from tests.scans import other_contrast, real

ACTIONS = 10
USERS = 3
TREMOR_MM = 1.0
WITHIN_MM, BEYOND_MM = 3.0, 6.0  # how far from the edge the strokes are aimed
# The image; the rim's and the core's brightness over white matter's; the radius and the slices in
# mm; and how mottled the lesion is.
PAINTED = (
    ("flair", 1.7, 1.4, 22, 5, 0.08),
    ("flair", 1.35, 1.35, 16, 1, 0.08),
    ("t1", 1.6, 0.45, 18, 1, 0.08),
    ("t1", 0.6, 0.5, 25, 4, 0.08),
    ("t2", 1.9, 2.6, 32, 5, 0.08),
    ("t1", 1.4, 1.4, 7, 3, 0.08),
    ("t1", 1.5, 1.1, 13, 2, 0.25),
    ("flair", 1.3, 1.0, 17, 1, 0.2),
)


class Answer(NamedTuple):
    dice: float
    seconds: float
    strokes: list[Stroke]


def main() -> None:
    segmented(
        Volume(np.ones((30, 30, 30)), np.eye(4)), [Stroke(np.full((1, 3), 9), True)]
    )  # compiles
    rows = []
    for title, image, truth in (*glioma(), *painted()):
        by_loops, by_lines = (
            [list(session(image, truth, seed, loops)) for seed in range(USERS)]
            for loops in (True, False)
        )
        first, answers = by_loops[0][-1], [a for run in (*by_loops, *by_lines) for a in run]
        start = time.process_time()
        peer = dice_of(scikit_image(image, first.strokes), truth)
        rows.append(
            (
                title,
                _spread([run[-1].dice for run in by_loops]),
                _spread([run[-1].dice for run in by_lines]),
                _spread([run[0].dice for run in by_lines]),
                f"{max(answer.seconds for answer in answers):.1f}",
                f"{peer:.2f} in {time.process_time() - start:.1f} s",
            )
        )
    dice = ["Dice by loops", "By lines", "By one line and loop"]
    print_table(["Lesion", *dice, "Slowest answer, CPU s", "scikit-image, by loops"], rows)


def _spread(values: list[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}"


def glioma() -> Iterator[tuple[str, Volume, np.ndarray]]:
    flair, t1, labels = (
        load_volume(data_folder() / f"glioma/{name}.nii.gz")
        for name in ("flair", "t1_contrast", "labels")
    )
    yield "Glioma, FLAIR", flair, labels.data > 0
    yield "Glioma, enhancing with core", t1, np.isin(labels.data, (1, 4))


def painted() -> Iterator[tuple[str, Volume, np.ndarray]]:
    """Yield lobed, mottled lesions with a soft edge, in a real T1 and contrasts made from it."""
    with open_study(data_folder() / "dicom/siemens_xa30_study.zip") as study:
        t1 = study.volume(study.get("5")).stored_as_ras()
    brain = real(data_folder(), "siemens_xa30_20dir")[1].resampled(t1.grid).data > 0.5
    forms = {"t1": t1.data} | {form: other_contrast(t1, brain, form) for form in ("t2", "flair")}
    box = cropped(t1.grid.filled(ndimage.binary_dilation(brain, iterations=6))).grid
    grid = Grid(tuple(2 * side for side in box.shape), box.affine @ np.diag([0.5, 0.5, 0.5, 1]))
    forms = {form: t1.grid.filled(values).resampled(grid).data for form, values in forms.items()}
    t1, brain = grid.filled(forms["t1"]), t1.grid.filled(brain).resampled(grid).data > 0.5
    places = t1.grid.to_world(np.moveaxis(np.indices(t1.grid.shape), 0, -1)).astype(np.float32)
    white = brain & (t1.data > np.percentile(t1.data[brain], 70))
    for seed, (form, rim, core, radius, thickness, mottling) in enumerate(PAINTED):
        random, size = np.random.default_rng(seed), t1.grid.voxel_size
        values = forms[form]
        lobes, mottle = (_smooth_noise(random, brain.shape, mm / size) for mm in (radius / 3, 2.5))
        centre = places[brain].mean(axis=0) + np.array([28 * (-1) ** seed, 9 * seed - 32, 18])
        depth = radius * (1 + 0.22 * lobes) - np.linalg.norm(places - centre, axis=-1)
        depth[~brain] = -10
        pieces = ndimage.label(depth > 0)[0]
        main_piece = pieces == np.bincount(pieces[pieces > 0]).argmax()
        share = ndimage.gaussian_filter(main_piece.astype(np.float32), 1.3 / size)
        level = np.median(values[white])
        lesion = level * np.where(depth > 4 + 2 * mottle, core, rim) * (1 + mottling * mottle)
        values = share * ndimage.gaussian_filter(lesion, 0.7) + (1 - share) * values
        layers = max(round(thickness / size[2]), 1)
        values, share = (
            ndimage.uniform_filter1d(each.astype(np.float32), layers, axis=2)[:, :, ::layers]
            for each in (values, share)
        )
        values = values + random.normal(0, 0.05 * level, values.shape)
        title = f"Painted, {form.upper()}, {2 * radius} mm, slices of {layers * size[2]:.0f} mm"
        yield title, Volume(values, t1.affine @ np.diag([1, 1, layers, 1])), share > 0.5


def _smooth_noise(random: np.random.Generator, shape, sigma) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), sigma)
    return noise / noise.std()


def session(image: Volume, truth: np.ndarray, seed: int, loops: bool) -> Iterator[Answer]:
    """Yield the answer to the first strokes, and to each that mends it.

    The user knows the truth, and the hand trembles. Clicking the lesion and the button are two
    actions. The first strokes are a loop within it and one around it on each of the three slices,
    or else a line through it and a loop around it on one. Each further stroke is a line through
    the deepest fault on those slices, or, after one more action, through a deeper one elsewhere.
    """
    random, size = np.random.default_rng(seed), image.grid.voxel_size
    box = tuple(
        slice(max(along.start - rim, 0), along.stop + rim)
        for along, rim in zip(
            ndimage.find_objects(truth.astype(np.uint8))[0], (40 / size).astype(int), strict=True
        )
    )
    corner, truth_here = np.array([along.start for along in box]), truth[box]

    def drawn(places: np.ndarray, axis: int, level: int, inside: bool) -> Stroke:
        places = places + random.normal(0, TREMOR_MM, places.shape) / np.delete(size, axis)
        return Stroke(image.grid.to_world(np.insert(places, axis, level, axis=1) + corner), inside)

    depth = _depth(truth_here, size)
    cursor = random.choice(np.argwhere(depth > 0.7 * depth.max()))
    strokes = []
    for axis in (2, 1, 0) if loops else (2,):
        section, pixel = truth_here.take(cursor[axis], axis), np.delete(size, axis)
        within = _loop(section, pixel, -WITHIN_MM) if loops else _chord(section, pixel)
        strokes.append(drawn(within, axis, cursor[axis], True))
        strokes.append(drawn(_loop(section, pixel, BEYOND_MM), axis, cursor[axis], False))
    actions = 2 + len(strokes)
    while actions <= ACTIONS:
        start = time.process_time()
        mask = segmented(image, strokes)
        seconds = time.process_time() - start
        found = mask_on(mask, image.grid).data
        yield Answer(dice_of(found, truth), seconds, list(strokes))
        faults = {True: truth_here & ~found[box], False: found[box] & ~truth_here}
        best = _deepest(faults, cursor, size)
        depth = np.maximum(*(_depth(fault, size) for fault in faults.values()))
        if depth.max() > max(best[0], 2.5) and actions < ACTIONS - 1:
            cursor, actions = np.array(np.unravel_index(depth.argmax(), depth.shape)), actions + 1
            best = _deepest(faults, cursor, size)
        deepest, inside, axis = best
        if deepest < 2:  # nothing is left that a hand could mend
            return
        chord = _chord(faults[inside].take(cursor[axis], axis), np.delete(size, axis))
        strokes.append(drawn(chord, axis, cursor[axis], inside))
        actions += 1


def _depth(mask: np.ndarray, size: np.ndarray) -> np.ndarray:
    depth = np.zeros(mask.shape, np.float32)
    for box in ndimage.find_objects(mask.astype(np.uint8)):
        depth[box] = ndimage.distance_transform_edt(np.pad(mask[box], 1), size)[1:-1, 1:-1, 1:-1]
    return depth


def _deepest(faults: dict, cursor: np.ndarray, size: np.ndarray) -> tuple[float, bool, int]:
    def depth(fault: np.ndarray, axis: int) -> float:
        section, pixel = fault.take(cursor[axis], axis), np.delete(size, axis)
        return ndimage.distance_transform_edt(section, pixel.clip(max=2 * size.min())).max()

    return max((depth(f, axis), inside, axis) for inside, f in faults.items() for axis in range(3))


def _loop(section: np.ndarray, pixel: np.ndarray, away: float) -> np.ndarray:
    """Return a loop so far from an area's edge, with a point every few millimetres."""
    edt, section = ndimage.distance_transform_edt, np.pad(section, 10)
    gaps = edt(~section, pixel) - edt(section, pixel)
    loop = max(measure.find_contours(gaps, max(away, gaps.min() / 2)), key=len) - 10
    return np.vstack([loop[:: min(6, len(loop) // 4)], loop[:1]])


def _chord(section: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Return the longest line through an area's deepest point that keeps clear of its edge."""
    depth = ndimage.distance_transform_edt(section, pixel)
    middle = np.array(np.unravel_index(depth.argmax(), depth.shape))
    clear, reach, chords = min(WITHIN_MM, 0.7 * depth.max()), np.arange(0, 150, 0.5)[:, None], []
    for angle in np.linspace(0, np.pi, 24, endpoint=False):
        rays = [middle + s * reach * (np.cos(angle), np.sin(angle)) / pixel for s in (1, -1)]
        within = [ndimage.map_coordinates(depth, ray.T, order=1) >= clear for ray in rays]
        chords.append([ray[ok.argmin() - 1] for ray, ok in zip(rays, within, strict=True)])
    return np.array(max(chords, key=lambda ends: np.linalg.norm((ends[0] - ends[1]) * pixel)))


def scikit_image(image: Volume, strokes: list[Stroke]) -> np.ndarray:
    """Give scikit-image's walker the same strokes, in a box around them whose faces are outside."""
    seeds = np.zeros(image.grid.shape, int)
    for stroke in strokes:
        line = np.linspace(stroke.points[:-1], stroke.points[1:], 200).reshape(-1, 3)
        line = line[image.grid.contains(line)]
        seeds[tuple(np.rint(image.grid.to_voxels(line)).astype(int).T)] = 1 + stroke.inside
    inside, size = np.argwhere(seeds == 2), image.grid.voxel_size
    rim = (25 / size).astype(int)
    box = tuple(map(slice, (inside.min(axis=0) - rim).clip(0), inside.max(axis=0) + rim))
    seeds[box][~ndimage.binary_erosion(np.ones(seeds[box].shape))] = 1
    found = np.zeros(seeds.shape, bool)
    found[box] = (
        segmentation.random_walker(image.data[box], seeds[box], spacing=size, prob_tol=1) == 2
    )
    return found


def dice_of(a: np.ndarray, b: np.ndarray) -> float:
    return 2 * (a & b).sum() / (a.sum() + b.sum())


if __name__ == "__main__":
    main()
