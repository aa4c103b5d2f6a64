"""What a consensus function is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from fibseg.data.links import Links
from fibseg.ensemble.units import Units


@dataclass(frozen=True, eq=False)
class ConsensusTask:
    """Checked arguments. ``k`` is None where the method is to choose, else at most the units."""

    partitions: np.ndarray
    links: Links
    units: Units
    unit_of: np.ndarray
    k: int | None
    X: np.ndarray | None
    graph: sparse.csr_array | None
    seed: int
    shared: dict[Any, Any] = field(default_factory=dict)  # steps that the methods of auto reuse

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def known_k(self) -> int:
        assert self.k is not None
        return self.k

    def to_objects(self, labels: np.ndarray) -> np.ndarray:
        return np.append(labels, -1)[self.unit_of]

    def to_units(self, labels: np.ndarray) -> np.ndarray:
        by_unit = np.empty(len(self.units) + 1, np.int64)
        by_unit[self.unit_of] = labels
        return by_unit[:-1]

    def run(self, function: Callable[..., np.ndarray], settings: dict[str, Any]) -> np.ndarray:
        """Return the objects' labels by a consensus function."""
        labels = function(self, **settings)
        return labels if getattr(function, "labels_objects", False) else self.to_objects(labels)


def labels_objects(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Mark a consensus function that returns a label for each object, not for each unit."""
    function.labels_objects = True  # type: ignore[attr-defined]
    return function
