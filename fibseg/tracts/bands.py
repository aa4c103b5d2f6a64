"""The band in which controls' profiles lie, and the stretches where a patient's leaves it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

MIN_CONTROLS = 10
MIN_FIBERS = 5  # at a position; the value of fewer is mostly chance
FALSE_ALARMS = 0.05  # the share of healthy tracts that may leave a band anywhere, in any map

_LEAST_SD = 0.005  # of the mean; no scanner repeats itself more closely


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
    patient: Mapping[str, np.ndarray], controls: Mapping[str, np.ndarray]
) -> dict[str, Band]:
    """Compare one tract in each map. ``controls`` has a row a person; NaN is no value.

    The band is Student's prediction interval, with Bonferroni's correction for all positions and
    maps. Profiles are not quite normal, so each control is also left out in turn, and the band is
    widened to the conformal quantile of how far they stray. A map with no values gets none.
    """
    values = np.stack([controls[name] for name in patient], axis=1)  # people, maps, positions
    known = ~np.isnan(values)
    enough = known.sum(axis=0) >= MIN_CONTROLS
    if not enough.any():
        return {}
    values, known = np.where(enough, values, np.nan), known & enough
    counts = np.where(enough, known.sum(axis=0), MIN_CONTROLS)
    mean = np.nansum(values, axis=0) / counts
    errors = np.nan_to_num(values - mean)
    squares, tail = (errors**2).sum(axis=0), FALSE_ALARMS / 2 / enough.sum()

    def half_width(squares: np.ndarray, people: np.ndarray) -> np.ndarray:
        sd = np.maximum(np.sqrt(squares.clip(0) / (people - 1)), _LEAST_SD * np.abs(mean) + 1e-30)
        return stats.t.isf(tail, people - 1) * sd * np.sqrt(1 + 1 / people)

    from_others = errors * counts / (counts - 1)
    excess = np.abs(from_others) / half_width(squares - errors * from_others, counts - 1)
    worst = np.sort(excess.max(axis=(1, 2))[known.any(axis=(1, 2))])
    rank = min(math.ceil((1 - FALSE_ALARMS) * (len(worst) + 1)), len(worst))
    reach = half_width(squares, counts) * max(1, worst[rank - 1])
    mean[~enough] = np.nan
    bands = {}
    for row, (name, own) in enumerate(patient.items()):
        low, high = mean[row] - reach[row], mean[row] + reach[row]
        if (enough[row] & ~np.isnan(own)).any():
            people = int(known[:, row].any(axis=1).sum())
            bands[name] = Band(low, high, mean[row], people, _stretches(own < low, own > high))
    return bands


def _stretches(below: np.ndarray, above: np.ndarray) -> tuple[Stretch, ...]:
    sides, stretches = above.astype(int) - below, []
    for side, group in groupby(range(len(sides)), sides.__getitem__):
        if side and (places := list(group)):
            stretches.append(Stretch(places[0], places[-1], "above" if side > 0 else "below"))
    return tuple(stretches)
