"""The object that the app, the commands and scripts all work through."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, pass_on
from fibseg._base.notes import Note
from fibseg.case import _stored, _version1
from fibseg.case._cluster_ids import ClusterIds
from fibseg.case._history import History
from fibseg.case._images import ImageStore, relative_path
from fibseg.case._provenance import Provenance
from fibseg.case._searching import Searching, atlas_from
from fibseg.case._state import Decisions, State
from fibseg.case._warnings import absence_warnings, current_warnings, fiber_warnings
from fibseg.data.fibers import Fibers
from fibseg.io.atomic import remove_abandoned
from fibseg.io.case import CaseFile, damaged_as_input_error, load_case, save_case
from fibseg.io.checksums import checksum
from fibseg.io.images import PathLike
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.settings import clustering_settings

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Atlas


class Segmentation(Searching):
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

    name: str
    _warnings: list[str]
    _current_warnings: list[Note]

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
        self._engine, self._ids = Engine(fibers, settings.n_points), ClusterIds()
        unclustered = State(Decisions(fibers, len(fibers), settings), np.empty(0, np.int32), {})
        self._start(History.starting(self._clustered(unclustered)), ImageStore())
        self.input_files += fibers.sources
        pass_on(fiber_warnings(fibers))

    def __repr__(self) -> str:
        counts = f"{len(self.fibers):,} fibers, {len(self.bundles)} bundles"
        return f"<Segmentation: {counts}, {len(self.links)} links>"

    @property
    def warnings(self) -> list[str]:
        """What needs a look: notes on how the case was made, then what follows from its state.

        Add to the list freely; such notes are saved. The others go when their cause does.
        """
        kept, self._current_warnings = self._kept_warnings(), self.current_warnings
        self._warnings[:] = dict.fromkeys([*kept, *self._current_warnings])
        return self._warnings

    @warnings.setter
    def warnings(self, messages: list[str]) -> None:
        self._warnings = messages

    @property
    def current_warnings(self) -> list[Note]:
        """Those of `warnings` that follow from the case's state."""
        return list(current_warnings(self))

    @property
    def revision(self) -> object:
        """A value that is equal for equal work. Undoing a step returns to the earlier value."""
        step, notes = self._history.steps[self._history.position], copy.deepcopy(self.details)
        return step, self.name, notes, self.provenance, self._images.revision

    def make_anonymous(self) -> None:
        """Forget the patient's name, id and scan date, and the title. It is not undone.

        The saved case no longer says where its DICOM study lies, so a DICOM export from it needs
        ``identity``. The images stay as they are, and a T1 shows the patient's face.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.make_anonymous()
        >>> seg.name
        'Anonymous case'
        """
        if not self.provenance.anonymous:
            self.name = "Anonymous case"
            self.provenance = self.provenance.replace(anonymous=True, patient=None)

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
        twin = type(self).__new__(type(self))
        twin._engine, twin._ids = self._engine, ClusterIds(self._ids.next_id)
        _ = self.bundles  # numbers its bundles now, so that both agree
        state = State(self._decisions, self._state.clusters, dict(self._state.numbers))
        twin._start(
            History(self._history.steps, self._history.position, state), self._images.copy()
        )
        twin.name, twin.provenance, twin._warnings = (
            self.name,
            self.provenance,
            self._kept_warnings(),
        )
        twin.details, twin.view = copy.deepcopy((self.details, self.view))
        twin._atlas_overlay = self._atlas_overlay
        twin.input_files, twin._file_sums = list(self.input_files), self._file_sums
        return twin

    def save(self, path: PathLike) -> None:
        """Write the case file. Images that have no file yet go into ``NAME_images`` beside it.

        Parameters
        ----------
        path
            The file, whose name usually ends in ``.fibseg``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> fibseg.Segmentation(combs()).save("case.fibseg")
        """
        path = Path(path).resolve()
        self._write(path, path.parent, path.with_name(f"{path.stem}_images"))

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
        case, folder = cls.__new__(cls), Path(path).resolve().parent
        with damaged_as_input_error(path):
            sha256 = checksum(Path(path))  # first: a later save must not pass for what was read
            stored = load_case(path)
            if stored.record["version"] == 1:
                stored = _version1.converted(stored, folder)
            record, history = stored.record, _stored.read_history(stored)
            case._start(history, ImageStore.from_records(record["images"], folder))
            case._ids, case.name = ClusterIds(int(record["next_id"])), str(record["name"])
            case.details, case.view = dict(record["details"]), dict(record["view"])
            case._warnings = [str(warning) for warning in record["warnings"]]
            case.provenance = Provenance(**record["provenance"])
            if "atlas_points" in stored.arrays:
                overlay = (stored.arrays[f"atlas_{part}"] for part in ("points", "offsets"))
                groups = {code: np.array(own) for code, own in record["atlas_groups"].items()}
                case._atlas_overlay = Fibers.from_flat(*overlay, groups=groups)
        if study := case.provenance.study:
            case.provenance = case.provenance.replace(study=(folder / study).resolve())
        case._engine = Engine(case.fibers, case.n_points, case._decisions.settled)
        case.input_files, case._file_sums = [Path(path).resolve()], {sha256}
        remove_abandoned(folder)
        pass_on(absence_warnings(case))
        return case

    def _start(self, history: History, images: ImageStore) -> None:
        self._history, self._state, self._images = history, history.state, images
        images.sides_known = self.fibers.sides_known
        self.name = ""
        self.details: dict[str, Any] = {}
        self.view: dict[str, Any] = {}
        self.provenance = Provenance()
        self.input_files: list[Path] = []
        self._warnings, self._current_warnings = [], []
        self._file_sums: set[str] = set()  # of the files that it was loaded from or saved to

    def _kept_warnings(self) -> list[str]:
        return [message for message in self._warnings if message not in self._current_warnings]

    def _write(self, path: Path, final_folder: Path, image_folder: Path) -> None:
        sources = [*self.input_files, *map(Path, self.images.values())]
        self._images.write_unsaved(image_folder, sources)
        record, arrays = _stored.history_record(self._history, self._ids.next_id)
        provenance = self.provenance.model_dump()
        if study := self.provenance.study:
            # The study's folder is often named after the patient.
            anonymous = self.provenance.anonymous
            provenance["study"] = None if anonymous else relative_path(study, final_folder)
        if overlay := self._atlas_overlay:
            arrays |= {"atlas_points": overlay.points, "atlas_offsets": overlay.offsets}
            record["atlas_groups"] = overlay.groups
        record |= {
            "name": self.name,
            "warnings": self._kept_warnings(),
            "details": self.details,
            "view": self.view,
            "provenance": provenance,
            "images": self._images.records(path.parent, final_folder),
        }
        save_case(CaseFile(record, arrays, self._history.steps[-1].decisions.fibers), path, sources)
        self._file_sums.add(checksum(path))


def load_atlas(atlas: "PathLike | Segmentation | Atlas | None") -> "Atlas":
    """Return this atlas, that of ``FIBSEG_ATLAS`` or the installed one. A named case serves too."""
    return atlas_from(atlas, Segmentation.load)
