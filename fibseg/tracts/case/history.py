"""Undo and redo. Each step keeps how the ids changed, so going back never clusters again."""

import zlib
from dataclasses import dataclass

import numpy as np

from fibseg.tracts.case.state import Decisions, State


@dataclass(frozen=True, eq=False)
class Step:
    description: str
    decisions: Decisions
    change: bytes  # the ids before, XOR the ids after: zlib of little-endian int32


@dataclass(frozen=True, eq=False)
class History:
    """``steps[position]`` led to ``state``. The first step is the start, and has no change."""

    steps: tuple[Step, ...]
    position: int
    state: State

    @classmethod
    def starting(cls, state: State) -> "History":
        return cls((Step("Start", state.decisions, b""),), 0, state)

    def then(self, description: str, state: State) -> "History":
        change = _xor(self.state.ids, state.ids).astype("<i4").tobytes()
        step = Step(description, state.decisions, zlib.compress(change, 1))
        return History((*self.steps[: self.position + 1], step), self.position + 1, state)

    def moved(self, by: int) -> "History":
        """Return the history one step back (-1) or forward (1)."""
        position = self.position + by
        packed = self.steps[max(position, self.position)].change
        decisions = self.steps[position].decisions
        ids = _xor(self.state.ids, np.frombuffer(zlib.decompress(packed), "<i4"))
        return History(self.steps, position, State(decisions, ids[: len(decisions.fibers)]))


def _xor(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.zeros(max(len(a), len(b)), np.int32)
    result[: len(a)] = a
    result[: len(b)] ^= b
    return result
