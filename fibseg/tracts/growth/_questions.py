"""The fibers most worth asking about, for one tract.

A question's worth is the number of fibers that its answer is expected to put right. It is found
by trying both answers on a sample of the fibers in and around the tract.
"""

from collections.abc import Iterator

import numpy as np

from fibseg.tracts.growth._likeness import distances
from fibseg.tracts.growth._votes import ENOUGH, REACH, TRIMMED, TRIMMED_SHARE, Tally, vote

NEAR_LESION = 10.0  # mm; fibers that come this close are asked about first
_SURE = 0.1  # not even a lesion makes a fiber urgent whose chance of being misplaced is lower
_DOUBT = 0.5  # the odds that a fiber belongs are the ratio of its votes, to this power
NEIGHBOURS = 0.03  # the share of a tract by whose distance a fiber is judged to stray


def questions(
    tally: Tally,
    curves: np.ndarray,
    fibers: np.ndarray,
    inside: np.ndarray,
    weights: np.ndarray,
    lesion_distance: np.ndarray | None,
) -> Iterator[int]:
    """Yield all of ``fibers``, best first. The other arrays have a row for each of them.

    ``inside`` tells which are in the tract, and ``weights`` for how many fibers each stands.
    """
    gaps, (in_favour, against) = distances(curves, curves), tally.sides(fibers)
    chance = _chance(tally, gaps, fibers, inside)
    joins = ~inside & (in_favour + vote(gaps, tally.reach_of(curves)[:, None]) > against)
    leaves = inside & (against + vote(gaps) > in_favour)
    if (given := tally.given[fibers] & inside).any():
        radius = np.quantile(gaps[:, given], TRIMMED_SHARE, axis=1).clip(max=TRIMMED)
        leaves[:, given] &= gaps[:, given] <= radius[:, None]
    # An answer tells most of the fibers that are most like the one asked about.
    moved = np.where(inside, (1 - chance)[:, None] * leaves, chance[:, None] * joins)
    moved *= np.exp(-((gaps / REACH) ** 2))
    stakes, first = weights * np.where(inside, 1 - chance, chance), np.zeros(len(fibers), bool)
    if lesion_distance is not None:
        stakes, first = stakes / (1 + lesion_distance / NEAR_LESION), lesion_distance < NEAR_LESION
    waiting = np.ones(len(fibers), bool)
    while waiting.any():
        urgent = waiting & first & (np.where(inside, 1 - chance, chance) > _SURE)
        offered = np.flatnonzero(urgent if urgent.any() else waiting)
        best = offered[(moved[offered] * stakes).sum(axis=1).argmax()]
        yield int(fibers[best])
        waiting[best] = False
        stakes = stakes * (1 - np.exp(-((gaps[best] / REACH) ** 2)))  # the next asks something else


def _chance(tally: Tally, gaps: np.ndarray, fibers: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the chance that each fiber belongs."""
    in_favour, against = tally.sides(fibers)
    prior = np.full(len(fibers), 0.1 * ENOUGH)
    if (given := tally.given[fibers] & inside).any():
        # A made tract speaks for the fibers that lie where many of its own do.
        typical = np.quantile(gaps[:, given], NEIGHBOURS, axis=1) + 0.5
        prior = ENOUGH * (2 * np.median(typical[given]) / typical) ** 4
        prior = np.where(inside, prior, np.minimum(prior, ENOUGH))
        against = against + ENOUGH * tally.given[fibers]
    odds = ((in_favour + prior) / np.maximum(against, ENOUGH)) ** _DOUBT
    return odds / (1 + odds)
