"""One series of a study."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from PIL import Image
from pydicom import Dataset

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.acquisition import Acquisition
from fibseg.io.dicom.converter import Output, Stack, run_dcm2niix
from fibseg.io.dicom.headers import (
    Plane,
    frame_group,
    integer,
    number,
    numbers,
    plane_of,
    read_header,
    stated_places,
    text,
    weighting_of,
    words,
)
from fibseg.io.dicom.identity import Identity, SeriesReference, age_of, display_name, iso_date
from fibseg.io.dicom.kinds import (
    ANATOMY,
    SeriesKind,
    kind_from_header,
    kind_from_volumes,
    may_be_diffusion,
)
from fibseg.io.dicom.ordering import new_numbers

SAME_PLACE_MM = 0.05
FEWEST_VOLUMES = 7  # a b0 and six directions


@dataclass(frozen=True, eq=False)
class Instance:
    """One file of a series."""

    path: Path
    uid: str
    sop_class: str
    number: int | None
    frames: int
    size: tuple[int, int]  # columns and rows; zeros if it is no image
    plane: Plane | None  # None also where each frame has its own
    series_uid: str
    acquisition_number: int | None
    thickness: float
    weighting: tuple[str, ...]

    @classmethod
    def of(cls, path: Path, header: Dataset) -> Self:
        return cls(
            path,
            text(header, "SOPInstanceUID"),
            text(header, "SOPClassUID"),
            integer(header, "InstanceNumber"),
            integer(header, "NumberOfFrames") or 1,
            (integer(header, "Columns") or 0, integer(header, "Rows") or 0),
            plane_of(header),
            text(header, "SeriesInstanceUID"),
            integer(header, "AcquisitionNumber"),
            number(header, "SliceThickness") or 0,
            weighting_of(header),
        )


@dataclass(frozen=True, eq=False)
class PlacedSlice:
    """One slice: a file, or a frame of a file, counted from 0."""

    instance: Instance
    index: int
    plane: Plane


def patient_of(header: Dataset) -> tuple[str, str]:
    """Return what tells patients apart: the id, and the name whatever its case and commas."""
    name = display_name(text(header, "PatientName")).casefold()
    return text(header, "PatientID"), "".join(filter(str.isalnum, name))


class Series:
    """The files of one series. Its methods work for as long as its study is open.

    ``key`` is what a user calls it by: its number, with a letter if others have that number too.
    """

    def __init__(self, instances: list[Instance], source: Path, scratch: Path) -> None:
        self.instances = sorted(instances, key=lambda one: (one.number or 0, one.uid))
        self.source = source
        self.listed_files = 0  # by a DICOMDIR
        self._scratch = scratch
        self._middle = self.instances[len(instances) // 2]
        self.header = header = read_header(self._middle.path, whole=True)
        self.uid = text(header, "SeriesInstanceUID")
        self.number = integer(header, "SeriesNumber")
        self.key = str(self.number or 0)
        self.description = text(header, "SeriesDescription") or text(header, "ProtocolName")
        self.study_uid = text(header, "StudyInstanceUID")
        self.frame_of_reference = text(header, "FrameOfReferenceUID")
        self.image_type = {word.upper() for word in words(header, "ImageType")}
        self.patient = patient_of(header)
        self.identity = Identity(
            name=display_name(text(header, "PatientName")),
            id=text(header, "PatientID"),
            date=iso_date(text(header, "SeriesDate")) or iso_date(text(header, "StudyDate")),
        )
        self.reference = SeriesReference.to(self.uid, self.number)

    def __repr__(self) -> str:
        return f"<Series {self.key}: {self.description}>"

    @property
    def name(self) -> str:
        """What errors call it."""
        return self.short + (f" ({self.description})" if self.description else "")

    @property
    def short(self) -> str:
        """What warnings call it. They reach the report, which copies no text of a header."""
        return f"series {self.key}"

    @property
    def age(self) -> float | None:
        """The patient's age in years."""
        born = iso_date(text(self.header, "PatientBirthDate"))
        return age_of(text(self.header, "PatientAge"), born, self.identity.date)

    @cached_property
    def kind(self) -> SeriesKind:
        kind = kind_from_header(self.header, self.frame_count)
        planes = [instance.plane for instance in self.instances]
        planes += [plane_of(self.header, index) for index in range(self._middle.frames)]
        places = {tuple(plane.position.round(1)) for plane in planes if plane}
        repeats = self.frame_count >= FEWEST_VOLUMES * max(len(places), 1)
        if not may_be_diffusion(self.header, repeats):
            return kind
        if self.stack is None and not self.output.failed:  # it holds only phase images
            return "other"
        found = kind_from_volumes(self.header, self.stack)
        return found or ("other" if repeats and kind in ANATOMY else kind)

    @property
    def is_scan(self) -> bool:
        """Whether it was acquired for tensors, though it may have lost files or gradients since."""
        if self.kind != "diffusion":
            return False
        if (stack := self.stack) is None:
            return True
        lost_gradients = not stack.directions and not stack.is_unweighted
        is_scrambled = stack.shape[3] == 1 and self.most_volumes >= FEWEST_VOLUMES
        is_long = stack.shape[3] >= FEWEST_VOLUMES
        return stack.directions >= 6 or (lost_gradients and is_long) or is_scrambled

    @property
    def is_weighted(self) -> bool:
        return self.kind == "diffusion" and bool(self.stack and self.stack.directions)

    def looks_like(self, other: "Series") -> bool:
        """Tell from the headers alone whether the two have the same slices and echo time."""
        echoes = [number(one.header, "EchoTime") for one in (self, other)]
        return self._middle.size == other._middle.size and echoes[0] == echoes[1] is not None

    @property
    def most_volumes(self) -> int:
        """The most frames that lie in one place."""
        places = np.array([frame.plane.position for frame in self.frames]).reshape(-1, 3)
        return int(np.unique(places.round(1), axis=0, return_counts=True)[1].max(initial=0))

    @property
    def frame_count(self) -> int:
        return sum(instance.frames for instance in self.instances)

    @property
    def size(self) -> str:
        """Such as ``72×72×39×21``, or the number of files where they are no images."""
        if self.kind == "diffusion" and self.stack is not None:
            return "×".join(map(str, self.stack.image.shape))
        if all(self._middle.size):
            return "×".join(map(str, (*self._middle.size, self.frame_count)))
        return f"{len(self.instances)} file{'s' * (len(self.instances) != 1)}"

    @property
    def voxels(self) -> str:
        """Their size in mm, such as ``2×2×2.5``; empty if it is no image."""
        if self.kind == "diffusion" and self.stack is not None:
            sizes = list(self.stack.acquisition.grid.voxel_size)
        else:
            measures = frame_group(self.header, "PixelMeasuresSequence")
            if (
                self.kind == "segmentation"
                or (pixel := numbers(measures, "PixelSpacing", 2)) is None
            ):
                return ""
            stated = number(measures, "SpacingBetweenSlices") or number(measures, "SliceThickness")
            is_stack = not self.is_tiled and len(self.places) > 1
            sizes = [*pixel[::-1], np.median(self.gaps) if is_stack else abs(stated or 0)]
        return "×".join(f"{size:.3g}" for size in sizes if size)

    @property
    def b_values(self) -> str:
        """Such as ``0, 1000``; empty if it is no diffusion series."""
        if self.kind != "diffusion" or (acquired := self.acquisition) is None:
            return ""
        if not acquired.is_weighted and self.stack and not self.stack.is_unweighted:
            return "not stated"
        shells = [0] * acquired.has_b0 + np.unique(acquired.weighted.shells).tolist()
        return ", ".join(map(str, shells if len(shells) < 6 else [f"{shells[0]} to {shells[-1]}"]))

    @property
    def phase(self) -> str:
        """The phase encoding, such as ``AP`` for front to back, or ``A/P`` without its polarity."""
        if self.kind != "diffusion" or not (acquired := self.acquisition) or acquired.phase is None:
            return ""
        axis = int(np.abs(acquired.phase).argmax())
        ends = ("RL", "AP", "SI")[axis]
        if not acquired.has_polarity:
            return "/".join(ends)
        return ends if acquired.phase[axis] < 0 else ends[::-1]

    @property
    def acquisition(self) -> Acquisition | None:
        return self.stack.acquisition if self.stack else None

    @cached_property
    def output(self) -> Output:
        """What dcm2niix makes of the series, unchecked."""
        changes: dict[Instance, dict[str, Any]] = {one: {} for one in self.instances}
        if len({one.series_uid for one in self.instances}) > 1:
            uids = {"SeriesInstanceUID": self.uid, "StudyInstanceUID": self.study_uid}
            changes = {one: dict(uids) for one in self.instances}
        places = [[frame.instance for frame in place] for place in self.places]
        is_one_image = len(places) > 1 and len(places) == len(self.frames)
        renumbered = {}
        if self.frame_count == len(self.instances) and len(places) > 1 and not self.is_tiled:
            renumbered = new_numbers(places)
            if is_one_image and self.is_uneven:
                renumbered = {one: count for count, (one,) in enumerate(places, 1)}
        for one, new in renumbered.items():
            changes[one]["InstanceNumber"] = new
        files = {one.path: fields for one, fields in changes.items()}
        is_ct = text(self.header, "Modality") == "CT"
        return run_dcm2niix(files, self._scratch, as_one=is_one_image and (is_ct or self.is_uneven))

    @property
    def stack(self) -> Stack | None:
        return next(iter(self.output.stacks), None)

    @cached_property
    def frames(self) -> list[PlacedSlice]:
        """The slices, without any of another size or direction, such as a plan of the cuts."""
        frames = []
        # A file for each volume repeats the same places, whose parsing would take most of the time.
        parsed: dict[object, list[Plane | None]] = {}
        for instance in self.instances:
            planes = [instance.plane]
            if instance.plane is None or instance.frames > 1:
                stated = stated_places(instance.path) if len(self.instances) > 1 else ()
                key = (instance.frames, stated) if len(stated) > instance.frames else instance
                if key not in parsed:
                    is_read = instance is self._middle
                    header = self.header if is_read else read_header(instance.path, whole=True)
                    parsed[key] = [plane_of(header, index) for index in range(instance.frames)]
                planes = parsed[key]
            frames += [
                PlacedSlice(instance, index, plane) for index, plane in enumerate(planes) if plane
            ]
        if not frames:
            return []
        middle = frames[len(frames) // 2]
        return [
            frame
            for frame in frames
            if frame.instance.size == middle.instance.size
            and frame.plane.is_parallel_to(middle.plane)
        ]

    @cached_property
    def places(self) -> list[list[PlacedSlice]]:
        """The slices that lie in each place, by their files' numbers, from the lowest place up."""
        if not self.frames:
            return []
        heights = self._heights(self.frames)
        order = heights.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1)
        return [[self.frames[index] for index in sorted(group)] for group in groups]

    @cached_property
    def gaps(self) -> np.ndarray:
        """The distance from each place to the next, in mm."""
        return np.diff(self._heights([place[0] for place in self.places]))

    @property
    def is_uneven(self) -> bool:
        if self.is_tiled or len(self.places) < 3:
            return False
        return bool(np.ptp(self.gaps) > max(0.1 * np.median(self.gaps), SAME_PLACE_MM))

    @property
    def is_tiled(self) -> bool:
        """Whether each file shows a whole volume, as Siemens's mosaics and United Imaging's do."""
        is_grid = "VFRAME" in self.image_type and not self.frames and self.orientation is not None
        return is_grid or "MOSAIC" in self.image_type

    @property
    def orientation(self) -> np.ndarray | None:
        """The direction along a row, then that down a column, in LPS."""
        if self.frames:
            return self.frames[0].plane.orientation
        stated = frame_group(self.header, "PlaneOrientationSequence")
        return numbers(stated, "ImageOrientationPatient", 6)

    def _heights(self, slices: list[PlacedSlice]) -> np.ndarray:
        return np.array([one.plane.position for one in slices]) @ self.frames[0].plane.normal

    def checksum(self) -> str:
        """Return a digest of the files' content, whatever their names and wherever they lie."""
        digests = []
        for instance in self.instances:
            with instance.path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    def thumbnail(self, size: int = 96) -> np.ndarray | None:
        """Return the middle slice as grey bytes, or None if there is no picture to show.

        It is turned as radiologists see it: the patient's left is on the right.
        """
        if not all(self._middle.size) or self.kind == "segmentation":
            return None
        if self.kind == "diffusion":
            return _thumbnail(self.stack, size) if self.stack else None
        output = run_dcm2niix({self._middle.path: {}}, self._scratch)
        picture = _thumbnail(output.stacks[0], size) if output.stacks else None
        shutil.rmtree(output.folder)
        return picture


def require_same_patient(series: Series, other: Series) -> None:
    """Refuse ``other`` unless it names the patient of ``series``."""
    if series.patient != other.patient:
        raise InputError(
            f"{other.name} has another patient's name or id than {series.name}",
            about=other.source,
            way_out="choose a series of the same patient",
            kind=Kind.MISMATCH,
        )


def _thumbnail(stack: Stack, size: int) -> np.ndarray:
    image = stack.image
    data = np.asanyarray(image.dataobj[:, :, :, 0] if image.ndim > 3 else image.dataobj)
    if data.dtype.names:
        data = np.max([data[colour] for colour in data.dtype.names], axis=0)
    turn = nib.orientations.io_orientation(image.affine)
    data = nib.orientations.apply_orientation(np.atleast_3d(data), turn)
    extent = (np.linalg.norm(image.affine[:3, :3], axis=0) * stack.shape[:3])[turn[:, 0].argsort()]
    across = int(np.argmin(data.shape))
    picture = np.nan_to_num(data.take(data.shape[across] // 2, across).T[::-1, ::-1].astype(float))
    low, high = np.percentile(picture, [1, 99.5])
    grey = np.clip((picture - low) / (high - low or 1) * 255, 0, 255).astype(np.uint8)
    sides = np.delete(extent, across)
    width, height = (max(1, round(side / sides.max() * size)) for side in sides)
    return np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR))
