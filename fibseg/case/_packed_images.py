"""An image inside a case file. It is unpacked when it is first needed, and packed only once."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.volume import Grid, Volume

_MOST_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class PackedImage:
    """``content`` is zlib of the voxels. Nothing of a file's header is kept but the grid."""

    content: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    grid: Grid

    @classmethod
    def of(cls, volume: Volume) -> "PackedImage":
        content = np.frombuffer(zlib.compress(volume.data.tobytes(), 1), np.uint8)
        return cls(content, volume.data.shape, volume.data.dtype, volume.grid)

    @classmethod
    def from_record(cls, record: dict[str, Any], content: np.ndarray) -> "PackedImage":
        shape, dtype = tuple(map(int, record["shape"])), np.dtype(str(record["dtype"]))
        x, y, z = shape[:3]
        size = math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or min(shape) < 1 or size > _MOST_BYTES:
            raise ValueError("one of its images is no image, or is too large")
        affine = np.array(record["affine"], float).reshape(4, 4)
        return cls(content, shape, dtype, Grid((x, y, z), affine, int(record["space"])))

    @property
    def record(self) -> dict[str, Any]:
        voxels = {"shape": self.shape, "dtype": self.dtype.str}
        return voxels | {"affine": self.grid.affine, "space": self.grid.space}

    def unpacked(self) -> Volume:
        size = math.prod(self.shape) * self.dtype.itemsize
        try:
            voxels = bytearray(zlib.decompressobj().decompress(self.content.data, size))
            return self.grid.filled(np.frombuffer(voxels, self.dtype).reshape(self.shape))
        except (zlib.error, ValueError) as error:
            raise InputError(
                f"an image in the case file is damaged ({error})",
                way_out="open an earlier copy",
                kind=Kind.UNREADABLE,
            ) from error
