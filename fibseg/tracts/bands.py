"""The band in which controls' profiles lie, and the stretches where a patient's leaves it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize, stats

MIN_CONTROLS = 10
MIN_FIBERS = 5  # at a position; the value of fewer is mostly chance
FALSE_ALARMS = 0.05  # the share of healthy tracts that may leave a band anywhere, in any map

_LEAST_SD = 0.005  # of the mean; no scanner repeats itself more closely
_LEAST_AGE_SPREAD = 0.01  # in years squared; the controls at a position may all be of one age


class Stretch(NamedTuple):
    """The positions from ``first`` to ``last``, both included."""

    first: int
    last: int
    side: Literal["below", "above"]


@dataclass(frozen=True, eq=False)
class Band:
    """One map along one tract. The values are NaN at positions that too few controls reach."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    controls: int
    stretches: tuple[Stretch, ...]

    @property
    def text(self) -> str:
        """The finding in words."""
        parts = []
        for side in ("below", "above"):
            own = [stretch for stretch in self.stretches if stretch.side == side]
            if places := [f"{a} to {b}" if a < b else f"{a}" for a, b, _ in own]:
                plural = "s" * (own[0].first < own[-1].last)
                parts.append(f"{side} the controls at position{plural} {', '.join(places)}")
        return "; ".join(parts) or "within the controls' band"

    def reversed(self) -> "Band":
        end = len(self.mean) - 1
        stretches = tuple(Stretch(end - b, end - a, side) for a, b, side in self.stretches[::-1])
        return Band(self.low[::-1], self.high[::-1], self.mean[::-1], self.controls, stretches)


def bands_of(
    patient: Mapping[str, np.ndarray],
    controls: Mapping[str, np.ndarray],
    older_by: np.ndarray | None = None,
) -> dict[str, Band]:
    """Compare one tract in each map. ``controls`` has a row a person; NaN is no value.

    The band is Student's prediction interval, corrected for the number of positions and
    maps. Profiles are not quite normal, so each control is also left out in turn, and the band is
    widened to the conformal quantile of how far they stray. A map with no values gets none.

    With ``older_by``, each control's age less the patient's, the interval is that of a straight
    line through the controls' ages at each position, taken at the patient's age.
    """
    values = np.stack([controls[name] for name in patient], axis=1)  # people, maps, positions
    known = ~np.isnan(values)
    enough = known.sum(axis=0) >= MIN_CONTROLS
    if not enough.any():
        return {}
    values, known = np.where(enough, values, np.nan), known & enough
    counts = np.where(enough, known.sum(axis=0), MIN_CONTROLS)
    mean = np.nansum(values, axis=0) / counts
    errors, freedom = np.nan_to_num(values - mean), counts - 1
    # How much a person's own value pulls the fit to it, and the same for the patient's place.
    leverage, patients_leverage = known / counts, 1 / counts
    if older_by is not None:
        mean_age = (known * older_by[:, None, None]).sum(axis=0) / counts
        ages = known * (older_by[:, None, None] - mean_age)
        spread = (ages**2).sum(axis=0) + _LEAST_AGE_SPREAD
        slope = (ages * errors).sum(axis=0) / spread
        mean, errors, freedom = mean - slope * mean_age, errors - slope * ages, freedom - 1
        leverage, patients_leverage = leverage + ages**2 / spread, 1 / counts + mean_age**2 / spread
    squares = (errors**2).sum(axis=0)
    tail = _tail(errors, enough, int(freedom[enough].min()))

    def half_width(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        sd = np.maximum(np.sqrt(squares.clip(0) / freedom), _LEAST_SD * np.abs(mean) + 1e-30)
        return stats.t.isf(tail, freedom) * sd

    from_others = errors / np.sqrt(1 - leverage)
    excess = np.abs(from_others) / half_width(squares - from_others**2, freedom - 1)
    worst = np.sort(excess.max(axis=(1, 2))[known.any(axis=(1, 2))])
    rank = min(math.ceil((1 - FALSE_ALARMS) * (len(worst) + 1)), len(worst))
    reach = half_width(squares, freedom) * np.sqrt(1 + patients_leverage) * max(1, worst[rank - 1])
    mean[~enough] = np.nan
    bands = {}
    for row, (name, own) in enumerate(patient.items()):
        low, high = mean[row] - reach[row], mean[row] + reach[row]
        if (enough[row] & ~np.isnan(own)).any():
            people = int(known[:, row].any(axis=1).sum())
            bands[name] = Band(low, high, mean[row], people, _stretches(own < low, own > high))
    return bands


def _tail(errors: np.ndarray, enough: np.ndarray, freedom: int) -> float:
    """Return the chance on each side of a position that gives the whole tract `FALSE_ALARMS`.

    Neighbouring positions vary together, so Bonferroni's sum counts one excursion many times. This
    counts only where one begins, by the angle between the controls' residuals at two neighbours.
    """
    units = errors / np.maximum(np.linalg.norm(errors, axis=0), 1e-300)
    pairs = enough[:, 1:] & enough[:, :-1]
    angles = np.arccos((units[..., 1:] * units[..., :-1]).sum(axis=0)[pairs].clip(-1, 1))

    def excess(limit: float) -> float:
        beyond = 2 * stats.t.sf(limit, freedom)
        crossings = angles / np.pi * (1 + limit**2 / freedom) ** ((1 - freedom) / 2)
        starts = (enough.sum() - len(angles)) * beyond + np.minimum(crossings, beyond).sum()
        return starts - FALSE_ALARMS

    return float(stats.t.sf(optimize.brentq(excess, 0, 1e9), freedom))


def _stretches(below: np.ndarray, above: np.ndarray) -> tuple[Stretch, ...]:
    sides, stretches = above.astype(int) - below, []
    for side, group in groupby(range(len(sides)), sides.__getitem__):
        if side and (places := list(group)):
            stretches.append(Stretch(places[0], places[-1], "above" if side > 0 else "below"))
    return tuple(stretches)
