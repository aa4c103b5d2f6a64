"""The part of a case that sets how its loose fibers are clustered."""

from typing import Any

import numpy as np

from fibseg.case._steps import Steps
from fibseg.data.links import Links
from fibseg.tracts.clustering.settings import ClusteringSettings
from fibseg.tracts.members import FiberEnsemble, fiber_ensemble


class Clustering(Steps):
    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that would cluster these fibers afresh."""
        return self._settings.keywords()

    @property
    def threshold(self) -> float:
        """T in millimetres. Setting None lets the method choose."""
        return self._engine_now.threshold(self._settings)

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self._set("T", "threshold", self._settings.changed(threshold=value))

    @property
    def min_size(self) -> float:
        """The outlier cutoff: below 1 a share of all fibers, from 1 up a count."""
        return self._settings.min_size

    @min_size.setter
    def min_size(self, value: float) -> None:
        settings = self._settings.replace(min_size=value)
        if settings != self._settings:
            self._commit(f"Set the cutoff to {value:g}", self._state.but(settings=settings))

    @property
    def method(self) -> str:
        """The clustering method. A T that the user set is kept where it means the same."""
        return self._settings.method

    @method.setter
    def method(self, value: str | None) -> None:
        settings = self._settings.for_method(value)
        if settings.method != self.method:
            self._set("the method", "method", settings)

    @property
    def distance(self) -> str:
        """How the two directions of MCPD are combined: ``mean``, ``min`` or ``max``."""
        return self._settings.distance

    @distance.setter
    def distance(self, value: str | None) -> None:
        self._set("the distance", "distance", self._settings.changed(distance=value))

    @property
    def consensus(self) -> str | None:
        """The function that combines the members of the ``ensemble`` method."""
        return self.settings["consensus"]

    @consensus.setter
    def consensus(self, value: str | None) -> None:
        self._set("the consensus", "consensus", self._settings.changed(consensus=value))

    @property
    def n_points(self) -> int | None:
        """As how many points fibers are compared; None for their own."""
        return self._settings.n_points

    @property
    def threshold_range(self) -> tuple[float, float]:
        """The values of T worth trying with this method."""
        return self._engine_now.method(self._settings).threshold_range

    @property
    def confidence(self) -> np.ndarray:
        """How surely each fiber belongs where it is, from 0 to 1."""
        state = self._state
        confidence = self._engine_now.confidence(self._settings, state.ids)
        confidence[state.links.members] = 1
        for tract in self.tracts:
            if tract.locked:
                confidence[tract.fibers] = 1
        return confidence * (state.ids >= 0)

    def threshold_curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cluster the fibers at many values of T, ignoring links and tracts.

        Returns
        -------
        thresholds, found, accepted : numpy.ndarray
            The values of T, the number of clusters at each, and of those that reach the cutoff.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> thresholds, found, accepted = fibseg.Segmentation(combs()).threshold_curve()
        >>> int(found[len(found) // 2])
        3
        """
        thresholds, tallies = self._engine_now.sizes_by_threshold(self._settings)
        smallest = self._settings.smallest_bundle(self._decisions.settled)
        found, accepted = ([tally[size:].sum() for tally in tallies] for size in (1, smallest))
        return thresholds.copy(), np.array(found), np.array(accepted)

    def prepare(self) -> None:
        """Do now the slow work that the next link on a loaded case would wait for.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> fibseg.Segmentation(combs()).save("case.fibseg")
        >>> fibseg.Segmentation.load("case.fibseg").prepare()
        """
        self._engine_now.clusters(self._settings, Links(self._state.loose_links))
        _ = self._growth

    def ensemble_members(self) -> FiberEnsemble:
        """Return the members of the ensemble at the present T, for `fibseg.ensemble`.

        Returns
        -------
        FiberEnsemble
            Its ``partitions`` have a row for each of the fibers ``prototypes``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> len(fibseg.Segmentation(combs()).ensemble_members().partitions)
        24
        """
        return fiber_ensemble(self._engine_now, self._settings, self._state.links)

    @property
    def _settings(self) -> ClusteringSettings:
        return self._decisions.settings

    def _set(self, what: str, name: str, settings: ClusteringSettings) -> None:
        if settings.threshold is None:
            settings = self._engine_now.resolved(settings)
        if settings != self._settings:
            value = settings.keywords()[name]
            state = self._clustered(self._state.but(settings=settings, settled=self._to_settle()))
            self._commit(f"Set {what} to {f'{value:g} mm' if what == 'T' else value}", state)

    def _to_settle(self) -> int:
        """Added fibers take part from now on, unless all are in tracts, which ignore T."""
        settled = self._decisions.settled
        return settled if self._state.in_tract[settled:].all() else len(self.fibers)
