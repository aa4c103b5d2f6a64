"""Undo and redo. Each step keeps how the clusters changed, so going back never clusters again."""

import zlib
from dataclasses import dataclass

import numpy as np

from fibseg.case._state import Decisions, State


@dataclass(frozen=True, eq=False)
class Step:
    description: str
    decisions: Decisions
    change: bytes  # the clusters before, XOR those after: zlib of little-endian int32


@dataclass(frozen=True, eq=False)
class History:
    """``steps[position]`` led to ``state``. The first step is the start, and has no change."""

    steps: tuple[Step, ...]
    position: int
    state: State

    @classmethod
    def starting(cls, state: State) -> "History":
        return cls((Step("Start", state.decisions, b""),), 0, state)

    @property
    def last_changed_regions(self) -> bool:
        """Whether the present step is the newest, and changed the regions."""
        if self.position == 0 or self.position < len(self.steps) - 1:
            return False
        before, now = (step.decisions.regions for step in self.steps[-2:])
        return before != now

    def then(self, description: str, state: State) -> "History":
        step = Step(
            description, state.decisions, packed_change(self.state.clusters, state.clusters)
        )
        return History((*self.steps[: self.position + 1], step), self.position + 1, state)

    def moved(self, by: int) -> "History":
        """Return the history one step back (-1) or forward (1)."""
        position = self.position + by
        packed = self.steps[max(position, self.position)].change
        decisions = self.steps[position].decisions
        ids = apply_change(self.state.clusters, packed)
        state = State(decisions, ids[: len(decisions.fibers)], self.state.clusterer)
        return History(self.steps, position, state)


def packed_change(before: np.ndarray, after: np.ndarray) -> bytes:
    change = b"" if before is after else _xor(before, after).astype("<i4").tobytes()
    return zlib.compress(change, 1)


def apply_change(clusters: np.ndarray, packed: bytes) -> np.ndarray:
    """Cross a step, in either direction."""
    return _xor(clusters, np.frombuffer(zlib.decompress(packed), "<i4"))


def _xor(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.zeros(max(len(a), len(b)), np.int32)
    result[: len(a)] = a
    result[: len(b)] ^= b
    return result
