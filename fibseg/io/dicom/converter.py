"""Running dcm2niix, which knows every vendor's DICOM and decodes compressed pixels."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.acquisition import B0_LIMIT, Acquisition
from fibseg.data.volume import Grid
from fibseg.io.dicom.plain_copies import copy_plainly

# dcm2niix also writes a copy with the trace volume, resampled copies, and overlays.
_BY_PRODUCTS = ("_ADC", "_Tilt", "_Eq", "_ROI")
_NOT_MAGNITUDE = {"ph", "phMag", "real", "imaginary"}
_DOUBT = re.compile(
    r"Validate vectors|please validate\.|Limited validation|Check bvecs|b-vectors|BVector"
    r"|vectors may have been removed|slices are flipped|spatial orientation|check orientation"
    r"|slice orientation|check voxel size|check slice thickness|check resulting images"
    r"|Check number of slices|Check sorted order|Invalid enhanced DICOM"
)
_FILE = re.compile(r"'?in[/\\]\d+\.dcm'?")


@dataclass(frozen=True)
class Stack:
    """One image that dcm2niix made of a series."""

    path: Path

    @cached_property
    def image(self) -> nib.Nifti1Image:
        return nib.Nifti1Image.from_filename(self.path, mmap=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The three sizes in space, and the number of volumes."""
        return (*self.image.shape, 1, 1)[:4]

    @cached_property
    def sidecar(self) -> dict[str, Any]:
        try:
            content = self.path.with_suffix(".json").read_text("utf-8", errors="replace")
            return json.loads(content, strict=False)
        except (OSError, ValueError):
            return {}

    @cached_property
    def table(self) -> np.ndarray | None:
        """A row for each volume: its b-value, then its vector."""
        try:
            columns = [np.loadtxt(self.path.with_suffix(e), ndmin=2) for e in (".bval", ".bvec")]
            return np.nan_to_num(np.vstack(columns).T)
        except (OSError, ValueError):
            return None

    @property
    def directions(self) -> int:
        """The number of different gradient directions."""
        if self.table is None:
            return 0
        vectors = self.table[self.table[:, 0] > B0_LIMIT, 1:].round(2)
        return len(np.unique(vectors[vectors.any(axis=1)], axis=0))

    @cached_property
    def is_unweighted(self) -> bool:
        """Whether all volumes are b0s. Where no table says otherwise, they are equally bright."""
        if self.table is not None and (self.table[:, 0] > B0_LIMIT).any():
            return False
        if self.shape[3] == 1:
            return True
        levels = np.asarray(self.image.dataobj[:, :, self.shape[2] // 2]).mean(axis=(0, 1))
        return bool(levels.min() > 0.8 * levels.max())

    @cached_property
    def acquisition(self) -> Acquisition:
        """Its vectors are in voxel axes, which series that are set up alike have in common."""
        x, y, z, _ = self.shape
        return Acquisition.of(Grid((x, y, z), self.image.affine), self.sidecar, self.table)


@dataclass(frozen=True)
class Output:
    """The magnitude images that dcm2niix made, the largest first, and what it printed."""

    folder: Path
    stacks: list[Stack]
    log: str
    failed: bool

    @property
    def doubts(self) -> list[str]:
        """dcm2niix's warnings on which way the image or its vectors lie."""
        lines = (line.removeprefix("Warning: ") for line in self.log.splitlines())
        found = (_FILE.sub("", line).strip(" .") for line in lines if _DOUBT.search(line))
        return list(dict.fromkeys(found))


def run_dcm2niix(
    files: Mapping[Path, Mapping[str, Any]], scratch: Path, *, as_one: bool = False
) -> Output:
    """Convert these files, each with its fields changed, in a new folder inside ``scratch``.

    With ``as_one``, slices make one image even if their exposure or thickness differs.
    """
    try:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / "in").mkdir()
        for count, (file, fields) in enumerate(files.items()):
            report("Converting DICOM", count / len(files))
            copy_plainly(file, folder / "in" / f"{count:06}.dcm", fields)
        # "-g i" ignores the user's own defaults. Relative paths keep clear of code pages.
        options = ["-g", "i", "-b", "y", "-ba", "y", "-z", "n", "-c", "", "-f", "s", "-o", "."]
        done = subprocess.run(
            [dcm2niix.bin, *options, *["-m", "y"] * as_one, "in"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        shutil.rmtree(folder / "in")
    except OSError as error:
        raise InputError(
            f"cannot convert DICOM in the temporary folder ({error})",
            way_out="free some space there, or set TMPDIR to another disk",
            kind=Kind.UNWRITABLE,
        ) from error
    stacks = [
        Stack(path)
        for path in sorted(folder.glob("*.nii"))
        if not any(mark in path.name for mark in _BY_PRODUCTS)
        and not _NOT_MAGNITUDE & set(path.stem.split("_"))
    ]
    stacks.sort(key=lambda stack: (-np.prod(stack.shape), -stack.sidecar.get("EchoTime", 0)))
    return Output(folder, stacks, done.stdout, done.returncode != 0)
