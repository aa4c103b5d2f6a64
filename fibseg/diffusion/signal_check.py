"""Judging each volume and slice against the others, and the table against the signal.

A volume is blamed only where two witnesses agree: it differs from the others of its b-value, and
a tensor fitted to those others does not explain why.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion._lone_volumes import b0s_with_dark_slices, lone_foreigners
from fibseg.diffusion._sampling import in_box, interpolate, scattered_points, transformed
from fibseg.diffusion.motion import Motion

FOREIGN = "an image of another kind, such as a b0 or an ADC map"
TRACE = "a trace image, which has no direction"
DROPOUT = "slices that lost their signal"

_POINTS = 12_000
_FLOOR = 0.05  # of a group's usual signal; added before logarithms, where noise would rule
_FOREIGN_FACTOR = 3  # times the misfit of a usual volume
_LEAST_MISFIT = 0.25  # as a logarithm
_TRACE_SHARE = 0.45  # of the contrast that the volume's direction should have
_DROPOUT = np.log(0.75)
_FEWEST_IN_SLICE = 40


@dataclass(frozen=True, eq=False)
class SignalVerdict:
    """``faults`` names what is wrong with each bad volume, by its place in the scan.

    ``explained`` is the share of the change with direction that tensors explain beyond chance:
    near 1 under the true table, near 0 under a shuffled one, and None with too few directions.
    ``exchanged`` is a pair of volumes that fit each other's vectors far better than their own.
    """

    faults: dict[int, str]
    explained: float | None
    exchanged: tuple[int, ...] = ()


def check_signal(scan: Scan, brain: Volume, motion: Motion) -> SignalVerdict:
    inner = ndimage.binary_erosion(brain.data, border_value=1)
    if inner.sum() < 200 or min(inner.shape) < 2:
        return SignalVerdict({}, None)
    points = scattered_points(Volume(inner, brain.affine).stored_as_ras(), _POINTS)
    faults: dict[int, str] = {}
    explained = []
    exchanged: tuple[int, ...] = ()
    for members in scan.gradients.like_contrasts:
        if len(members) >= 3:
            group = _Group(scan, members, points, motion)
            faults |= {int(members[place]): fault for place, fault in group.faults().items()}
            if group.can_judge_table:
                explained.append(group.explained())
                exchanged = exchanged or tuple(members[group.exchanged()].tolist())
    faults |= dict.fromkeys(lone_foreigners(scan, points, list(faults)), FOREIGN)
    if scan.gradients.is_b0.sum() < 3:
        faults |= dict.fromkeys(b0s_with_dark_slices(scan, brain, list(faults)), DROPOUT)
    return SignalVerdict(faults, max(explained, default=None), exchanged)


class _Group:
    """Volumes of like contrast, as logarithms at the same points of the head."""

    def __init__(self, scan: Scan, members: np.ndarray, points: np.ndarray, motion: Motion) -> None:
        image, gradients = scan.image, scan.gradients.take(members)
        self._shape = image.grid.shape
        # The slices may lie along any axis, but those across a slab are too narrow to judge.
        lengths = np.ptp(image.affine[:3, :3].T @ points, axis=1) / image.grid.voxel_size
        self._slice_axes = np.flatnonzero(lengths <= 2.5 * lengths.min())
        to_neighbour = 2 * np.eye(3)[:, [lengths.argmax()]]
        off_rim = in_box(image, transformed(np.linalg.inv(image.affine), points), 0.5)

        def sampled(number: int) -> tuple[np.ndarray, ...]:
            voxels = transformed(np.linalg.inv(image.affine) @ motion.matrices[number], points)
            nearest = np.rint(voxels).astype(np.int32).clip(0, np.array(self._shape)[:, None] - 1)
            values = image.data[..., number].astype(np.float32, copy=False)
            # What lay at the box's rim may have moved in from beyond it.
            is_held = in_box(image, voxels, -0.5) & (off_rim | ~motion.moved[number])
            held = np.where(is_held, np.float32(1), np.float32(np.nan))
            # Between the centres of eight voxels the noise is a third as large.
            middles = np.floor(voxels[:, ::3]) + 0.5
            with np.errstate(invalid="ignore"):  # of infinite values
                smooth = held[::3] * interpolate(values, middles)[0]
                beside = held[::3] * interpolate(values, middles + to_neighbour)[0]
            return nearest, held * values[tuple(nearest)], smooth, beside

        samples = thread_map(sampled, members.tolist(), "Checking the volumes")
        self._slices, *values = map(np.array, zip(*samples, strict=True))
        self._sharp, self._smooth, self._beside = map(_logarithms, values)
        self._weighted = bool(gradients.bvals.any())
        self._design = np.ones((len(members), 1))
        if self._weighted:
            self._design = gradients.dyads * (gradients.bvals / gradients.bvals.mean())[:, None]
            if gradients.bvals.max() > 1.1 * gradients.bvals.min():
                self._design = np.c_[self._design, np.ones(len(members))]
        self._sound = np.ones(len(members), bool)

    def faults(self) -> dict[int, str]:
        found: dict[int, str] = {}
        for fault, find in (
            (DROPOUT, self._dropouts),
            (FOREIGN, self._foreign),
            (TRACE, self._traces),
        ):
            places = np.flatnonzero(find() & self._sound)
            found |= dict.fromkeys(places.tolist(), fault)
            self._sound[places] = False
            if self._sound.sum() < 3:
                break
        # An ADC map can have dark slices too, but a dropout makes nothing brighter.
        excess = _misfit((self._smooth - np.median(self._smooth, axis=0)).clip(0))
        is_brighter = excess > max(_FOREIGN_FACTOR * np.median(excess), _LEAST_MISFIT)
        return {place: FOREIGN if is_brighter[place] else fault for place, fault in found.items()}

    @property
    def can_judge_table(self) -> bool:
        spare = self._sound.sum() - self._design.shape[1]
        return bool(self._weighted and spare >= 4 and self._changes(self._smooth).var() > 1e-4)

    def explained(self) -> float:
        here, beside = self._changes(self._smooth), self._changes(self._beside)
        unexplained = self._unexplained()
        chance = unexplained.trace() / (len(here) - 1)
        total, misfit = (here**2).sum(axis=0), (here * (unexplained @ here)).sum(axis=0)
        telling = total >= np.quantile(total, 0.8)  # where the signal changes most with direction
        share = np.median(misfit[telling] / (total[telling] + 1e-12))
        # In a noisy scan, only the change that a neighbouring place shares is no noise.
        if (shared := (here * beside).sum()) > 0:
            share = min(share, (here * (unexplained @ beside)).sum() / shared)
        return float(1 - share / chance)

    def exchanged(self) -> np.ndarray:
        """Return the places of two volumes whose exchange would remove most of the misfit."""
        changes, unexplained = self._changes(self._smooth), self._unexplained()
        products = changes @ changes.T
        misfit = (unexplained * products).sum()

        def misfit_with(first: int, second: int) -> float:
            order = np.arange(len(products))
            order[[first, second]] = second, first
            return float((unexplained * products[np.ix_(order, order)]).sum())

        worst = np.argsort(np.diag(unexplained @ products @ unexplained))[-6:]
        pair = min(
            ((a, b) for a in worst for b in range(len(products))), key=lambda p: misfit_with(*p)
        )
        left, total = misfit_with(*pair), products.trace()
        clear = (
            len(products) >= 12 and left < min(0.5 * misfit, 0.2 * total) and misfit > 0.05 * total
        )
        return np.flatnonzero(self._sound)[sorted(pair) if clear else []]

    def _changes(self, values: np.ndarray) -> np.ndarray:
        """Return how the sound volumes differ from their mean, whatever their brightness."""
        values = values[self._sound] - values[self._sound].mean(axis=0)
        return values - values.mean(axis=1, keepdims=True)

    def _unexplained(self) -> np.ndarray:
        """Return the matrix that takes the sound volumes' values to a tensor's misfit."""
        design = self._design[self._sound]
        return np.eye(len(design)) - design @ np.linalg.pinv(design)

    def _predict(self, values: np.ndarray, place: int, among: np.ndarray) -> np.ndarray | None:
        """Return what the other volumes ``among`` expect of one, if they determine that."""
        others = among & (np.arange(len(among)) != place)
        design = self._design[others]
        if (
            len(design) < design.shape[1]
            or np.linalg.matrix_rank(design, rtol=0.01) < design.shape[1]
        ):
            return None
        return self._design[place] @ np.linalg.pinv(design) @ values[others]

    def _foreign(self) -> np.ndarray:
        """Mark the volumes whose brightness or contrast no direction would give."""
        values = self._smooth
        misfits = _misfit(values - np.median(values[self._sound], axis=0))
        limit = max(_FOREIGN_FACTOR * np.median(misfits[self._sound]), _LEAST_MISFIT)
        suspect = misfits > limit
        among = self._sound & ~suspect
        for place in np.flatnonzero(suspect).tolist():
            if (expected := self._predict(values, place, among)) is not None:
                suspect[place] = _misfit(values[place] - expected) > 0.8 * limit
        return suspect

    def _traces(self) -> np.ndarray:
        """Mark the volumes that are the same in every direction, where the others are not."""
        if not self._weighted:
            return np.zeros_like(self._sound)
        mean = self._smooth[self._sound].mean(axis=0)
        contrasts = (self._smooth - mean).std(axis=1)
        suspect = contrasts < _TRACE_SHARE * np.median(contrasts[self._sound]) - 0.005
        among = self._sound & ~suspect
        for place in np.flatnonzero(suspect).tolist():
            if (expected := self._predict(self._smooth, place, among)) is not None:
                suspect[place] = contrasts[place] < _TRACE_SHARE * (expected - mean).std()
        return suspect

    def _dropouts(self) -> np.ndarray:
        """Mark the volumes with a slice that is darker than the rest of them would have it."""
        values = self._sharp
        usual = np.median(values, axis=0)
        dark = [self._dark_slices(place, row - usual) for place, row in enumerate(values)]
        suspect = np.array([slices.any() for slices in dark])
        among = ~suspect
        for place in np.flatnonzero(suspect).tolist():
            expected = self._predict(values, place, among)
            expected = self._predict(values, place, self._sound) if expected is None else expected
            if expected is not None:
                suspect[place] = (
                    dark[place] & self._dark_slices(place, values[place] - expected)
                ).any()
        return suspect

    def _dark_slices(self, place: int, differences: np.ndarray) -> np.ndarray:
        differences = np.clip(differences - np.median(differences), -1, 1)
        dark = []
        for axis in self._slice_axes:
            numbers, size = self._slices[place, axis], self._shape[axis]
            counts = np.bincount(numbers, minlength=size)
            means = np.bincount(numbers, differences, size) / np.maximum(counts, 1)
            # Fibers of one direction can fill a small slice, and resampling darkens the outermost.
            telling = counts >= max(_FEWEST_IN_SLICE, 0.25 * counts.max())
            telling[[0, -1]] = False
            # A head that slips out of a slab darkens it towards one end, and less deeply.
            known = np.where(counts >= _FEWEST_IN_SLICE / 4, means, -1)
            before, after = np.maximum.accumulate(known), np.maximum.accumulate(known[::-1])[::-1]
            is_dip = means - np.minimum(before, after) < _DROPOUT / 2
            dark.append(telling & (means < np.where(is_dip, _DROPOUT, 2 * _DROPOUT)))
        return np.concatenate(dark)


def _logarithms(values: np.ndarray) -> np.ndarray:
    """A value that is missing takes the usual one at its point, and so raises no suspicion."""
    missing = ~np.isfinite(values)
    values = np.where(missing, 0, values).clip(0)
    usual = values.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
    if (patchy := missing.any(axis=0) & ~missing.all(axis=0)).any():
        usual[patchy] = np.nanmedian(np.where(missing, np.nan, values)[:, patchy], axis=0)
    values = np.where(missing, usual, values)
    return np.log(values / (np.median(values) or 1) + _FLOOR)


def _misfit(differences: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(differences**2, axis=-1))
