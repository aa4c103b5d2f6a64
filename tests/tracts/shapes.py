"""Fibers whose bundles are known."""

import numpy as np

from fibseg import Fibers


def arc(rng, centre, spread=1.0, points=12):
    """A bent fiber along y near ``centre``, starting from either end."""
    y = np.linspace(-30, 30, points)
    line = np.c_[np.zeros(points), y, y**2 / 90] + centre + rng.normal(0, spread, 3)
    return line[:: rng.choice([1, -1])]


def bundles_at(places, sizes, spread=1.0, seed=0):
    """Return one bundle at each x of ``places``, and each fiber's bundle."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(places)), sizes)
    return Fibers(arc(rng, (places[bundle], 0, 0), spread) for bundle in truth), truth


def tangle(count, seed=0, box=25):
    """Random walks of uneven lengths, with no clear bundles and no tied distances."""
    rng = np.random.default_rng(seed)
    steps = (rng.normal(0, 2, (rng.integers(3, 15), 3)) for _ in range(count))
    return Fibers(rng.uniform(0, box, 3) + walk.cumsum(axis=0) for walk in steps)


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
