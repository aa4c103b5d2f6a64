"""The anatomy that results are written for, laid out as DICOM slices."""

import hashlib
import re
from functools import cached_property
from itertools import product

import nibabel as nib
import numpy as np
from pydicom.uid import generate_uid

from fibseg._base.errors import InputError
from fibseg.data.grids import is_same_image
from fibseg.data.volume import Grid, Volume
from fibseg.io.dicom.conversion import load_volume
from fibseg.io.dicom.headers import LPS
from fibseg.io.dicom.series import PlacedSlice, Series

_SAME_PLACE = 0.1  # voxels
_USUAL_AXES = {  # along a row and down a column in RAS+, by the axis across the slices
    0: [(0, -1, 0), (0, 0, -1)],
    1: [(-1, 0, 0), (0, 0, -1)],
    2: [(-1, 0, 0), (0, -1, 0)],
}


class Target:
    """A series of an open study, which gives the patient, the study and the anatomy.

    With ``image``, that is the anatomy. It shares the series' frame of reference if it is a copy
    of the series, or if ``same_frame`` says that it lies in the series' coordinates.
    """

    def __init__(
        self, series: Series, *, image: Volume | None = None, same_frame: bool = False
    ) -> None:
        self.series = series
        self._image = image
        self._same_frame = same_frame

    @cached_property
    def volume(self) -> Volume:
        """The anatomy, whose axes run along a row, down a column, and from slice to slice."""
        if self._image is None:
            return _turned(load_volume(self.series), self._axes_of_series)
        if self._has_voxels_of_series:
            return _turned(self._image, self._axes_of_series)
        return _upright(self._image)

    @property
    def grid(self) -> Grid:
        return self.volume.grid

    @property
    def is_ct(self) -> bool:
        return self._image is None and self.series.kind == "CT"

    @property
    def is_copy_of_series(self) -> bool:
        return self._image is None

    @property
    def is_in_frame_of_series(self) -> bool:
        return self._image is None or self._same_frame or self._has_voxels_of_series

    @property
    def study_uid(self) -> str:
        series = self.series
        return _kept_or_made(series.study_uid, "study", series.study_uid, *series.patient)

    @cached_property
    def frame_of_reference(self) -> str:
        """A new one follows from the image, so that exports made at different times share it."""
        series = self.series
        if self.is_in_frame_of_series:
            return _kept_or_made(series.frame_of_reference, "frame", self.study_uid, series.uid)
        content = hashlib.sha256(self.volume.data.tobytes() + self.grid.affine.round(3).tobytes())
        return generate_uid(entropy_srcs=[self.study_uid, content.hexdigest()])

    @cached_property
    def sources(self) -> dict[int, PlacedSlice]:
        """The frame of the series that each slice is, where the slices are the series' own."""
        if self._image is not None and not self._has_voxels_of_series:
            return {}
        frames = [frame for frame in self.series.frames if is_uid(frame.instance.uid)]
        positions = np.array([frame.plane.position for frame in frames]).reshape(-1, 3)
        sources: dict[int, PlacedSlice] = {}
        for frame, voxel in zip(frames, self.grid.to_voxels(positions * LPS), strict=True):
            if np.abs(voxel - (0, 0, round(voxel[2]))).max() < _SAME_PLACE:
                sources.setdefault(round(voxel[2]), frame)
        return sources

    @property
    def orientation(self) -> list[str]:
        return decimals((self.grid.affine[:3, :2] / self.grid.voxel_size[:2]).T * LPS)

    @property
    def pixel_spacing(self) -> list[str]:
        """Between rows, then between columns."""
        return decimals(self.grid.voxel_size[1::-1])

    @property
    def slice_spacing(self) -> str:
        """Measured square to the slices, as those of a tilted gantry need."""
        area = np.prod(self.grid.voxel_size[:2])
        return decimals(abs(np.linalg.det(self.grid.affine[:3, :3])) / area)[0]

    def position(self, index: int, pixel: tuple[int, int] = (0, 0)) -> list[str]:
        """Return where a slice's pixel of this column and row lies."""
        first = self.grid.to_world(np.array([0, 0, index])) * LPS
        if index in self.sources:  # the series' own digits, which some viewers compare
            first = self.sources[index].plane.position
        return decimals(first + self.grid.affine[:3, :2] @ pixel * LPS)

    @property
    def _axes_of_series(self) -> np.ndarray:
        assert self.series.orientation is not None  # or its image would have been refused
        return self.series.orientation.reshape(2, 3) * LPS

    @cached_property
    def _has_voxels_of_series(self) -> bool:
        """Whether the image was converted from the series. Another can have its grid too."""
        series = self.series
        if self._image is None or series.kind == "segmentation" or not series.frames:
            return False
        if series.stack is None:
            return False
        x, y, z, _ = series.stack.shape
        own = Grid((x, y, z), series.stack.image.affine)
        corners = own.to_voxels(_corners(self._image.grid))
        gaps = np.abs(corners[:, None] - own.to_voxels(_corners(own))).max(axis=2)
        is_alike = sorted(own.shape) == sorted(self._image.grid.shape)
        is_on_grid = is_alike and bool(gaps.min(axis=1).max() < _SAME_PLACE)
        return is_on_grid and is_same_image(self._image, load_volume(series))


def decimals(values: np.ndarray | float) -> list[str]:
    """Return numbers as text within DICOM's 16 characters."""
    return [f"{float(value) + 0.0:.9g}" for value in np.ravel(values)]


def is_uid(value: str) -> bool:
    return len(value) <= 64 and re.fullmatch(r"[0-9]+(\.[0-9]+)+", value) is not None


def _kept_or_made(uid: str, *seeds: str) -> str:
    """A UID cannot be left empty, so an anonymiser's placeholder becomes a UID, always the same."""
    return uid if is_uid(uid) else generate_uid(entropy_srcs=list(seeds))


def _corners(grid: Grid) -> np.ndarray:
    return grid.to_world(np.array(list(product(*((0, size - 1) for size in grid.shape)))))


def _turned(volume: Volume, in_plane: np.ndarray) -> Volume:
    """Swap and flip the axes, to run along these two directions and then along their normal."""
    wanted = np.eye(4)
    wanted[:3, :3] = np.vstack([in_plane, np.cross(*in_plane)])
    turn = nib.orientations.io_orientation(wanted @ volume.affine)
    affine = volume.affine @ nib.orientations.inv_ornt_aff(turn, volume.grid.shape)
    return Volume(nib.orientations.apply_orientation(volume.data, turn), affine)


def _upright(image: Volume) -> Volume:
    """Cut an image into axial slices, unless others have square pixels, which navigation wants."""
    if image.data.ndim != 3:
        raise InputError(
            "the anatomy is no grey 3D image", way_out="choose another for the DICOM exports"
        )
    cuts = [_turned(image, np.array(_USUAL_AXES[across], float)) for across in (2, 0, 1)]
    volume = next((cut for cut in cuts if np.ptp(cut.grid.voxel_size[:2]) < 1e-3), cuts[0])
    grid = volume.grid
    directions = grid.affine[:3, :3] / grid.voxel_size
    if np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):
        return volume
    # DICOM's rows and columns are at right angles, so a sheared image has to be resampled.
    left, _, right = np.linalg.svd(directions)
    axes = left @ right * grid.voxel_size
    corners = np.linalg.solve(axes, _corners(grid).T).T
    x, y, z = (int(size) + 1 for size in np.ceil(np.ptp(corners, axis=0)))
    square = nib.affines.from_matvec(axes, axes @ corners.min(axis=0))
    return Volume(np.nan_to_num(volume.data), volume.affine).resampled(Grid((x, y, z), square))
