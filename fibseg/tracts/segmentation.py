"""The object that the app, the commands and scripts all work through."""

import copy
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from fibseg._base.errors import InputError, warn
from fibseg.data.fibers import Fibers
from fibseg.data.links import CANNOT, MUST, Links
from fibseg.data.regions import Region
from fibseg.tracts.case import edits
from fibseg.tracts.case.history import History
from fibseg.tracts.case.identity import Identities, reanchored
from fibseg.tracts.case.state import Bundle, Decisions, State
from fibseg.tracts.case.stored import Snapshot
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.settings import BEST_METHOD, OWN_THRESHOLDS, Settings, usual_distance


class Segmentation:
    """Fibers divided into bundles, with the links, settings, names and history that led there.

    Every action is one step that `undo` takes back. One that is refused raises `InputError` and
    changes nothing. ``changed`` is emitted after each. A bundle is given as itself or by its label.
    """

    changed = Signal()

    _state: State
    _history: History
    _open_steps: int

    def __init__(
        self,
        fibers: Fibers | Iterable[ArrayLike],
        *,
        method: str | None = None,
        distance: str | None = None,
        threshold: float | None = None,
        min_size: float = 0.005,
        n_points: int | None = 20,
        consensus: str | None = None,
    ) -> None:
        if isinstance(fibers, str | os.PathLike):
            raise InputError(f"{fibers}: a Segmentation takes fibers; open it with load_fibers")
        method = BEST_METHOD if method is None else method
        distance = usual_distance(method) if distance is None else distance
        settings = Settings(method, distance, threshold, min_size, n_points, consensus)
        fibers = fibers if isinstance(fibers, Fibers) else Fibers(fibers)
        if not len(fibers):
            raise InputError("there are no fibers to divide")
        self._engine = Engine(fibers, settings.n_points)
        self._identities = Identities()
        state = self._clustered(Decisions(fibers, settings), None)
        self._adopt(Snapshot(History.starting(state), self._identities.next_id, "", [], {}, {}))
        if unusable := np.count_nonzero(state.ids < 0):
            warn(
                f"{unusable:,} of {len(fibers):,} fibers have under two different points, or "
                "points that are not numbers; they are outliers"
            )

    def __repr__(self) -> str:
        counts = f"{len(self.fibers):,} fibers, {len(self.bundles)} bundles"
        return f"<Segmentation: {counts}, {len(self.links)} links>"

    # The result

    @property
    def fibers(self) -> Fibers:
        return self._state.decisions.fibers

    @property
    def labels(self) -> np.ndarray:
        """Each fiber's bundle: 0 is the largest, and -1 an outlier."""
        return self._state.labels.copy()

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        return self._state.bundles

    @property
    def confidence(self) -> np.ndarray:
        """How surely each fiber belongs where it is, from 0 to 1."""
        state = self._state
        confidence = self._engine_now.confidence(state.decisions.settings, state.ids)
        confidence[state.links.members] = 1
        return np.where(np.isin(state.ids, state.locked_ids), 1, confidence * (state.ids >= 0))

    def suggest(self, n: int = 1, *, skip: Iterable[tuple[int, int]] = ()) -> list[tuple[int, int]]:
        """Return up to n pairs of fibers whose link would change most, leaving out ``skip``."""
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"suggest takes a number of pairs, not {n!r}")
        state, skipped = self._state, {frozenset(pair) for pair in skip}
        ids = np.where(np.isin(state.ids, state.locked_ids), -1, state.ids)
        pairs = self._engine_now.questions(state.decisions.settings, ids, state.links)
        return list(islice((pair for pair in pairs if frozenset(pair) not in skipped), n))

    # Settings

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that would make this segmentation afresh."""
        return asdict(self._settings)

    @property
    def threshold(self) -> float:
        """T in millimetres. Setting None lets the method choose."""
        return self._engine_now.threshold(self._settings)

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self._set("T", threshold=value)

    @property
    def min_size(self) -> float:
        """The outlier cutoff: below 1 a share of all fibers, from 1 up a count."""
        return self._settings.min_size

    @min_size.setter
    def min_size(self, value: float) -> None:
        settings = replace(self._settings, min_size=value)
        if settings != self._settings:
            self._keep(f"Set the cutoff to {value:g}", replace(self._decisions, settings=settings))

    @property
    def method(self) -> str:
        """A T that the user set is kept, except to or from "single", whose scale differs."""
        return self._settings.method

    @method.setter
    def method(self, value: str | None) -> None:
        value = BEST_METHOD if value is None else value
        if value != self.method:
            usual = self.distance == usual_distance(self.method)
            own = "single" in (value, self.method) or self.threshold == OWN_THRESHOLDS[self.method]
            self._set(
                "the method",
                method=value,
                distance=usual_distance(value) if usual else self.distance,
                threshold=None if own else self.threshold,
                consensus=None,
            )

    @property
    def distance(self) -> str:
        return self._settings.distance

    @distance.setter
    def distance(self, value: str | None) -> None:
        self._set("the distance", distance=usual_distance(self.method) if value is None else value)

    @property
    def consensus(self) -> str | None:
        """The function that combines the members of the "ensemble" method."""
        return self._settings.consensus

    @consensus.setter
    def consensus(self, value: str | None) -> None:
        self._set("the consensus", consensus=value)

    @property
    def n_points(self) -> int | None:
        return self._settings.n_points

    @property
    def threshold_range(self) -> tuple[float, float]:
        """The values of T worth trying with this method."""
        return self._engine_now.method(self._settings).threshold_range

    def threshold_curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return values of T, with the clusters found and accepted at each, ignoring links."""
        thresholds, tallies = self._engine_now.sizes_by_threshold(self._settings)
        smallest = self._settings.smallest_bundle(len(self.fibers))
        found, accepted = ([tally[size:].sum() for tally in tallies] for size in (1, smallest))
        return thresholds.copy(), np.array(found), np.array(accepted)

    # Links

    @property
    def links(self) -> Links:
        """Each link as ``(kind, a, b)``, in the order made."""
        return self._state.links

    def must_link(self, i: int, j: int) -> None:
        self.add_links([(MUST, i, j)])

    def cannot_link(self, i: int, j: int) -> None:
        self.add_links([(CANNOT, i, j)])

    def add_links(self, links: Iterable[tuple[str, int, int]]) -> None:
        """Add all of the links in one step, or none of them."""
        merged = Links([*self.links, *links])
        merged.check_range(len(self.fibers), "fiber")
        new = list(merged)[len(self.links) :]
        edits.check_locks(self._state, new)
        if new:
            added = str(new[0]) if len(new) == 1 else f"{len(new)} links"
            self._rerun(f"Add {added}", replace(self._decisions, links=tuple(merged)))

    def remove_link(self, i: int, j: int) -> None:
        kept = tuple(link for link in self.links if {link.a, link.b} != {i, j})
        if len(kept) == len(self.links):
            raise InputError(f"there is no link between fibers {i} and {j}")
        self._rerun(f"Remove the link ({i}, {j})", replace(self._decisions, links=kept))

    # Bundles

    def rename(self, bundle: Bundle | int, name: str) -> None:
        """Name a bundle, which then ignores the cutoff. An empty name takes the name away."""
        bundle = self._current(bundle)
        if name != bundle.name:
            decisions = edits.tagged(self._state, bundle, name=str(name), color=None)
            self._keep(f"Rename {bundle.title} to {name!r}", decisions)

    def recolor(self, bundle: Bundle | int, color: str) -> None:
        bundle = self._current(bundle)
        decisions = edits.tagged(self._state, bundle, name=None, color=color or "")
        self._keep(f"Recolour {bundle.title}", decisions)

    def merge(self, *bundles: Bundle | int, drop_links: bool = False) -> None:
        """Join bundles by must-links. If one of them is locked, so is the result."""
        parts = list({part.id: part for part in map(self._current, bundles)}.values())
        if len(parts) < 2:
            raise InputError("choose at least two bundles to merge")
        typical = partial(self._engine_now.typical, self._settings)
        decisions = edits.merged(self._state, parts, typical, drop_links=drop_links)
        self._rerun(f"Merge {', '.join(part.title for part in parts)}", decisions)

    def split(self, bundle: Bundle | int) -> None:
        """Divide a bundle by a cannot-link between its two main parts."""
        bundle = self._current(bundle)
        if bundle.locked:
            raise InputError(f"{bundle.title} is locked; unlock it to split it")
        free = np.setdiff1d(bundle.fibers, self.links.members)
        if len(free) < 2:
            raise InputError(f"{bundle.title} has too few unlinked fibers to split")
        with self.step(f"Split {bundle.title}"):
            self.cannot_link(*self._engine_now.dividing_pair(self._settings, free))

    def lock(self, bundle: Bundle | int) -> None:
        """Fix a bundle's fibers: it no longer changes with T, the method or later links."""
        bundle = self._current(bundle)
        if not bundle.locked:
            decisions = edits.locked(self._state, bundle.fibers, drop_links=False)
            self._keep(f"Lock {bundle.title}", replace(decisions, tags=reanchored(self._state)))

    def unlock(self, bundle: Bundle | int) -> None:
        bundle = self._current(bundle)
        if bundle.locked:
            self._rerun(f"Unlock {bundle.title}", edits.unlocked(self._state, bundle))

    def make_bundle(self, fibers: ArrayLike, *, name: str = "", drop_links: bool = False) -> Bundle:
        """Make a locked bundle of the fibers with these numbers; those already locked stay."""
        state, chosen = self._state, edits.usable_numbers(self._state, fibers)
        free = chosen[~np.isin(state.ids[chosen], state.locked_ids)]
        if not len(free):
            raise InputError("the selection holds no fiber that is not in a locked bundle")
        decisions = edits.locked(state, free, drop_links=drop_links)
        decisions = replace(decisions, tags=edits.tags_kept_outside(state, free))
        with self.step(f"Make a bundle of {len(free):,} fibers"):
            self._rerun("", decisions)
            if name:
                self.rename(self._state.labels[free[0]], name)
        if len(free) < len(chosen):
            warn(f"{len(chosen) - len(free):,} of the selected fibers stay in locked bundles")
        return self.bundles[self._state.labels[free[0]]]

    def remove_from_bundle(
        self, fibers: ArrayLike, bundle: Bundle | int, *, drop_links: bool = False
    ) -> None:
        """Take the fibers with these numbers out of a bundle, and lock what remains."""
        bundle, chosen = self._current(bundle), edits.usable_numbers(self._state, fibers)
        rest = np.setdiff1d(bundle.fibers, chosen)
        if len(rest) in (0, len(bundle.fibers)):
            share = "no" if len(rest) else "every"
            raise InputError(f"the selection holds {share} fiber of {bundle.title}")
        removed = np.setdiff1d(bundle.fibers, rest)
        decisions = edits.locked(self._state, rest, drop_links=drop_links)
        decisions = replace(decisions, tags=edits.tags_kept_outside(self._state, removed))
        self._rerun(f"Remove {len(removed):,} fibers from {bundle.title}", decisions)

    # The rest of the case

    @property
    def regions(self) -> tuple[Region, ...]:
        return self._decisions.regions

    @regions.setter
    def regions(self, value: Iterable[Region]) -> None:
        regions = tuple(value)
        if not all(isinstance(region, Region) for region in regions):
            raise InputError("regions takes a list of fibseg.Region")
        if regions != self.regions:
            self._keep("Change the regions", replace(self._decisions, regions=regions))

    def add_fibers(self, fibers: Fibers) -> None:
        """Append fibers. The old ones keep their numbers, links and names."""
        if len(fibers):
            decisions = replace(self._decisions, fibers=self.fibers.extended(fibers))
            self._rerun(f"Add {len(fibers):,} fibers", decisions)

    # History

    @property
    def history(self) -> list[str]:
        """What was done, oldest first, without what was undone."""
        return [step.description for step in self._history.steps[1 : self._history.position + 1]]

    @property
    def can_undo(self) -> bool:
        return self._history.position > 0

    @property
    def can_redo(self) -> bool:
        return self._history.position < len(self._history.steps) - 1

    def undo(self) -> None:
        if self.can_undo:
            self._move(-1)

    def redo(self) -> None:
        if self.can_redo:
            self._move(1)

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Make the actions of a block one step. If the block fails, none of them stays."""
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

    def save(self, path: str | os.PathLike[str]) -> None:
        self._snapshot().save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Segmentation":
        """Open a case with the labels that it was saved with; nothing is clustered until asked."""
        segmentation = cls.__new__(cls)
        segmentation._adopt(Snapshot.load(path))
        segmentation._engine = Engine(segmentation.fibers, segmentation.n_points)
        return segmentation

    def _snapshot(self) -> Snapshot:
        notes = copy.deepcopy((self.warnings, self.details, self.images))
        return Snapshot(self._history, self._identities.next_id, self.name, *notes)

    def _prepare(self) -> None:
        """Do the slow work that the next click on a loaded case would otherwise wait for."""
        self._engine_now.clusters(self._settings, self.links)

    def _adopt(self, snapshot: Snapshot) -> None:
        self._history, self._state = snapshot.history, snapshot.history.state
        self._identities, self._open_steps = Identities(snapshot.next_id), 0
        self.name: str = snapshot.name
        self.warnings: list[str] = snapshot.warnings
        self.details: dict[str, Any] = snapshot.details
        self.images: dict[str, Path] = snapshot.images

    @property
    def _decisions(self) -> Decisions:
        return self._state.decisions

    @property
    def _settings(self) -> Settings:
        return self._state.decisions.settings

    @property
    def _engine_now(self) -> Engine:
        return self._engine_for(self._decisions)

    def _engine_for(self, decisions: Decisions) -> Engine:
        engine = self._engine
        if engine.fibers is not decisions.fibers:
            self._engine = engine = Engine(decisions.fibers, decisions.settings.n_points)
        return engine

    def _move(self, by: int) -> None:
        if self._open_steps:
            raise InputError("undo and redo cannot be part of a step")
        self._history = self._history.moved(by)
        self._state = self._history.state
        self.changed.emit()

    def _set(self, what: str, **changes: Any) -> None:
        settings = replace(self._settings, **changes)
        settings = self._engine_now.resolved(settings)
        if settings != self._settings:
            value = getattr(settings, next(iter(changes)))
            with self.step(f"Set {what} to {f'{value:g} mm' if what == 'T' else value}"):
                # Names keep their anchors, so that they return to their place when T does.
                decisions = replace(self._decisions, settings=settings)
                self._state = self._clustered(decisions, self._state)

    def _keep(self, description: str, decisions: Decisions) -> None:
        """Take a step that leaves the clusters as they are."""
        with self.step(description):
            self._state = State(decisions, self._state.ids)

    def _rerun(self, description: str, decisions: Decisions) -> None:
        with self.step(description):
            state = self._clustered(decisions, self._state)
            self._state = State(replace(state.decisions, tags=reanchored(state)), state.ids)

    def _clustered(self, decisions: Decisions, before: State | None) -> State:
        engine = self._engine_for(decisions)
        decisions = replace(decisions, settings=engine.resolved(decisions.settings))
        clusters = engine.clusters(decisions.settings, Links(decisions.links))
        for number, lock in enumerate(decisions.locks, clusters.max() + 1):
            clusters[lock] = number
        return State(decisions, self._identities.assign(clusters, before, engine.landmarks))

    def _current(self, bundle: Bundle | int) -> Bundle:
        if isinstance(bundle, Bundle):
            found = [current for current in self.bundles if current.id == bundle.id]
            if not found:
                raise InputError(f"{bundle.title} is no longer a bundle")
            return found[0]
        if not isinstance(bundle, Integral) or not 0 <= bundle < len(self.bundles):
            raise InputError(f"there is no bundle {bundle!r}; there are {len(self.bundles)}")
        return self.bundles[bundle]
