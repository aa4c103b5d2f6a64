"""A diffusion scan that is ready for the tensor fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fibseg._base.threads import spans, thread_map
from fibseg.data.gradients import Gradients
from fibseg.data.volume import Volume

_CACHED_VALUES = 500_000


@dataclass(frozen=True)
class ScanPart:
    """One of the series that a scan was joined from, and how it differs from the first."""

    name: str
    volumes: int
    may_be_reversed: bool = False  # no sidecar states the polarity
    has_other_echo: bool = False


@dataclass(frozen=True, eq=False)
class Scan:
    """A 4D image and its gradients.

    The columns of ``table_axes`` are the x, y and z of the gradient file in RAS+ axes, so that a
    fault can be named in the file's own terms. ``left_out`` numbers the file's volumes that the
    image no longer holds, and ``files`` are those that were read. A scan in several series has
    ``parts``, whose volumes are numbered on. The ``rescaled`` volumes had another gain.

    A copy of a large scan could fill memory, so it is changed in place. The image is the first
    volumes of ``store``, if there is one, whose others are room for a series that joins it.
    """

    image: Volume
    gradients: Gradients
    table_axes: np.ndarray
    name: str = "scan"
    left_out: tuple[int, ...] = ()
    files: tuple[Path, ...] = ()
    parts: tuple[ScanPart, ...] = ()
    rescaled: tuple[int, ...] = ()
    is_dicom: bool = False
    doubts: tuple[str, ...] = ()  # dcm2niix's
    store: np.ndarray | None = None

    @property
    def numbers(self) -> np.ndarray:
        """The number that each volume has in the file."""
        return np.delete(np.arange(len(self.gradients) + len(self.left_out)), list(self.left_out))

    @property
    def part_numbers(self) -> np.ndarray:
        """The part that each volume is from."""
        return np.searchsorted(np.cumsum([p.volumes for p in self.parts]), self.numbers, "right")

    @property
    def head_scale(self) -> float:
        """1 for a person. For a small animal, its field of view as a share of a person's."""
        grid = self.image.grid
        across = float((grid.voxel_size * grid.shape).max())
        return across / 200 if grid.voxel_size.min() < 0.6 and 2 < across < 80 else 1.0

    def keeping(self, volumes: np.ndarray) -> "Scan":
        """Return the scan of the volumes marked true. It takes over this one's memory."""
        if volumes.all():
            return self
        data = self.image.data
        for place, volume in enumerate(np.flatnonzero(volumes)):
            if place != volume:
                data[..., place] = data[..., volume]
        return replace(
            self,
            image=self.image.grid.filled(data[..., : volumes.sum()]),
            gradients=self.gradients.take(volumes),
            left_out=tuple(sorted([*self.left_out, *self.numbers[~volumes].tolist()])),
        )

    def mean(self, volumes: np.ndarray) -> Volume:
        """Average the volumes marked true, passing over values that are not finite and positive."""
        slices, mean = self.image.data.T, np.empty(self.image.grid.shape, np.float32, order="F")

        def average(span: slice) -> None:
            values = slices[volumes, span].astype(np.float32, copy=False)
            if not np.isfinite(values.max(initial=0)):
                values[~np.isfinite(values)] = 0
            counts = (np.maximum(values, 0, out=values) > 0).sum(axis=0, dtype=np.uint16)
            mean.T[span] = values.sum(axis=0) / np.maximum(counts, 1)

        thread_map(average, spans(slices.shape[1], 1 + _CACHED_VALUES // slices[:, 0].size))
        return self.image.grid.filled(mean)

    def finite_values(self) -> np.ndarray:
        """Return the values as float32, with a voxel's mean put in where one is not finite."""
        data = self.image.data.astype(np.float32, copy=False)
        for members in self.gradients.like_contrasts:
            if faulty := [n for n in members if not np.isfinite(data[..., n]).all()]:
                mean = self.mean(np.isin(np.arange(data.shape[3]), members)).data
                for number in faulty:
                    np.copyto(data[..., number], mean, where=~np.isfinite(data[..., number]))
        return data

    @cached_property
    def b0(self) -> Volume:
        return self.mean(self.gradients.is_b0)


@dataclass(frozen=True, eq=False)
class ReversedSeries:
    """The b0 of a series with reversed phase encoding, and the files that were read for it.

    ``axis`` is the scan's voxel axis of phase encoding, if a sidecar states it. ``readout_ratio``
    is how many times as far this series is bent as the scan. ``scan`` is the whole series, if it
    has weighted volumes that can join the scan's.
    """

    b0: Volume
    axis: int | None
    readout_ratio: float
    files: tuple[Path, ...]
    name: str
    scan: Scan | None = None


def is_signal(values: np.ndarray) -> np.ndarray:
    return (values > 0) & (values < np.inf)
