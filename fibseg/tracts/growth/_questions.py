"""The fibers most worth asking about, for one tract.

A question's worth is the number of fibers that its answer is expected to put right. It is found
by trying both answers on a sample of the fibers in and around the tract.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.growth._branches import passing_distances
from fibseg.tracts.growth._distance import distances
from fibseg.tracts.growth._votes import REACH, TRIM_RADIUS, TRIM_SHARE, UNIT_VOTE, Tally, vote
from fibseg.tracts.voxels import cropped

NEAR_LESION = 10.0  # mm; fibers that come this close are asked about first
_FAR_FROM_LESION = 50.0  # mm; farther fibers all count the same
_RIM_SPACING = 4.0  # mm between the points that stand for a lesion's surface
_LEAST_DOUBT = (
    0.1  # not even a lesion makes a fiber urgent whose chance of being misplaced is lower
)
_ODDS_POWER = 0.5  # the odds that a fiber belongs are the ratio of its votes, to this power
NEIGHBOURS = 0.03  # the share of a tract by whose distance a fiber is judged to stray


def questions(
    tally: Tally,
    curves: np.ndarray,
    fibers: np.ndarray,
    inside: np.ndarray,
    weights: np.ndarray,
    to_lesion: np.ndarray,
) -> Iterator[int]:
    """Yield all of ``fibers``, best first. The other arrays have a row for each of them.

    ``inside`` tells which are in the tract, and ``weights`` for how many fibers each stands.
    """
    gaps, (in_favour, against) = distances(curves, curves), tally.sides(fibers)
    chance = _chance(tally, gaps, fibers, inside)
    joins = ~inside & (in_favour + vote(gaps, tally.reach_of(curves)[:, None]) > against)
    leaves = inside & (against + vote(gaps) > in_favour)
    if (given := tally.given[fibers] & inside).any():
        radius = np.quantile(gaps[:, given], TRIM_SHARE, axis=1).clip(max=TRIM_RADIUS)
        leaves[:, given] &= gaps[:, given] <= radius[:, None]
    # An answer tells most of the fibers that are most like the one asked about.
    moved = np.where(inside, (1 - chance)[:, None] * leaves, chance[:, None] * joins)
    moved *= np.exp(-((gaps / REACH) ** 2))
    doubt = np.where(inside, 1 - chance, chance)
    stakes = weights * doubt / (1 + to_lesion.clip(max=_FAR_FROM_LESION) / NEAR_LESION)
    first = (to_lesion < NEAR_LESION) & (doubt > _LEAST_DOUBT)
    waiting = np.ones(len(fibers), bool)
    while waiting.any():
        urgent = waiting & first
        offered = np.flatnonzero(urgent if urgent.any() else waiting)
        best = offered[(moved[offered] * stakes).sum(axis=1).argmax()]
        yield int(fibers[best])
        waiting[best] = False
        stakes = stakes * (1 - np.exp(-((gaps[best] / REACH) ** 2)))  # the next asks something else


def lesion_distances(curves: np.ndarray, lesions: Sequence[Sphere | Volume]) -> np.ndarray:
    """Return how near each curve passes to a lesion, to within a few millimetres."""
    least = np.full(len(curves), np.inf, np.float32)
    for lesion in lesions:
        if isinstance(lesion, Sphere):
            places, radius = np.array([lesion.center]), lesion.radius
        else:
            mask = cropped(lesion)
            rim = np.argwhere(mask.data & ~ndimage.binary_erosion(mask.data))
            places, radius = mask.grid.to_world(rim), 0.0
            places = places[np.unique(places // _RIM_SPACING, axis=0, return_index=True)[1]]
        passing = passing_distances(curves, places.astype(np.float32))
        least = np.minimum(least, passing.min(axis=0, initial=np.inf) - radius)
    return least.clip(min=0)


def _chance(tally: Tally, gaps: np.ndarray, fibers: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the chance that each fiber belongs."""
    in_favour, against = tally.sides(fibers)
    prior = np.full(len(fibers), 0.1 * UNIT_VOTE)
    if (given := tally.given[fibers] & inside).any():
        # A made tract speaks for the fibers that lie where many of its own do.
        typical = np.quantile(gaps[:, given], NEIGHBOURS, axis=1) + 0.5
        prior = UNIT_VOTE * (2 * np.median(typical[given]) / typical) ** 4
        prior = np.where(inside, prior, np.minimum(prior, UNIT_VOTE))
        against = against + UNIT_VOTE * tally.given[fibers]
    odds = ((in_favour + prior) / np.maximum(against, UNIT_VOTE)) ** _ODDS_POWER
    return odds / (1 + odds)
