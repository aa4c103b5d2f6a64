"""The fibers that are drawn: a fair sample, thinned to short straight pieces, and their colours."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibseg.data.fibers import Fibers, offsets_of

MAX_DRAWN = 12_000
CONFIDENCE_COLORS = {0.0: "#ff3b30", 0.5: "#ffd60a", 1.0: "#2f7fe0"}

_PIECE_MM = 3.5
_LEAST_PER_BUNDLE = 40


def fair_sample(labels: np.ndarray, usable: np.ndarray, count: int = MAX_DRAWN) -> np.ndarray:
    """Choose fibers in proportion to the bundles' sizes, yet enough of every small bundle."""
    numbers = np.flatnonzero(usable)
    if len(numbers) <= count:
        return numbers
    numbers = numbers[np.argsort(numbers * np.sqrt(2) % 1)]  # each fiber has its turn for good
    numbers = numbers[np.argsort(labels[numbers], kind="stable")]
    _, starts, sizes = np.unique(labels[numbers], return_index=True, return_counts=True)
    rank = np.arange(len(numbers)) - np.repeat(starts, sizes)
    least = min(_LEAST_PER_BUNDLE, count // (2 * len(sizes)))
    turn = np.where(rank < least, 0, (rank + 0.5) / np.repeat(sizes, sizes))
    return np.sort(numbers[np.argsort(turn, kind="stable")[:count]])


class Strands:
    """Some usable fibers of a tractogram, with only as many points as the eye needs."""

    def __init__(self, fibers: Fibers, numbers: np.ndarray) -> None:
        self.numbers = numbers
        full = fibers.counts[numbers]
        self.counts = np.clip(np.ceil(fibers.lengths[numbers] / _PIECE_MM).astype(int) + 1, 2, full)
        self.offsets = offsets_of(self.counts)
        self.owner = np.repeat(np.arange(len(numbers)), self.counts)  # of each point
        along = np.arange(len(self.owner)) - self.offsets[self.owner]
        rows = np.rint(along * ((full - 1) / (self.counts - 1))[self.owner]).astype(np.int64)
        self.points = fibers.points[fibers.offsets[numbers][self.owner] + rows]

    @cached_property
    def pieces(self) -> np.ndarray:
        """The points at which a straight piece starts; it ends at the next."""
        return np.flatnonzero(self.owner[:-1] == self.owner[1:])

    @cached_property
    def tangents(self) -> np.ndarray:
        steps = np.diff(self.points, axis=0, prepend=self.points[:1], append=self.points[-1:])
        steps[self.offsets[self.offsets < len(steps)]] = 0  # none leads from one strand to the next
        tangents = steps[:-1] + steps[1:]
        tangents[np.einsum("ij,ij->i", tangents, tangents) == 0] = 1
        return tangents / np.sqrt(np.einsum("ij,ij->i", tangents, tangents))[:, None]

    def paint(self, colors: np.ndarray | None, shown: np.ndarray) -> np.ndarray:
        """Return RGBA for each point, from RGB and visibility for each strand.

        Without colours, red is left-right, green is front-back and blue is up-down.
        """
        rgba = np.empty((len(self.numbers), 4), np.uint8)
        rgba[:, 3] = shown * 255
        if colors is not None:
            rgba[:, :3] = colors * self._shades
        rgba = np.repeat(rgba, self.counts, axis=0)
        if colors is None:
            rgba[:, :3] = np.abs(self.tangents) * 255
        return rgba

    @cached_property
    def _shades(self) -> np.ndarray:
        """Fibers of one colour differ a little in brightness, or they would look like a wall."""
        return 1 - 0.3 * (self.numbers[:, None] * 0.6180339887 % 1)


class Drawn(NamedTuple):
    """Strands with RGBA for each point, and the width of their lines in pixels."""

    strands: Strands
    rgba: np.ndarray
    width: float = 1.0
    in_front: bool = False


def rgb(color: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(color[1:7]), np.uint8)


def ramp(values: np.ndarray, colors: Mapping[float, str]) -> np.ndarray:
    """Return RGB for each value, blended from the colours of the rising values given."""
    stops = np.array([rgb(color) for color in colors.values()])
    channels = [np.interp(values, list(colors), stop) for stop in stops.T]
    return np.stack(channels, axis=1).astype(np.uint8)
