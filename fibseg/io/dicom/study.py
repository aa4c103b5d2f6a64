"""A DICOM folder, zip, DICOMDIR or file, opened."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from pydicom.uid import RTStructureSetStorage

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Volume
from fibseg.io.atomic import scratch_folder
from fibseg.io.dicom import conversion
from fibseg.io.dicom.archive import MAX_FILES, unpack
from fibseg.io.dicom.choice import (
    Choice,
    anatomies_among,
    directions_in,
    is_reversed,
    lead_of,
    may_be_reversed,
    only,
    partners_among,
    parts_among,
    question,
    scans_among,
)
from fibseg.io.dicom.detection import PathLike, files_under, is_dicom_file, is_zip, split_series
from fibseg.io.dicom.headers import read_header, text
from fibseg.io.dicom.identity import SeriesReference
from fibseg.io.dicom.listing import list_series
from fibseg.io.dicom.segments import Segment, read_segments
from fibseg.io.dicom.series import Series, patient_of, require_same_patient
from fibseg.io.dicom.structure_sets import read_structures

Key = int | str


class Study:
    """The series in a folder or zip, which may be of several visits and patients.

    ``named`` is the series that the path itself named, by one of its files or as ``study.zip#5``.
    """

    def __init__(self, source: Path, series: list[Series]) -> None:
        self.source = source
        self.series = series
        self.named: Series | None = None

    def get(self, key: Key, keyword: str = "series") -> Series:
        """Return the series of this key, number or UID."""
        found = [one for one in self.series if str(key) in (one.key, str(one.number), one.uid)]
        if not found:
            raise InputError(
                f"it has no series {key}; it holds {self._contents()}",
                about=self.source,
                kind=Kind.UNREADABLE,
            )
        return only(found, f"number {key}", keyword)

    def find(self, reference: SeriesReference) -> Series:
        """Return the series that a case remembers."""
        found = [one for one in self.series if one.reference == reference]
        if len(found) != 1:
            raise InputError(
                f"{'several series claim' if found else 'no series has'} the UID of the case's "
                f"series {reference.number}",
                about=self.source,
                way_out="give the case's own study with --identity",
                kind=Kind.MISMATCH,
            )
        return found[0]

    def scans(self) -> list[Series]:
        """Return a series for each diffusion scan, and none for its other parts or its partner."""
        if self.named is not None and self.named.is_scan:
            return [lead_of(self.parts_of(self.named))]
        patient = self.named and self.named.patient
        return scans_among([one for one in self.series if patient in (None, one.patient)])

    def parts_of(self, scan: Series) -> tuple[Series, ...]:
        """Return the series of its own polarity that plainly make one scan with it, itself too."""
        return parts_among(self.series, scan)

    def key_of(self, scan: Series) -> str:
        """Return what `choose` and ``--series`` take for a whole scan, such as "601,701"."""
        return ",".join(one.key for one in self.parts_of(scan))

    def lead(self, keys: Key | Sequence[Key]) -> Series:
        """Return the series that stands for the scan of these keys."""
        return lead_of(self._get_all(keys))

    def propose(self) -> Choice | None:
        """Return the likeliest choice, for a user to confirm, or None if there is no scan."""
        if not (scans := self.scans()):
            return None
        scan = max(scans, key=lambda one: directions_in(self.parts_of(one)))
        partner = next(iter(partners_among(self.series, scan)), None)
        anatomy = next(iter(anatomies_among(self.series, scan)), None)
        reverse_parts = self.parts_of(partner) if partner else ()
        return Choice(scan, partner, anatomy, self.parts_of(scan), reverse_parts)

    def choose(
        self,
        series: Key | Sequence[Key] | None = None,
        reverse: Key | None = "auto",
        anatomy: Key | None = "auto",
    ) -> Choice:
        """Return the series given, and choose the others where that is plain.

        Several ``series``, also as in "601,701", make one scan. ``reverse`` and ``anatomy`` also
        take "none". An open choice raises `MissingFact`.
        """
        named = self._parts(series)
        first = next((one for one in named if one.is_weighted), named[0])
        opposite = [one for one in named if is_reversed(first, one)]
        if opposite and reverse in (None, "auto"):
            partner: Series | None = lead_of(opposite)
        else:
            partner = self._reverse(first, reverse, named)
        parts = tuple(one for one in named if one not in (*opposite, partner))
        scan, reverse_parts = lead_of(parts), []
        if partner:
            own = [] if partner in named else self.parts_of(partner)
            reverse_parts = [one for one in (partner, *opposite, *own) if one not in parts]
        elif unused := opposite or [
            one for one in self.series if series is None and is_reversed(scan, one) and one.is_scan
        ]:
            warn(
                Kind.LEFT_OUT,
                f"series {', '.join(one.key for one in unused)} has the reversed phase encoding "
                f"of {scan.short}, and is left out",
                way_out="without --reverse none, both make one scan",
            )
        anatomy_series = self._anatomy(scan, anatomy)
        return Choice(scan, partner, anatomy_series, parts, tuple(dict.fromkeys(reverse_parts)))

    def choose_anatomy(self, of: Series | None = None) -> Series:
        """Return the anatomy of a study that was given as such, for the scan ``of``."""
        found = [self.named] if self.named else anatomies_among(self.series, of)
        if not (found := found or anatomies_among(self.series, None)):
            raise InputError(
                f"no series is known as a T1, T2, FLAIR or CT; it holds {self._contents()}",
                about=self.source,
                way_out=f"name one as {self.source}#N",
                kind=Kind.UNREADABLE,
            )
        if of is not None:
            require_same_patient(of, found[0])
        return self._as_anatomy(only(found, "the anatomy", "anatomy", prefix=f"{self.source}#"))

    def choose_identity(self) -> Series:
        """Return a series that can lend its patient and study. All of one visit can."""
        if self.named:
            return self.named
        visits: dict[tuple, Series] = {}
        for one in (*anatomies_among(self.series, None), *self.series):
            visits.setdefault((one.patient, one.study_uid), one)
        role = "the source of the patient's identity"
        return only(list(visits.values()), role, "identity", prefix=f"{self.source}#")

    def convert(self, series: Series, *, needs_b0: bool = True) -> conversion.Converted:
        """Return the series as NIfTI files, which last until the study is closed."""
        return conversion.convert(series, needs_b0=needs_b0)

    def volume(self, series: Series) -> Volume:
        """Return the series as a 3D image; of several volumes, the first."""
        return conversion.load_volume(series)

    def segments(self, of: Series | None = None) -> list[Segment]:
        """Return the segments of the Segmentation or RT Structure Set, for the scan ``of``."""
        found = [self.named] if self.named else self.series
        if not (found := [one for one in found if one.kind == "segmentation"]):
            raise InputError(
                "this is no DICOM Segmentation or RT Structure Set",
                about=self.source,
                way_out="choose one, or a mask",
                kind=Kind.UNREADABLE,
            )
        if of is not None:
            found = [one for one in found if one.patient == of.patient] or found
            require_same_patient(of, found[0])
        series = only(found, "the lesion", "lesion", prefix=f"{self.source}#")
        is_one_file = any(one.path == self.source for one in series.instances)
        files = [self.source] if is_one_file else [one.path for one in series.instances]
        is_outlined = series.instances[0].sop_class == RTStructureSetStorage
        read = read_structures if is_outlined else read_segments
        return [segment for file in files for segment in read(file, series)]

    def drawn_on(self, segment: Segment) -> Series | None:
        """Return the series that a segment names as its image, if the study holds it."""
        digest = segment.drawn_on and segment.drawn_on.digest
        return next((one for one in self.series if one.reference.digest == digest), None)

    def anatomy_in_frame_of(self, segment: Segment) -> Series | None:
        frame = segment.frame_of_reference
        alike = [one for one in self.series if frame and one.frame_of_reference == frame]
        return next(iter(anatomies_among(alike, None)), None)

    def _contents(self) -> str:
        return ", ".join(f"{one.key} ({one.description}: {one.kind})" for one in self.series)

    def _get_all(self, keys: Key | Sequence[Key]) -> tuple[Series, ...]:
        words = re.findall(r"[^,\s]+", str(keys)) if isinstance(keys, int | str) else keys
        return tuple(dict.fromkeys(self.get(key) for key in words or [""]))

    def _parts(self, keys: Key | Sequence[Key] | None) -> tuple[Series, ...]:
        if keys is None:
            return self.parts_of(self._only_scan())
        parts = self._get_all(keys)
        for one in parts:
            require_same_patient(parts[0], one)
        if len(parts) == 1 and (own := parts[0]).kind == "diffusion":
            is_whole = own.is_scan and (own.acquisition is None or own.acquisition.has_b0)
            if is_whole or own.is_scan or own in self.scans():
                return parts if is_whole else self.parts_of(own)
        unfit = [one for one in parts if one.kind not in ("diffusion", "other")]
        if unfit or len(parts) == 1 or not directions_in(parts):
            one = (unfit or list(parts))[0]
            what = "computed by the scanner, and " if one.kind == "derived" else ""
            raise InputError(
                f"{one.name} is {what}no diffusion scan with six or more gradient directions",
                about=self.source,
                way_out=f"choose another of {self._contents()}",
                kind=Kind.UNREADABLE,
            )
        return parts

    def _only_scan(self) -> Series:
        if not (scans := self.scans()):
            raise InputError(
                "no series is a diffusion scan with six or more gradient directions; it holds "
                f"{self._contents()}",
                about=self.source,
                way_out="export the scan's original series, or name its parts with --series N,N",
                kind=Kind.UNREADABLE,
            )
        if len(scans) > 1:
            first = scans[0].acquisition
            joinable = len({(one.patient, one.study_uid) for one in scans}) == 1 and all(
                first and one.acquisition and first.has_voxels_of(one.acquisition) for one in scans
            )
            raise question(scans, "the diffusion scan", "series", joinable=joinable)
        return scans[0]

    def _reverse(self, scan: Series, key: Key | None, parts: Sequence[Series]) -> Series | None:
        if key == "none":
            return None
        if key is None or key == "auto":
            if partners := partners_among(self.series, scan):
                return only(partners, f"the reversed partner of series {scan.key}", "reverse")
            others = (one for one in self.series if one not in parts)
            if unsure := [one.key for one in others if may_be_reversed(scan, one)]:
                warn(
                    Kind.DISTORTION,
                    f"series {', '.join(unsure)} may be reversed to {scan.short}, but the files "
                    "do not say, so it is not used",
                    way_out="if it is, give its number with --reverse",
                )
            return None
        partner = self.get(key, "reverse")
        require_same_patient(scan, partner)
        if partner is scan or partner.kind not in ("diffusion", "other"):
            what = "the scan itself" if partner is scan else f"of the kind {partner.kind}"
            raise InputError(
                f"{partner.name} is {what}",
                about=self.source,
                way_out="give --reverse a b0 or diffusion series with the opposite phase encoding",
                kind=Kind.MISMATCH,
            )
        return partner

    def _anatomy(self, scan: Series, key: Key | None) -> Series | None:
        if key == "none":
            return None
        if key is None or key == "auto":
            found = anatomies_among(self.series, scan)
            # Another visit's image may be out of date, or, once anonymised, another patient's.
            if found and found[0].study_uid != scan.study_uid:
                raise question(found, "the anatomy, though of another visit", "anatomy")
            return only(found, "the anatomy", "anatomy") if found else None
        anatomy = self.get(key, "anatomy")
        require_same_patient(scan, anatomy)
        return self._as_anatomy(anatomy)

    def _as_anatomy(self, series: Series) -> Series:
        if series.kind == "segmentation":
            raise InputError(
                f"{series.name} is a Segmentation",
                about=self.source,
                way_out="choose an image",
                kind=Kind.UNREADABLE,
            )
        return series


@contextmanager
def open_study(path: PathLike) -> Iterator[Study]:
    """Open a DICOM folder, zip, DICOMDIR or file, with ``#N`` after it to name a series.

    A file brings the other files of its folder. Temporary copies are private, and are removed
    when the block ends.
    """
    source, key = split_series(path)
    source = source.absolute()
    # Closed by hand, so that an OSError of the caller's is not blamed on the temporary folder.
    cleanup = ExitStack()
    try:
        scratch = cleanup.enter_context(scratch_folder(tempfile.gettempdir()))
        study = Study(source, list_series(_files_of(source, scratch), source, scratch))
        if not study.series:
            raise InputError(
                "it holds no readable DICOM",
                about=source,
                way_out="choose the study's folder",
                kind=Kind.UNREADABLE,
            )
        study.named = study.get(key) if key else _series_of_file(study)
        yield study
    finally:
        cleanup.close()


def _is_index(path: Path) -> bool:
    return path.name.upper().startswith("DICOMDIR")


def _files_of(source: Path, scratch: Path) -> list[Path]:
    if not source.exists():
        raise InputError(
            "there is no such folder or file",
            about=source,
            way_out="check the path",
            kind=Kind.UNREADABLE,
        )
    if is_zip(source):
        return unpack(source, scratch)
    if source.is_dir() or _is_index(source):
        found = files_under(source if source.is_dir() else source.parent)
    else:
        found = filter(Path.is_file, sorted(source.parent.glob("*")))
    if len(files := list(islice(found, MAX_FILES + 1))) > MAX_FILES:
        raise InputError(
            f"it holds over {MAX_FILES:,} files",
            about=source,
            way_out="choose one study's folder",
            kind=Kind.TOO_LARGE,
        )
    return list(filter(is_dicom_file, files))


def _series_of_file(study: Study) -> Series | None:
    source = study.source
    if source.is_dir() or is_zip(source) or _is_index(source):
        return None
    header = read_header(source)
    uid, patient = text(header, "SeriesInstanceUID"), patient_of(header)
    for series in study.series:
        if series.patient == patient and any(one.series_uid == uid for one in series.instances):
            return series
    raise InputError(
        "the file is damaged, or no DICOM",
        about=source,
        way_out="choose the study's folder",
        kind=Kind.UNREADABLE,
    )
