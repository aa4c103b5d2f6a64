"""The part of a case that holds its state, and changes it one step at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
from psygnal import Signal

from fibseg._base.errors import InputError
from fibseg.case._cluster_ids import ClusterIds
from fibseg.case._history import History
from fibseg.case._state import Decisions, State
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.bundles import Bundle, Tract
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.growth import Growth


class Steps:
    changed = Signal()
    """Emitted after every step, undo and redo."""

    _state: State
    _history: History
    _ids: ClusterIds
    _engine: Engine
    _known_growth: tuple[Engine, Growth] | None = None
    _open_steps = 0

    @property
    def fibers(self) -> Fibers:
        """All fibers, in the order of their file, followed by any that were added."""
        return self._decisions.fibers

    @property
    def labels(self) -> np.ndarray:
        """Each fiber's bundle: 0 is the largest (ties: lowest fiber first), and -1 an outlier."""
        return self._state.labels.copy()

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        """The tracts and the loose bundles, in the order of their labels."""
        return self._state.bundles

    @property
    def tracts(self) -> tuple[Tract, ...]:
        """The tracts in the order of their making, with those that were sought and are missing."""
        return self._decisions.tracts

    def bundle(self, bundle: Bundle | int | str) -> Bundle:
        """Return a bundle as it is now.

        Parameters
        ----------
        bundle
            The bundle as it once was, its label, or a tract's name or code.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.rename(0, "CST left")
        >>> seg.bundle("CST left").label
        0
        """
        if isinstance(bundle, Bundle):
            found = [now for now in self.bundles if now.id == bundle.id]
            if not found:
                raise InputError(f"{bundle.title} is no longer a bundle")
            return found[0]
        if isinstance(bundle, str) and bundle:
            for now in self.bundles:
                if now.tract and bundle in (now.tract.name, now.tract.code):
                    return now
        if not isinstance(bundle, Integral) or not 0 <= bundle < len(self.bundles):
            raise InputError(f"there is no bundle {bundle!r}; there are {len(self.bundles)}")
        return self.bundles[bundle]

    @property
    def history(self) -> list[str]:
        """What was done, oldest first, without what was undone."""
        return [step.description for step in self._history.steps[1 : self._history.position + 1]]

    @property
    def can_undo(self) -> bool:
        """Whether there is a step to take back."""
        return self._history.position > 0

    @property
    def can_redo(self) -> bool:
        """Whether there is a step that was taken back."""
        return self._history.position < len(self._history.steps) - 1

    def undo(self) -> None:
        """Take the last step back, if there is one.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> seg.undo()
        >>> len(seg.links)
        0
        """
        if self.can_undo:
            self._move(-1)

    def redo(self) -> None:
        """Take the step again that was last undone, if there is one.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> seg.undo()
        >>> seg.redo()
        >>> seg.history
        ['Add must-link(0, 10)']
        """
        if self.can_redo:
            self._move(1)

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Make the actions of a block one step. If the block fails, none of them stays.

        Parameters
        ----------
        description
            What the history calls the step.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> with seg.step("Name both"):
        ...     seg.rename(0, "CST left")
        ...     seg.rename(1, "CST right")
        >>> seg.history
        ['Name both']
        """
        before = self._state
        self._open_steps += 1
        try:
            yield
        except BaseException:
            self._state = before
            raise
        finally:
            self._open_steps -= 1
        if not self._open_steps and self._state is not before:
            self._history = self._history.then(description, self._state)
            self.changed.emit()

    @property
    def _decisions(self) -> Decisions:
        return self._state.decisions

    @property
    def _engine_now(self) -> Engine:
        return self._engine_for(self._decisions)

    @property
    def _growth(self) -> Growth:
        known, engine = self._known_growth, self._engine_now
        if known is None or known[0] is not engine:
            self._known_growth = known = engine, Growth(engine)
        return known[1]

    def _engine_for(self, decisions: Decisions) -> Engine:
        self._engine = engine = self._engine.with_fibers(decisions.fibers, decisions.settled)
        return engine

    def _commit(self, description: str, state: State) -> None:
        """Take a step. The loose fibers are clustered again only if a link among them changed."""
        if state.loose_links != self._state.loose_links:
            state = self._clustered(state)
        with self.step(description):
            self._state = state

    def _clustered(self, state: State) -> State:
        engine = self._engine_for(state.decisions)
        state = state.but(settings=engine.resolved(state.decisions.settings))
        all_loose = len(state.loose_links) == len(state.decisions.links)
        links = state.links if all_loose else Links(state.loose_links)
        clusters = engine.clusters(state.decisions.settings, links)
        before = state.clusters if len(state.clusters) else None
        taken = [tract.id for tract in state.decisions.tracts]
        ids = self._ids.assign(clusters, before, engine.landmarks, taken)
        return state.with_clusters(ids)

    def _move(self, by: int) -> None:
        if self._open_steps:
            raise InputError("undo and redo cannot be part of a step")
        self._history = self._history.moved(by)
        self._state = self._history.state
        self.changed.emit()
