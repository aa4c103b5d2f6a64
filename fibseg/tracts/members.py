"""Fibers as a table of partitions, for any function of `fibseg.ensemble`."""

from dataclasses import dataclass

import numpy as np

from fibseg.data.links import Links
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.ensemble import Members
from fibseg.tracts.clustering.settings import ClusteringSettings


@dataclass(frozen=True, eq=False)
class FiberEnsemble:
    """One row for each of the fibers ``prototypes``; ``links`` are between rows."""

    partitions: np.ndarray
    names: list[str]
    prototypes: np.ndarray
    links: Links
    n_clusters: int
    _engine: Engine
    _members: Members
    _threshold: float

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """Return a label for every fiber, given one for each row; -1 for an unusable fiber."""
        labels = np.asarray(labels)
        own = labels[: len(self._members.space.prototypes)]
        # Shifted, so that a missing label spreads like the others and new ones follow all rows'.
        core = self._members.to_core(own + 1, self._threshold)
        spread = self._engine.followers(self._members.space.distance).to_all(core, self._threshold)
        spread -= 1
        spread[spread > own.max()] += labels.max() - own.max()
        result = self._engine.ordered.by_number(spread, -1)
        result[self.prototypes] = labels
        return result


def fiber_ensemble(engine: Engine, settings: ClusteringSettings, links: Links) -> FiberEnsemble:
    """Return the members at these settings' T. Each linked fiber has a row of its own."""
    threshold, members = engine.members_threshold(settings), engine.members(settings.distance)
    space, links = members.space, engine.between_places(links)
    partitions = members.partitions(threshold)
    extra = np.setdiff1d(links.members, space.prototypes)
    fibers = np.concatenate([space.prototypes, extra])
    nearest = space.nearest_prototype[engine.followers(settings.distance).nearest_core[extra]]
    row = {fiber: place for place, fiber in enumerate(fibers.tolist())}
    return FiberEnsemble(
        np.vstack([partitions, partitions[nearest]]),
        members.names(threshold),
        engine.ordered.numbers[fibers],
        Links((kind, row[a], row[b]) for kind, a, b in links),
        int(members.majority(threshold).max()) + 1,
        engine,
        members,
        threshold,
    )
