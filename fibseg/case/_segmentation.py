"""The object that the app, the commands and scripts all work through.

Each method hands the present `State` to a part, and commits the `Change` that comes back.
"""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from fibseg import __version__
from fibseg._base.errors import InputError, pass_on
from fibseg._base.notes import Note
from fibseg.case import (
    _anatomy,
    _anonymity,
    _bundles,
    _extents,
    _fiber_edits,
    _found,
    _functional,
    _lesions,
    _links,
    _merging,
    _plan,
    _risks,
    _saving,
    _searching,
    _seeking_again,
    _segmenting,
    _settings,
    _sub_bundles,
    _tracking,
    _warnings,
)
from fibseg.case._clusterer import Clusterer
from fibseg.case._history import History
from fibseg.case._images import Alignment, ImageStore
from fibseg.case._provenance import Provenance
from fibseg.case._risks import Risk
from fibseg.case._seeking_again import SecondSearch
from fibseg.case._state import Change, Chosen, Decisions, State
from fibseg.data.fibers import Fibers
from fibseg.data.links import CANNOT, MUST, Links
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region, Sphere
from fibseg.data.strokes import Stroke, as_strokes
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Volume
from fibseg.io.case import SUFFIX
from fibseg.io.checksums import checksum
from fibseg.io.images import PathLike
from fibseg.tracts.bundles import Bundle, SubBundle, Tract
from fibseg.tracts.clustering.settings import clustering_settings
from fibseg.tracts.clustering.within import USUAL_THRESHOLD
from fibseg.tracts.extent import Extent
from fibseg.tracts.members import FiberEnsemble, fiber_ensemble
from fibseg.tracts.path_distances import PathDistance, path_distance

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Atlas, Finding, Search


class Segmentation:
    """One patient's case: fibers divided into tracts and loose bundles, with images and history.

    Every action is one step that `undo` takes back. One that is refused raises `InputError` and
    changes nothing. A bundle is given as itself, by its label, or by its name.

    Parameters
    ----------
    fibers
        The fibers, or a list of (n, 3) arrays in RAS+ millimetres.
    method
        How loose fibers are clustered: ``ensemble``, ``average`` or ``single``.
    distance
        How the two directions of MCPD are combined: ``mean``, ``min`` or ``max``.
    threshold
        T in millimetres. A lower one gives finer bundles.
    min_size
        Smaller clusters are outliers. Below 1 it is a share of the fibers, else a count.
    n_points
        Fibers are compared as this many points. None keeps their own.
    consensus
        The function that combines the members of the ``ensemble`` method.

    Attributes
    ----------
    name : str
        The report's title.
    details : dict
        The user's own notes, which must fit JSON. fibseg writes nothing there.
    provenance : Provenance
        How the fibers were made, and whose they are.
    view : dict
        How the app showed the case when it was saved.
    input_files : list of pathlib.Path
        What the case was read from. Its results are no more readable than these.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs
    >>> seg = fibseg.Segmentation(combs())
    >>> [len(bundle.fibers) for bundle in seg.bundles]
    [10, 8, 6]
    """

    changed = Signal()
    """Emitted after every step, undo and redo."""

    images_changed = Signal()
    """Emitted when an image has been added or removed. Neither is undone."""

    seeks_at_once = True
    """Whether a step that changes a lesion also seeks the tracts beside it again."""

    provenance: Provenance
    _history: History
    _state: State  # the history's, or a later one while a step is open
    _images: ImageStore
    _open_steps: int
    _atlas: "Atlas | None" = None  # the one that tracts were last sought in
    _known_risks: tuple[State, tuple[Risk, ...]] | None = None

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
            raise InputError(
                "a Segmentation takes fibers", about=fibers, way_out="open it with load_fibers"
            )
        settings = clustering_settings(
            method,
            distance=distance,
            threshold=threshold,
            min_size=min_size,
            n_points=n_points,
            consensus=consensus,
        )
        fibers = fibers if isinstance(fibers, Fibers) else Fibers(fibers)
        if not len(fibers):
            raise InputError("there are no fibers to divide")
        decisions = Decisions(fibers, len(fibers), settings)
        state = State(decisions, np.empty(0, np.int32), Clusterer(settings.n_points)).clustered()
        self._adopt(
            _saving.Contents(
                History.starting(state),
                input_files=list(fibers.sources),
                provenance=Provenance(release=__version__),
            )
        )
        pass_on(_warnings.fiber_warnings(fibers))

    def __repr__(self) -> str:
        counts = f"{len(self.fibers):,} fibers, {len(self.bundles)} bundles"
        return f"<Segmentation: {counts}, {len(self.links)} links>"

    # Fibers and bundles

    @property
    def fibers(self) -> Fibers:
        """All fibers, in the order of their file, followed by any that were added."""
        return self._state.fibers

    @property
    def labels(self) -> np.ndarray:
        """Each fiber's bundle: 0 is the largest (ties: lowest fiber first), and -1 an outlier."""
        return self._state.labels.copy()

    @property
    def discarded(self) -> np.ndarray:
        """The fibers that no clustering takes: deleted and replaced ones, and near misses."""
        return self._state.decisions.discarded.copy()

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        """The tracts and the loose bundles, in the order of their labels."""
        return self._state.bundles

    @property
    def tracts(self) -> tuple[Tract, ...]:
        """The tracts in the order of their making, with those that were sought and are missing."""
        return self._state.tracts

    def bundle(self, bundle: Chosen) -> Bundle:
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
        return self._state.bundle(bundle)

    # The clustering of the loose fibers

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that would cluster these fibers afresh."""
        return self._state.settings.keywords()

    @property
    def threshold(self) -> float:
        """T in millimetres. Setting None lets the method choose."""
        return self._state.engine.threshold(self._state.settings)

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self._commit(_settings.set_value(self._state, "threshold", value))

    @property
    def min_size(self) -> float:
        """The outlier cutoff: below 1 a share of all fibers, from 1 up a count."""
        return self._state.settings.min_size

    @min_size.setter
    def min_size(self, value: float) -> None:
        self._commit(_settings.set_cutoff(self._state, value))

    @property
    def cutoff(self) -> int:
        """The outlier cutoff as a number of fibers: the least that a loose bundle has."""
        return self._state.settings.smallest_bundle(self._state.decisions.settled)

    @cutoff.setter
    def cutoff(self, fibers: int) -> None:
        self._commit(_settings.set_cutoff_in_fibers(self._state, fibers))

    @property
    def method(self) -> str:
        """The clustering method. A T that the user set is kept where it means the same."""
        return self._state.settings.method

    @method.setter
    def method(self, value: str | None) -> None:
        self._commit(_settings.set_method(self._state, value))

    @property
    def distance(self) -> str:
        """How the two directions of MCPD are combined: ``mean``, ``min`` or ``max``."""
        return self._state.settings.distance

    @distance.setter
    def distance(self, value: str | None) -> None:
        self._commit(_settings.set_value(self._state, "distance", value))

    @property
    def consensus(self) -> str | None:
        """The function that combines the members of the ``ensemble`` method."""
        return self.settings["consensus"]

    @consensus.setter
    def consensus(self, value: str | None) -> None:
        self._commit(_settings.set_value(self._state, "consensus", value))

    @property
    def n_points(self) -> int | None:
        """As how many points fibers are compared; None for their own."""
        return self._state.settings.n_points

    @property
    def threshold_range(self) -> tuple[float, float]:
        """The values of T worth trying with this method."""
        return self._state.engine.method(self._state.settings).threshold_range

    @property
    def confidence(self) -> np.ndarray:
        """How surely each fiber belongs where it is, from 0 to 1."""
        return _settings.confidence(self._state)

    def threshold_curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Count the clusters of the loose fibers at many values of T, ignoring links.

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
        return _settings.threshold_curve(self._state)

    def prepare(self) -> None:
        """Do now the slow work that the next link on a loaded case would wait for.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> fibseg.Segmentation(combs()).save("case.fibseg")
        >>> fibseg.Segmentation.load("case.fibseg").prepare()
        """
        state = self._state
        state.engine.clusters(state.settings, Links(state.loose_links))
        _ = state.growth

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
        return fiber_ensemble(self._state.engine, self._state.settings, self.links)

    # Links

    @property
    def links(self) -> Links:
        """Each link as ``(kind, a, b)``, in the order made."""
        return self._state.links

    def must_link(self, i: int, j: int, *, at: ArrayLike | None = None) -> None:
        """Say that two fibers are of one bundle.

        If either is in a tract, that tract grows by the other and by the loose fibers like it. If
        they are in two tracts, ``j`` alone moves to the tract of ``i``.

        Parameters
        ----------
        i, j
            The fibers' numbers.
        at
            The point on ``j`` that was clicked, in millimetres.

        Raises
        ------
        LinkConflict
            If it contradicts other links, or would change a locked tract.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> len(seg.bundles[0].fibers)
        18
        """
        self._commit(_links.add(self._state, [(MUST, i, j)], at))

    def cannot_link(self, i: int, j: int, *, at: ArrayLike | None = None) -> None:
        """Say that two fibers are of different bundles.

        If both are in one tract, ``j`` leaves it with the fibers like it, unless ``j`` alone has
        been said to belong.

        Parameters
        ----------
        i, j
            The fibers' numbers.
        at
            The point on ``j`` that was clicked, in millimetres. It marks the branch that is meant.

        Raises
        ------
        LinkConflict
            If it contradicts other links, or would change a locked tract.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.cannot_link(0, 9)
        >>> bool(seg.labels[0] == seg.labels[9])
        False
        """
        self._commit(_links.add(self._state, [(CANNOT, i, j)], at))

    def add_links(self, links: Iterable[tuple[str, int, int]]) -> None:
        """Add all of the links in one step, or none of them.

        Parameters
        ----------
        links
            Each is ``("must", a, b)`` or ``("cannot", a, b)``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_links([("must", 0, 10), ("cannot", 0, 20)])
        >>> seg.history
        ['Add 2 links']
        """
        self._commit(_links.add(self._state, list(links)))

    def remove_link(self, i: int, j: int) -> None:
        """Remove the link between two fibers, and with it its effect.

        Parameters
        ----------
        i, j
            The fibers' numbers, in either order.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> seg.remove_link(10, 0)
        >>> len(seg.bundles)
        3
        """
        self._commit(_sub_bundles.unlink(self._state, i, j) or _links.remove(self._state, i, j))

    def preview_link(
        self, kind: str, i: int, j: int, *, at: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tell what a link would do to the tract of fiber ``i``, and change nothing.

        Parameters
        ----------
        kind
            ``"must"`` or ``"cannot"``.
        i, j, at
            As for `must_link`.

        Returns
        -------
        joining, leaving : numpy.ndarray
            The numbers of the fibers that would join the tract, and of those that would leave.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.start_tract(0)
        >>> joining, leaving = seg.preview_link("must", 0, 10)
        >>> len(joining), len(leaving), len(seg.links)
        (8, 0, 0)
        """
        return _links.preview(self._state, (kind, i, j), at)

    def anchor(self, bundle: Chosen) -> int:
        """Return the fiber that stands for a bundle in links.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Returns
        -------
        int
            The fiber that a tract was started at or first linked by, else a typical one.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.anchor(seg.start_tract(3))
        3
        """
        return _links.anchor(self._state, self.bundle(bundle))

    def near_misses(self, bundle: Chosen, n: int = 300) -> np.ndarray:
        """Return the fibers outside a bundle that are most like it, outliers among them.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        n
            The most to return.

        Returns
        -------
        numpy.ndarray
            Their numbers: first those of its possible extent, then the nearest. No fiber of another
            tract, or with a link, is among them.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.near_misses(seg.make_bundle(range(8)), 2).tolist()
        [8, 9]
        """
        return _links.near_misses(self._state, self.bundle(bundle), n)

    def suggest(
        self, n: int = 1, *, skip: Iterable[tuple[int, int]] = (), tract: Chosen | None = None
    ) -> list[tuple[int, int]]:
        """Return the pairs of fibers whose link would change most.

        Parameters
        ----------
        n
            The most pairs to return.
        skip
            Pairs to leave out.
        tract
            Ask about this tract alone, and first near a lesion. Each pair then starts with the
            tract's `anchor`. Without it, the pairs are about the loose bundles.

        Returns
        -------
        list of (int, int)
            The best pair comes first.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> len(fibseg.Segmentation(combs()).suggest(2))
        2
        """
        return _links.suggest(self._state, n, skip, None if tract is None else self.bundle(tract))

    # Tracts

    def start_tract(self, fiber: int, *, name: str = "") -> Bundle:
        """Make a tract of the loose fibers that are like this one. Links then grow and trim it.

        Parameters
        ----------
        fiber
            The number of a fiber that is in no tract.
        name
            The tract's name.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> len(seg.start_tract(0, name="CST left").fibers)
        10
        """
        self._commit(_bundles.start_tract(self._state, fiber, name))
        return self.bundles[self._state.labels[fiber]]

    def make_bundle(
        self, fibers: ArrayLike, *, name: str = "", drop_links: bool = False, lock: bool = True
    ) -> Bundle:
        """Make a tract of chosen fibers. Those in a locked tract stay there.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        name
            The tract's name.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.
        lock
            Lock the tract.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.make_bundle([0, 1, 2], name="CST left").locked
        True
        """
        self._commit(_bundles.make(self._state, fibers, name, drop_links=drop_links, lock=lock))
        return self.bundles[self._state.labels[self.tracts[-1].fibers[0]]]

    def add_to_bundle(self, fibers: ArrayLike, bundle: Chosen, *, drop_links: bool = False) -> None:
        """Add chosen fibers to a bundle, which becomes a tract. Those in a locked tract stay there.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        bundle
            The bundle, its label or its name. If it is locked, it stays so.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_to_bundle([20, 21], 0)
        >>> len(seg.bundles[0].fibers)
        12
        """
        self._commit(
            _bundles.add_fibers(self._state, self.bundle(bundle), fibers, drop_links=drop_links)
        )

    def remove_from_bundle(
        self, fibers: ArrayLike, bundle: Chosen, *, drop_links: bool = False, lock: bool = True
    ) -> None:
        """Take chosen fibers out of a bundle. What remains is a tract.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        bundle
            The bundle, its label or its name.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.
        lock
            Lock what remains. With False, a bundle that is locked already refuses.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.rename(0, "CST left")
        >>> seg.remove_from_bundle([0, 1], "CST left")
        >>> len(seg.bundle("CST left").fibers)
        8
        """
        state, bundle = self._state, self.bundle(bundle)
        self._commit(
            _bundles.remove_fibers(state, bundle, fibers, drop_links=drop_links, lock=lock)
        )

    def rename(self, bundle: Chosen, name: str) -> None:
        """Name a bundle. It becomes a tract, which keeps its fibers whatever T and the cutoff are.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        name
            A name that no other bundle has. An empty one takes the name away.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.rename(0, "CST left")
        >>> seg.threshold = 100
        >>> len(seg.bundle("CST left").fibers)
        10
        """
        self._commit(_bundles.rename(self._state, self.bundle(bundle), name))

    def confirm(self, bundle: Chosen) -> None:
        """Say that a doubtful tract is what it was taken for. It then bears that name.

        Parameters
        ----------
        bundle
            The bundle, its label, or the name that it is a candidate for.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> for bundle in seg.bundles:
        ...     if bundle.candidate:
        ...         seg.confirm(bundle)
        """
        self._commit(_bundles.confirm(self._state, self.bundle(bundle)))

    def recolor(self, bundle: Chosen, color: str) -> None:
        """Colour a bundle, which becomes a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        color
            Written ``#rrggbb``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.recolor(0, "#3366FF")
        >>> seg.bundles[0].color
        '#3366ff'
        """
        self._commit(_bundles.recolor(self._state, self.bundle(bundle), color))

    def lock(self, bundle: Chosen) -> None:
        """Make a bundle a tract that refuses the links and tools that would change it.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.lock(0)
        >>> seg.bundles[0].locked
        True
        """
        self._commit(_bundles.lock(self._state, self.bundle(bundle)))

    def unlock(self, bundle: Chosen) -> None:
        """Let links and tools change a tract again. It keeps its fibers.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.unlock(seg.make_bundle([0, 1, 2], name="CST left"))
        >>> seg.bundle("CST left").fibers.tolist()
        [0, 1, 2]
        """
        self._commit(_bundles.unlock(self._state, self.bundle(bundle)))

    def dissolve(self, bundle: Chosen) -> None:
        """Give up a tract, with its name and colour. Its fibers follow T and the cutoff again.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.dissolve(seg.start_tract(0, name="CST left"))
        >>> seg.tracts
        ()
        """
        self._commit(_bundles.dissolve(self._state, self.bundle(bundle)))

    def merge(self, *bundles: Chosen, drop_links: bool = False) -> None:
        """Join bundles. Loose ones are joined by must-links.

        With a tract among them, the result is the first named tract, and is locked if any was.

        Parameters
        ----------
        *bundles
            Two or more bundles, labels or names.
        drop_links
            Remove the cannot-links between them, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.merge(0, 1)
        >>> len(seg.bundles)
        2
        """
        self._commit(_merging.merge(self._state, map(self.bundle, bundles), drop_links=drop_links))

    def split(self, bundle: Chosen) -> None:
        """Divide a bundle by a cannot-link between its two main parts.

        The larger part of a tract keeps its name. A part that the cutoff would turn into outliers
        becomes a tract, as does the smaller part of a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.split(0)
        >>> len(seg.bundles)
        4
        """
        self._commit(_merging.split(self._state, self.bundle(bundle)))

    def name_groups(self) -> None:
        """Make a named tract of each group of the tractogram, in one step.

        A fiber that is in several groups goes to the smallest. Tracts stay as they are.

        Examples
        --------
        >>> import fibseg, numpy
        >>> from fibseg_samples.tiny import combs
        >>> fibers = combs()
        >>> fibers.groups["AF left"] = numpy.arange(4)
        >>> seg = fibseg.Segmentation(fibers)
        >>> seg.name_groups()
        >>> seg.bundle("AF left").fibers.tolist()
        [0, 1, 2, 3]
        """
        self._commit(_found.name_groups(self._state))

    # Inside a tract

    def sub_bundles(
        self, tract: Chosen, threshold: float = USUAL_THRESHOLD
    ) -> tuple[SubBundle, ...]:
        """Cluster the fibers of one tract, and change nothing.

        Parameters
        ----------
        tract
            The tract's bundle, its label or its name.
        threshold
            T in millimetres. A lower one gives finer sub-bundles.

        Returns
        -------
        tuple of SubBundle
            They hold each of the tract's fibers once. Any strays come last.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.make_bundle(range(24), name="CST left", lock=False)
        >>> [len(sub.fibers) for sub in seg.sub_bundles(tract, 14)]
        [10, 8, 6]
        """
        return _sub_bundles.divide(self._state, self.bundle(tract), threshold)

    def link_within(self, kind: str, i: int, j: int) -> None:
        """Say that two fibers of a tract are of one sub-bundle, or of two. Neither leaves it.

        Parameters
        ----------
        kind
            ``"must"`` or ``"cannot"``.
        i, j
            The fibers' numbers. `remove_link` takes the link away.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.make_bundle(range(24), name="CST left", lock=False)
        >>> seg.link_within("must", 0, 10)
        >>> [len(sub.fibers) for sub in seg.sub_bundles(tract, 14)]
        [18, 6]
        """
        self._commit(_sub_bundles.link(self._state, kind, i, j))

    def drop_sub_bundle(self, sub_bundle: SubBundle, *, drop_links: bool = False) -> None:
        """Take a sub-bundle out of its tract. Its fibers become loose.

        Parameters
        ----------
        sub_bundle
            One of `sub_bundles`.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.make_bundle(range(24), name="CST left", lock=False)
        >>> seg.drop_sub_bundle(seg.sub_bundles(tract, 14)[2])
        >>> len(seg.bundle(tract).fibers)
        18
        """
        self._commit(_sub_bundles.drop(self._state, sub_bundle, drop_links=drop_links))

    def keep_sub_bundle(self, sub_bundle: SubBundle, *, drop_links: bool = False) -> None:
        """Take all other fibers out of a sub-bundle's tract.

        Parameters
        ----------
        sub_bundle, drop_links
            As for `drop_sub_bundle`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.make_bundle(range(24), name="CST left", lock=False)
        >>> seg.keep_sub_bundle(seg.sub_bundles(tract, 14)[0])
        >>> len(seg.bundle(tract).fibers)
        10
        """
        self._commit(_sub_bundles.keep(self._state, sub_bundle, drop_links=drop_links))

    def make_part(self, tract: Chosen, fibers: ArrayLike, *, name: str) -> Bundle:
        """Name a part of a tract, to be measured and exported by itself. The tract stays whole.

        The part is a tract of its own, of copies that are appended to the case's fibers.

        Parameters
        ----------
        tract
            The tract's bundle, its label or its name.
        fibers
            Numbers or a mask, such as those of a sub-bundle or of `select`. Only the tract's count.
        name
            The part's name.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.make_bundle(range(24), name="CST left", lock=False)
        >>> part = seg.make_part(tract, seg.sub_bundles(tract, 14)[1].fibers, name="Hand left")
        >>> len(part.fibers), len(seg.bundle(tract).fibers)
        (8, 24)
        """
        self._commit(_sub_bundles.make_part(self._state, self.bundle(tract), fibers, name))
        return self.bundles[self._state.labels[-1]]

    # Adding, cutting and discarding fibers

    def add_fibers(self, fibers: Fibers) -> None:
        """Append loose fibers. The old ones keep their numbers, links and names.

        Parameters
        ----------
        fibers
            Fibers in the same millimetres as the case's.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_fibers(combs()[:2])
        >>> len(seg.fibers)
        26
        """
        if len(fibers):
            self._commit(
                Change(f"Add {len(fibers):,} fibers", self._state.with_more_fibers(fibers))
            )

    def discard(self, fibers: ArrayLike, *, drop_links: bool = False) -> None:
        """Take fibers out of their bundles, and keep them out: they are outliers at any T.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them. They keep their numbers.
        drop_links
            Remove their must-links, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.discard([4])
        >>> int(seg.labels[4])
        -1
        """
        self._commit(_fiber_edits.discard(self._state, fibers, drop_links=drop_links))

    def strays(self, bundle: Chosen, share: float) -> np.ndarray:
        """Return the fibers that stray most from the rest of a bundle. No linked one is among them.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        share
            The part of the bundle to return, from 0 to below 1.

        Returns
        -------
        numpy.ndarray
            Their numbers, the worst first. `remove_from_bundle` prunes them.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.strays(seg.make_bundle([*range(10), 20]), 0.1).tolist()
        [20]
        """
        return _fiber_edits.strays(self._state, self.bundle(bundle), share)

    def cut(
        self,
        bundle: Chosen,
        region: Region | Sphere | Volume | None = None,
        *,
        plane: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> int:
        """Cut a bundle's fibers short at a region or at a plane. The bundle becomes a tract.

        Each fiber keeps its longest stretch outside the region, or behind the plane. The cut fibers
        are appended to the case and take over the links, and the whole ones are discarded.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        region
            What is to be cut away.
        plane
            A point, and the direction in which everything is cut away.

        Returns
        -------
        int
            The number of fibers that were cut.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.cut(0, plane=((0, 0, 25), (0, 0, 1)))
        10
        >>> float(seg.fibers[seg.bundles[0].fibers].lengths.max())
        25.0
        """
        change, count = _fiber_edits.cut(self._state, self.bundle(bundle), region, plane)
        self._commit(change)
        return count

    @property
    def can_track(self) -> bool:
        """Whether the case has the scan's tensors or fiber orientations at hand."""
        return _tracking.can_track(self._images)

    def track_more(
        self,
        region: Region | Sphere | Volume,
        *,
        fibers: int = 1000,
        fa_stop: float | None = None,
        model: str | None = None,
        probabilistic: bool | None = None,
    ) -> np.ndarray:
        """Track fibers that start in a region, and add them as loose fibers.

        Parameters
        ----------
        region
            Where they start, in the scan's millimetres.
        fibers
            How many to add.
        fa_stop, model, probabilistic
            As for `fibseg.track`. The defaults are those that the case, or its tracts, came by.

        Returns
        -------
        numpy.ndarray
            The new fibers' numbers.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> len(seg.track_more(fibseg.Sphere((-25, -9, 6), 5), fibers=20))
        20
        """
        chosen = {
            "fibers": fibers,
            "fa_stop": fa_stop,
            "model": model,
            "probabilistic": probabilistic,
        }
        before = self._state
        self._commit(_tracking.track_more(before, self._images, self.provenance, region, chosen))
        return np.arange(len(before.fibers), len(self.fibers))

    def track_like(self, bundle: Chosen, *, fibers: int = 500) -> np.ndarray:
        """Track new fibers that run as a bundle's do, and add them to it. It becomes a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        fibers
            The most to add.

        Returns
        -------
        numpy.ndarray
            The new fibers' numbers.

        Examples
        --------
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> len(seg.track_like(0, fibers=10))
        10
        """
        before, bundle = self._state, self.bundle(bundle)
        self._commit(_tracking.track_like(before, self._images, self.provenance, bundle, fibers))
        return np.arange(len(before.fibers), len(self.fibers))

    # The atlas's tracts

    @property
    def atlas_overlay(self) -> Fibers | None:
        """Some fibers of the atlas as it was laid on this case, for checking the alignment."""
        return self._atlas_overlay if any(tract.status for tract in self.tracts) else None

    def find_tracts(
        self,
        atlas: "PathLike | Segmentation | Atlas | None" = None,
        *,
        only: str | Iterable[str] | None = None,
        on_found: _searching.OnFound = None,
    ) -> tuple[Tract, ...]:
        """Find an atlas's tracts in this case, in one step. Tracts that it has stay as they are.

        With the scan's fiber orientations at hand, each tract is tracked anew, and the lesions
        inform the alignment. Otherwise the case's own fibers are named.

        Parameters
        ----------
        atlas
            The atlas's file, a named case, or a labelled tractogram. The default is that of
            ``FIBSEG_ATLAS``, or else the installed one.
        only
            The codes of the tracts to seek, such as ``["CST_L", "AF_L"]``. The default is all.
        on_found
            Called for each tract as soon as it is finished.

        Returns
        -------
        tuple of Tract
            Every tract that was sought, with its status.

        Examples
        --------
        >>> from fibseg_samples.phantom import phantom_atlas
        >>> from fibseg_samples.tiny import phantom_case
        >>> seg = phantom_case()
        >>> [tract.name for tract in seg.find_tracts(phantom_atlas(), only="Corpus callosum")]
        ['Corpus callosum']
        """
        atlas, codes = load_atlas(atlas), _searching.listed_codes(only)
        search = _searching.search(
            self._state, self._images, self.provenance, atlas, codes, on_found
        )
        with self.step("Find the atlas's tracts"):
            if self.awaits_search:
                self._commit(Change("", _seeking_again.with_search(self._state, search.findings)))
            self.add_findings(search.findings, "", lock=False, from_scan="fod" in self.image_roles)
            self._note_search(search, atlas)
        sought = {key for one in search.findings for key in (one.code, one.name)}
        return tuple(tract for tract in self.tracts if {tract.code, tract.name} & sought)

    def extent(self, tract: Chosen) -> Volume | None:
        """Return where a tract may also run, beside its drawn fibers.

        Parameters
        ----------
        tract
            The tract's bundle, its label or its name.

        Returns
        -------
        Volume or None
            An image on the scan's grid: 1 in the drawn tract, above 0 in the rest of the possible
            extent, and 0 outside. None where no extent is known, as for a tractogram's tracts.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> print(fibseg.Segmentation(combs()).extent(0))
        None
        """
        bundle = self.bundle(tract)
        if (extent := self.extents.get(bundle.label)) is None:
            return None
        grids = _anatomy.scan_grids(self._state, self._images)
        return extent.image(
            self.fibers.take(bundle.fibers), grids[0] if grids else extent.leeway.grid
        )

    @property
    def extents(self) -> Mapping[int, Extent]:
        """The known extents, by the label of their tract. Each is made when it is asked for."""
        return _extents.Extents(self._state)

    def add_findings(
        self,
        findings: Sequence["Finding"],
        description: str,
        *,
        lock: bool,
        from_scan: bool = False,
    ) -> None:
        """Make a tract of each finding of a search, in one step."""
        state = _found.with_findings(self._state, findings, lock=lock, from_scan=from_scan)
        self._commit(Change(description, state))
        pass_on(_warnings.status_warnings(self.tracts))

    @property
    def awaits_search(self) -> bool:
        """Whether a lesion has come beside tracts that `search_again` could seek."""
        return "fod" in self._images.roles and bool(_seeking_again.to_seek(self._state))

    def search_again(self) -> SecondSearch | None:
        """Seek the tracts that await it, and change nothing. A copy may do so in another thread."""
        if not self.awaits_search or (atlas := self._atlas or _atlas_of(self.provenance)) is None:
            return None
        self._atlas, state = atlas, self._state
        known = {key for tract in atlas.tracts for key in (tract.code, tract.name)}
        if not (
            codes := [
                key for t in _seeking_again.to_seek(state) if (key := t.code or t.name) in known
            ]
        ):
            return None
        search = _searching.search(state, self._images, self.provenance, atlas, codes)
        return SecondSearch(search, state.lesion_shapes)

    def take_search(self, second: SecondSearch | None) -> None:
        """Take what `search_again` found, unless the lesions have changed since.

        It joins the step that changed the lesion, if that is still the last.
        """
        if second is None or second.lesions != self._state.lesion_shapes:
            return
        if (
            state := _seeking_again.with_search(self._state, second.search.findings)
        ) is self._state:
            return
        description = "Seek the tracts beside the lesion again"
        if not self._open_steps and self._history.last_changed_regions:
            description, self._history = self.history[-1], self._history.moved(-1)
        with self.step(description):
            self._commit(Change(description, state))
            self._note_search(second.search, self._atlas)
        pass_on(_warnings.status_warnings(self.tracts))

    # Images

    @property
    def images(self) -> dict[str, Path]:
        """The image files by role, such as ``fa`` or ``t1``. Set them freely; it is not undone."""
        return self._images.paths

    @images.setter
    def images(self, paths: dict[str, Path]) -> None:
        self._images.paths = paths

    @property
    def image_roles(self) -> list[str]:
        """The images that `image` can return, also those that have no file until the next save."""
        return [role for role in self._images.roles if role != SCAN_ROLE]

    @property
    def absent_images(self) -> dict[str, Path]:
        """The files that the case refers to, and that are missing or have changed."""
        return self._images.away

    @property
    def map_roles(self) -> list[str]:
        """The images that are measured in each bundle, also those that are absent."""
        return self._images.map_roles

    @property
    def alignments(self) -> dict[str, Alignment]:
        """How each aligned image lies on the scan, by role. The anatomy that came last is last."""
        return _anatomy.alignments(self._state, self._images)

    @property
    def anatomy_role(self) -> str:
        """The aligned image that exports are made for: the first, until you set another."""
        return _anatomy.anatomy_role(self._state, self._images)

    @anatomy_role.setter
    def anatomy_role(self, role: str) -> None:
        self._commit(_anatomy.choose_anatomy(self._state, self._images, role))

    def image(self, role: str) -> Volume:
        """Return an image as it lies in the scan's millimetres. An anonymous case blanks its face.

        Parameters
        ----------
        role
            One of `image_roles`.

        Returns
        -------
        Volume

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> role = seg.add_image(ramp(), role="fa")
        >>> seg.image("fa").data.ndim
        3
        """
        return _anatomy.placed_image(self._state, self._images, role)

    def placed_map(self, image: Volume) -> Volume:
        """Return a map in the scan's millimetres. It moves with an aligned image of its grid."""
        return _anatomy.placed_map(self._state, self._images, image)

    def original_image(self, role: str) -> Volume:
        """Return an image as it was opened: unmoved, and with the face in an anonymous case too."""
        return self._images.original(role)

    def add_image(
        self, image: PathLike | Volume, *, role: str | None = None, measure: bool = False
    ) -> str:
        """Add an image as it lies.

        Parameters
        ----------
        image
            A file, to which the case then refers, or a volume, which is written on saving.
        role
            What the case calls it. The default comes from the file's name, or is ``anatomy``.
            A role that you give replaces an image that is not aligned. Any other image stays, and
            the new one is numbered, as in ``t1 (2)``.
        measure
            Give its mean in each bundle, as for FA.

        Returns
        -------
        str
            The role.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_image(ramp(), role="x", measure=True)
        'x'
        >>> round(fibseg.measure(seg).rows()[0]["x_mean"])
        -36
        """
        role = _anatomy.add_image(self._state, self._images, image, role, measure=measure)
        self.images_changed.emit()
        return role

    def remove_image(self, role: str) -> None:
        """Forget an image, also one that is absent. Its file stays.

        Parameters
        ----------
        role
            The image's role.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.remove_image(seg.add_image(ramp()))
        >>> seg.image_roles
        []
        """
        images = self._images.copy()
        self._commit(_anatomy.remove_image(self._state, images, role), images)

    def add_anatomy(
        self,
        image: PathLike | Volume,
        *,
        role: str | None = None,
        aligned: bool = False,
        trust_anatomy: bool = False,
    ) -> Alignment:
        """Add a T1, T2, FLAIR or CT, and align it to the scan. Undo takes the alignment back.

        Parameters
        ----------
        image, role
            As for `add_image`, but no other image is ever replaced.
        aligned
            The image lies on the scan already, and is to be taken as it is.
        trust_anatomy
            Use it although it fits no better than another person's would. The report says so.

        Returns
        -------
        Alignment

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> print(seg.add_anatomy(ramp(), role="t1", aligned=True))
        taken as aligned already, on the user's word
        """
        images = self._images.copy()
        change = _anatomy.add_anatomy(
            self._state, images, image, role, aligned=aligned, trust=trust_anatomy
        )
        self._commit(change, images)
        return change.state.decisions.alignments[-1]

    def align(
        self, role: str = "t1", *, matrix: np.ndarray | None = None, trust_anatomy: bool = False
    ) -> Alignment:
        """Align an image rigidly to the scan. The masks that were drawn on it move with it.

        Parameters
        ----------
        role
            The image's role.
        matrix
            A 4×4 rigid matrix from the image's millimetres to the scan's, to use instead of a fit.
        trust_anatomy
            As for `add_anatomy`.

        Returns
        -------
        Alignment

        Examples
        --------
        >>> import fibseg, numpy
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> role = seg.add_image(ramp(), role="t1")
        >>> seg.align("t1", matrix=numpy.eye(4) + 10 * numpy.eye(4, k=3)).shift_mm
        10.0
        """
        self._commit(
            _anatomy.align(self._state, self._images, role, matrix=matrix, trust=trust_anatomy)
        )
        return self.alignments[role]

    # Regions and lesions

    @property
    def regions(self) -> tuple[Region, ...]:
        """The regions and lesions, in the scan's millimetres.

        Setting them is one step. A new mask on the original grid of an aligned image moves with
        that image; any other region is taken to be in the scan's millimetres.
        """
        return tuple(placed.region for placed in self._state.decisions.regions)

    @regions.setter
    def regions(self, value: Iterable[Region]) -> None:
        self._commit(_lesions.set_regions(self._state, self._images, value))

    @property
    def margin(self) -> float:
        """The safety margin around the lesions in millimetres; 0 for none. Setting it is a step."""
        return self._state.decisions.margin

    @margin.setter
    def margin(self, value: float) -> None:
        self._commit(_lesions.set_margin(self._state, value))

    @property
    def region_bases(self) -> tuple[str, ...]:
        """For each region, why it is believed to lie where it does."""
        return tuple(placed.basis for placed in self._state.decisions.regions)

    def add_lesion(
        self,
        mask: PathLike | Volume,
        *,
        name: str | None = None,
        kind: str | Mapping[int, str] | None = None,
        drawn_on: PathLike | None = None,
        aligned: bool = False,
        split: bool = False,
        mask_threshold: float | None = None,
        trust_anatomy: bool = False,
        role: str = "lesion",
    ) -> tuple[Region, ...]:
        """Add a lesion, in place of any that came from the same file.

        A mask on the scan's grid is taken as it lies. One on the grid of another image of the case
        moves with that image, which is aligned first if need be. A lesion that was drawn on some
        slices only is filled. The same step seeks the tracts beside it again, in a case that has
        the scan's orientations; a tract that you have corrected keeps its fibers.

        Parameters
        ----------
        mask
            A mask's file, or a volume. A probability map is cut at one half.
        name
            The default is the file's name.
        kind
            ``"tumour"``, ``"oedema"``, or ``""`` for unspecified; by default, what the name says.
            ``{1: "tumour", 4: "tumour", 2: "oedema"}`` makes a lesion of each kind of label.
        drawn_on
            The image that the mask was drawn on: a role, ``"scan"``, or a file, which is added.
            ``"dwi"`` and ``"reverse"`` are the series as acquired, whose masks are unwarped.
        aligned
            The mask, and the file ``drawn_on``, lie on the scan already.
        split
            Make a lesion of each label, such as tumour and oedema.
        mask_threshold
            From which value on the voxels count, in an image that is no mask.
        trust_anatomy
            As for `add_anatomy`.
        role
            Another role of a `Region`, for a mask that selects fibers.

        Returns
        -------
        tuple of Region
            The lesions, in the scan's millimetres.

        Raises
        ------
        InputError
            If it is not known where the mask lies in the scan.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> mask = fibseg.Volume(ramp().data == -20, ramp().affine)
        >>> (lesion,) = seg.add_lesion(mask, name="tumour", aligned=True)
        >>> fibseg.measure(seg).rows()[0]["lesion_distance_mm"]
        10.5
        """
        images = self._images.copy()
        change, lesions = _lesions.add_mask(
            self._state,
            images,
            mask,
            role,
            name=name,
            kind=kind,
            drawn_on=drawn_on,
            aligned=aligned,
            trust=trust_anatomy,
            split=split,
            threshold=mask_threshold,
            was_unwarped=(self.provenance.quality or {}).get("distortion_mm") is not None,
        )
        self._commit(change, images)
        return lesions

    def segment_lesion(
        self,
        inside: Iterable[ArrayLike] = (),
        outside: Iterable[ArrayLike] = (),
        *,
        name: str = "Tumour",
        image: str | None = None,
        kind: str | None = None,
    ) -> Region:
        """Segment a lesion in 3D from strokes. Further strokes under the same name mend it.

        Parameters
        ----------
        inside, outside
            Strokes in the lesion and beside it, each a list of points in the scan's millimetres.
            Cross every brightness that belongs to it, such as a bright rim and a dark core.
        name, kind
            As for `add_lesion`.
        image
            One of `image_roles`. The default is that of the earlier strokes, or the anatomy.

        Returns
        -------
        Region

        Examples
        --------
        >>> import fibseg
        >>> import numpy as np
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> bright = np.linalg.norm(np.indices((30, 30, 30)) - 15, axis=0) < 8
        >>> role = seg.add_image(fibseg.Volume(100.0 + 80 * bright, np.eye(4)), role="flair")
        >>> lesion = seg.segment_lesion([(9, 15, 15), (21, 15, 15)], name="Oedema", image=role)
        >>> lesion.kind, seg.history
        ('oedema', ['Segment Oedema'])
        """
        strokes = [*as_strokes(outside, inside=False), *as_strokes(inside, inside=True)]
        change, lesion = _segmenting.add_strokes(
            self._state, self._images, strokes, name, image, kind
        )
        self._commit(change)
        return lesion

    @property
    def strokes(self) -> dict[str, tuple[str, tuple[Stroke, ...]]]:
        """The image and the strokes of each lesion that `segment_lesion` can mend, by name."""
        regions = self._state.decisions.regions
        return {p.region.name: (p.stroked_on, p.strokes) for p in regions if p.strokes}

    # Function

    def add_activation(self, image: PathLike | Volume, *, registered_to: str | None = None) -> str:
        """Add an fMRI map. It moves with the anatomy in whose millimetres it lies.

        Parameters
        ----------
        image
            A t-map or z-map.
        registered_to
            The role of that anatomy, or ``"scan"``. A map on the grid of either needs none.

        Returns
        -------
        str
            The map's role.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> fibseg.Segmentation(combs()).add_activation(ramp(), registered_to="scan")
        'fmri'
        """
        role = _functional.add_activation(self._state, self._images, image, registered_to)
        self.images_changed.emit()
        return role

    def add_blob(
        self,
        image: str,
        point: ArrayLike,
        threshold: float,
        *,
        role: str = "through",
        name: str | None = None,
    ) -> Region:
        """Make a region of the blob of an fMRI map that lies at a point.

        Parameters
        ----------
        image
            The map's role.
        point
            A place in the blob, in the scan's millimetres.
        threshold
            From which value on the voxels count. A negative one keeps what lies below it.
        role, name
            Those of the `Region`.

        Returns
        -------
        Region

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> fmri = seg.add_activation(ramp(), registered_to="scan")
        >>> seg.add_blob(fmri, (-36, 0, 10), threshold=-30).name
        'Blob from -30'
        """
        change, region = _functional.add_blob(
            self._state, self._images, image, point, threshold, role, name
        )
        self._commit(change)
        return region

    def add_points(
        self,
        table: PathLike,
        *,
        recorded_on: PathLike | None = None,
        axes: str | None = None,
        columns: Sequence[str] | None = None,
        least_response: float | None = None,
        radius: float = 5.0,
        role: str = "through",
        name: str | None = None,
        trust_anatomy: bool = False,
    ) -> Region:
        """Make one region of balls around TMS points. It stops for what the table leaves open.

        Parameters
        ----------
        table
            A text table with columns x, y and z in millimetres.
        recorded_on
            The image whose millimetres those are: a role, ``"scan"``, or a file, which is added.
        axes
            ``"RAS"`` or ``"LPS"``, unless the table says so.
        columns
            Three titles, if the table has several sets of coordinates.
        least_response
            From which response on a point counts, if the table has responses. 0 takes all.
        radius
            That of each ball, in millimetres.
        role, name
            Those of the `Region`.
        trust_anatomy
            As for `add_anatomy`.

        Returns
        -------
        Region

        Examples
        --------
        >>> import fibseg
        >>> from pathlib import Path
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> _ = Path("hand.csv").write_text("x,y,z\\n36,0,10")
        >>> seg.add_points("hand.csv", recorded_on="scan", axes="LPS").name
        'TMS points'
        """
        images = self._images.copy()
        change, region = _functional.add_points(
            self._state,
            images,
            table,
            recorded_on=recorded_on,
            axes=axes,
            columns=columns,
            least_response=least_response,
            radius=radius,
            role=role,
            name=name,
            trust=trust_anatomy,
        )
        self._commit(change, images)
        return region

    # The plan

    @property
    def plan(self) -> tuple[Bundle, ...]:
        """The tracts that lead the report and fill the burned series, in their order.

        Set it to bundles, labels, codes or names, or to ``"all"``; that is one step. None restores
        the default: the surgical tracts at risk, or failing those the surgical tracts, all tracts,
        or the bundles.
        """
        return _plan.planned(self._state, lambda: self.risks)

    @plan.setter
    def plan(self, tracts: _plan.Planned) -> None:
        self._commit(_plan.set_plan(self._state, tracts))

    @property
    def chosen_plan(self) -> tuple[Tract, ...]:
        """The tracts that `plan` was set to, the missing ones too; none while it is the default."""
        return tuple(map(self._state.tract_with_id, self._state.decisions.plan))

    @property
    def risks(self) -> tuple[Risk, ...]:
        """The tracts that come, or may come, within `risk_distance`; the most urgent is first."""
        state, known = self._state, self._known_risks
        if known is None or known[0] is not state:
            known = self._known_risks = state, _risks.risks(state, self.atlas_overlay)
        return known[1]

    @property
    def risk_distance(self) -> float:
        """Within this of a lesion or a path, a tract is at risk: 10 mm, or a wider `margin`."""
        return _risks.risk_distance(self._state)

    @property
    def paths(self) -> tuple[SurgicalPath, ...]:
        """The surgical paths, each with a name of its own. Setting them is one step."""
        return self._state.decisions.paths

    @paths.setter
    def paths(self, paths: Iterable[SurgicalPath]) -> None:
        self._commit(_plan.set_paths(self._state, paths))

    def path_distances(
        self, path: SurgicalPath, bundles: Iterable[Chosen] | None = None
    ) -> tuple[PathDistance, ...]:
        """Measure how near the tracts come to a path, and at what depth.

        Parameters
        ----------
        path
            One of `paths`, or any other.
        bundles
            Bundles, labels or names. The default is the tracts, or without any the loose bundles.

        Returns
        -------
        tuple of PathDistance
            The nearest comes first.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> (near,) = seg.path_distances(fibseg.SurgicalPath((-60, 3, 9), (-45, 3, 9)), [0])
        >>> round(near.distance, 1), near.depth
        (5.8, 15.0)
        """
        usual = [bundle for bundle in self.bundles if bundle.tract] or self.bundles
        extents = self.extents
        found = (
            path_distance(self.fibers, bundle, path, extents.get(bundle.label))
            for bundle in (usual if bundles is None else map(self.bundle, bundles))
        )
        return tuple(sorted(found, key=lambda near: np.nan_to_num(near.distance, nan=np.inf)))

    # Warnings

    @property
    def warnings(self) -> list[str]:
        """What needs a look: notes on how the case was made, then what follows from its state.

        Add to the list freely; such notes are saved. The others go when their cause does.
        """
        notes, self._last_current = self._kept_notes(), self.current_warnings
        self._shown_warnings[:] = dict.fromkeys([*notes, *self._last_current])
        return self._shown_warnings

    @warnings.setter
    def warnings(self, messages: list[str]) -> None:
        self._shown_warnings = messages

    @property
    def current_warnings(self) -> list[Note]:
        """Those of `warnings` that follow from the case's state."""
        return list(_warnings.current_warnings(self._state, self._images))

    # History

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

    @property
    def revision(self) -> object:
        """A value that is equal for equal work. Undoing a step returns to the earlier value."""
        step, notes = self._history.steps[self._history.position], copy.deepcopy(self.details)
        return step, self.name, notes, self.provenance, self._images.revision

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
            changed = before.lesion_shapes != self._state.lesion_shapes
            if self._open_steps == 1 and self.seeks_at_once and changed:
                self.take_search(self.search_again())
        except BaseException:
            self._state = before
            raise
        finally:
            self._open_steps -= 1
        if not self._open_steps and self._state is not self._history.state:
            self._history = self._history.then(description, self._state)
            self.changed.emit()

    # The case as a whole

    def make_anonymous(self) -> None:
        """Forget the patient's name, id and scan date, and the title. It is not undone.

        Images and lesions that were called after their files get neutral names, and every image
        but the scan's maps keeps only the brain and 5 mm around it. The saved case refers to no
        file outside its folder, so a DICOM export from it needs ``identity``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.make_anonymous()
        >>> seg.name
        'Anonymous case'
        """
        if self._open_steps:
            raise InputError("make_anonymous cannot be part of a step")
        self._adopt(_saving.anonymous(self._contents()))
        self.images_changed.emit()
        self.changed.emit()

    def copy(self) -> Self:
        """Return a case that shares nothing changeable with this one, at next to no cost.

        Another thread may measure or save the copy while this one changes.

        Returns
        -------
        Segmentation

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.copy().must_link(0, 10)
        >>> len(seg.links)
        0
        """
        _ = self.bundles  # numbers its bundles now, so that both agree
        state = replace(self._state, clusterer=self._state.clusterer.copy())
        twin = type(self).__new__(type(self))
        twin._adopt(replace(self._contents().copy(), history=replace(self._history, state=state)))
        twin._atlas, twin.seeks_at_once = self._atlas, self.seeks_at_once
        return twin

    def save(self, path: PathLike) -> None:
        """Write the case file. Images that have no file yet go into ``NAME_images`` beside it.

        Parameters
        ----------
        path
            The file, whose name usually ends in ``.fibseg``.

        Raises
        ------
        InputError
            If someone else has saved to this file since the case was loaded from it or saved to it.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> fibseg.Segmentation(combs()).save("case.fibseg")
        """
        path = Path(path).resolve()
        self.save_staged(path, path.parent)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a case with the labels that it was saved with. Nothing is clustered until asked.

        Parameters
        ----------
        path
            A case file of this or of any earlier release.

        Returns
        -------
        Segmentation

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> fibseg.Segmentation(combs()).save("case.fibseg")
        >>> fibseg.Segmentation.load("case.fibseg")
        <Segmentation: 24 fibers, 3 bundles, 0 links>
        """
        case = cls.__new__(cls)
        case._adopt(_saving.read(path))
        pass_on(_warnings.absence_warnings(case._images))
        return case

    # For a folder of results, which is written in a staging folder and then moved

    def save_staged(self, path: Path, final_folder: Path) -> None:
        """Save the case, and refer to its images as they will lie from ``final_folder``."""
        images = path.with_name(f"{path.stem}_images")
        _saving.write(self._contents(), path, final_folder.resolve(), images)

    def save_with_images(
        self, path: Path, final_folder: Path, roles: Iterable[str] | None = None
    ) -> None:
        """Save a copy that holds all its images, or has its own files of these ``roles``."""
        contents = _saving.with_own_images(self._contents(), roles)
        images = path.with_name(f"{path.stem}_images")
        _saving.write(contents, path, final_folder.resolve(), images)

    def follow_move(self, staging_folder: Path, final_folder: Path) -> None:
        """Refer to the images that were written with the case at their final place."""
        self._images.relocate(staging_folder, final_folder.resolve())

    def descends_from(self, file: Path) -> bool:
        """Tell whether the case was loaded from, or saved to, this file as it is now."""
        return checksum(file) in set().union(*self._file_sums.values())

    @property
    def file_sums(self) -> dict[Path, set[str]]:
        """The checksums of each file as this case read or wrote it. `save` replaces no other."""
        return self._file_sums

    def _commit(self, change: Change | None, images: ImageStore | None = None) -> None:
        """Take a step. ``images`` is a copy of the case's own, to which the part may have added."""
        if images is not None and self._images.take_over(images):
            self.images_changed.emit()
        if change is not None:
            with self.step(change.description):
                before = self._state
                state = _extents.keeping_near_misses_out(before, change.state.following(before))
                self._state = _plan.following(before, _seeking_again.marking_unaware(before, state))

    def _move(self, by: int) -> None:
        if self._open_steps:
            raise InputError("undo and redo cannot be part of a step")
        self._history = self._history.moved(by)
        self._state = self._history.state
        self.changed.emit()

    def _note_search(self, search: "Search", atlas: "Atlas | None") -> None:
        to_atlas = None if search.to_atlas is None else search.to_atlas.tolist()
        self.provenance = self.provenance.replace(to_atlas=to_atlas)
        self._atlas_overlay = search.aligned if len(search.aligned) else None
        if atlas is not None:
            self._atlas = atlas
            self.provenance = self.provenance.replace(atlas=atlas.credit, atlas_file=atlas.file)

    def _kept_notes(self) -> list[str]:
        notes = [note for note in self._shown_warnings if note not in self._last_current]
        if not self.provenance.anonymous:
            return notes
        files = [*self.input_files, *map(Path, self.images.values())]
        return _anonymity.renamed_notes(notes, _anonymity.file_renamer(files))

    def _adopt(self, contents: _saving.Contents) -> None:
        self._history, self._state, self._open_steps = contents.history, contents.history.state, 0
        self._images, self._atlas_overlay = contents.images, contents.atlas_overlay
        self._images.sides_known = self.fibers.sides_known
        self.name, self.details, self.view = contents.name, contents.details, contents.view
        self.provenance, self.input_files = contents.provenance, contents.input_files
        self._shown_warnings, self._last_current = contents.notes, list[Note]()
        self._file_sums = contents.file_sums

    def _contents(self) -> _saving.Contents:
        return _saving.Contents(
            self._history,
            self._images,
            name=self.name,
            details=self.details,
            view=self.view,
            provenance=self.provenance,
            notes=self._kept_notes(),
            atlas_overlay=self._atlas_overlay,
            input_files=self.input_files,
            file_sums=self._file_sums,
        )


def load_atlas(atlas: "PathLike | Segmentation | Atlas | None") -> "Atlas":
    """Return this atlas, that of ``FIBSEG_ATLAS`` or the installed one. A named case serves too."""
    from fibseg.tracts.atlas import Atlas  # slow to import
    from fibseg.tracts.atlas.files import NO_ATLAS, atlas_path

    if isinstance(atlas, Atlas):
        return atlas
    if isinstance(atlas, Segmentation):
        return _searching.atlas_of_bundles(atlas.fibers, atlas.bundles, "the example")
    if (path := atlas_path(atlas)) is None:
        raise InputError(NO_ATLAS)
    if path.suffix.lower() != SUFFIX:
        return replace(Atlas.load(path), file=path.resolve())
    example = Segmentation.load(path)
    taught = _searching.atlas_of_bundles(example.fibers, example.bundles, f"{path}:")
    return replace(taught, file=path.resolve())


def _atlas_of(provenance: Provenance) -> "Atlas | None":
    """Return the atlas that a saved case's tracts were sought in, if it can still be had."""
    # The installed atlas may stand in only for itself, which its credit tells.
    for source in [*filter(None, [provenance.atlas_file]), *[None] * bool(provenance.atlas)]:
        with suppress(InputError):
            if (atlas := load_atlas(source)).credit == provenance.atlas:
                return atlas
    return None
