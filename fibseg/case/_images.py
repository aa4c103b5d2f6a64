"""A case's images: files that it refers to, and volumes that wait to be written."""

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case._packed_images import PackedImage
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE, header_of, measured_roles, names_activation
from fibseg.data.names import neutral
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import publish, scratch_folder
from fibseg.io.checksums import checksum
from fibseg.io.images import image_stem, load_grid, load_volume, save_volume
from fibseg.io.tables import safe_file_name

_ANATOMY_WORDS = {"t1": "t1w?|mprage|spgr", "flair": "flair", "t2": "t2w?", "ct": "ct"}


def role_of(path: Path) -> str:
    """Read an image's role from its file's name; any other image goes by that name."""
    stem = image_stem(path)
    if names_activation(stem):  # such as zstat1_in_T1, which is no T1
        return stem
    for role, words in _ANATOMY_WORDS.items():
        if re.search(rf"(?<![a-z0-9])({words})(?![a-z0-9])", stem, re.IGNORECASE):
            return role
    longest_first = sorted(MAP_KINDS, key=len, reverse=True)  # color_fa also ends in fa
    known = (r for r in longest_first if re.search(rf"(^|[\W_]){r}$", stem, re.IGNORECASE))
    return next(known, stem if stem != "dwi" else "dwi image")


@dataclass(frozen=True, eq=False)
class Alignment:
    """How an image lies on the scan. The image itself stays as it is.

    Attributes
    ----------
    role
        The image's role in the case, such as ``t1``.
    grid
        The image's own grid.
    matrix
        Takes a point in the image's millimetres to the scan's.
    fitted
        False if the user said that the image is aligned already.
    trusted
        True if it fits no better than another person's would, and is used on the user's word.
    """

    role: str
    grid: Grid
    matrix: np.ndarray
    fitted: bool = True
    trusted: bool = False

    @property
    def moved_grid(self) -> Grid:
        """The image's grid where it lies on the scan."""
        return Grid(self.grid.shape, self.matrix @ self.grid.affine)

    @property
    def shift_mm(self) -> float:
        """How far the image's middle moves."""
        middle = self.grid.to_world((np.array(self.grid.shape) - 1) / 2)
        return float(np.linalg.norm(self.matrix[:3, :3] @ middle + self.matrix[:3, 3] - middle))

    @property
    def turn_degrees(self) -> float:
        """By how much the image turns."""
        return float(np.degrees(np.arccos(np.clip((np.trace(self.matrix[:3, :3]) - 1) / 2, -1, 1))))

    def __str__(self) -> str:
        if not self.fitted:
            return "taken as aligned already, on the user's word"
        moved = f"aligned to the scan, by {self.shift_mm:.1f} mm and {self.turn_degrees:.1f}°"
        return moved + ", and this patient's only on the user's word" * self.trusted


class _Away(NamedTuple):
    """A file that was not there, or not the same, when the case was opened."""

    path: Path
    sha256: str


class _Unsaved:
    """An image without a file of its own: a volume, or one that came inside a case file."""

    def __init__(self, source: Volume | PackedImage) -> None:
        self._source, self.grid = source, source.grid
        self.written: dict[Path, Path] = {}  # by folder; autosave comes often

    @cached_property
    def volume(self) -> Volume:
        return self._source if isinstance(self._source, Volume) else self._source.unpacked()

    @cached_property
    def packed(self) -> PackedImage:
        return PackedImage.of(self._source) if isinstance(self._source, Volume) else self._source


class ImageStore:
    """``paths`` is the dictionary that users see and may change as ``Segmentation.images``."""

    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        self.sides_known = True  # else its maps are stored without orientation
        self.anonymous = False  # the names of its files then give no names
        self.anonymous_files: set[Path] = set()  # written with no face and no text
        self.measured: list[str] = []  # the roles of maps, beside the tensor's own
        self.inside = False  # the case file holds them itself, all but the diffusion scan
        self._unsaved: dict[str, _Unsaved] = {}
        self._away: dict[str, _Away] = {}
        self._sums: dict[Path, str] = {}  # as last seen, for a file that goes meanwhile
        self._affines: dict[Path, np.ndarray] = {}  # in place of a file's own
        self._read: dict[str, tuple[object, Volume]] = {}
        self._derived: dict[str, tuple[object, _Unsaved]] = {}

    def copy(self) -> "ImageStore":
        twin = ImageStore()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        twin._derived = self._derived  # shared, so that each autosave finds what the last one wrote
        return twin

    def take_over(self, twin: "ImageStore") -> bool:
        """Become what a copy has become, and tell whether any image differs."""
        differs, paths = (self.revision, self._away) != (twin.revision, twin._away), self.paths
        vars(self).update(vars(twin), paths=paths)  # users may hold on to that dictionary
        paths.clear()
        paths.update(twin.paths)
        return differs

    @property
    def roles(self) -> list[str]:
        """The images that can be read."""
        present = (role for role, path in self.paths.items() if os.path.exists(path))  # noqa: PTH110
        return list(dict.fromkeys([*present, *self._unsaved]))

    @property
    def away(self) -> dict[str, Path]:
        """The images that the case refers to, and that cannot be read now."""
        known = {role: away.path for role, away in self._away.items()} | self.paths
        roles = self.roles
        return {role: Path(path) for role, path in known.items() if role not in roles}

    @property
    def map_roles(self) -> list[str]:
        """The images that are measured in each bundle, also those that are away."""
        known = {*self.roles, *self.away}
        return [
            role for role in dict.fromkeys([*measured_roles(), *self.measured]) if role in known
        ]

    @property
    def revision(self) -> dict[str, object]:
        return {**self._unsaved, **self.paths}

    @property
    def _orientation(self) -> str | None:
        return None if self.sides_known else "unknown"

    def put(self, role: str, source: Path | Volume) -> None:
        self.remove(role)
        if isinstance(source, Volume):
            self._unsaved[role] = _Unsaved(source)
        else:
            self.paths[role] = source.resolve()

    def remove(self, role: str) -> None:
        for held in (self.paths, self._unsaved, self._away, self._read):
            held.pop(role, None)

    def original(self, role: str) -> Volume:
        if role not in self.roles:
            has = ", ".join(self.roles) or "none"
            raise InputError(
                f"the case has no image {role!r} at hand; it has {has}", kind=Kind.ABSENT_IMAGE
            )
        if role not in self.paths:
            return self._unsaved[role].volume
        path = Path(self.paths[role])
        stamp = path, path.stat().st_mtime_ns
        if role not in self._read or self._read[role][0] != stamp:
            volume = load_volume(path, orientation=self._orientation)
            if path in self._affines:
                volume = replace(volume, affine=self._affines[path])
            self._read[role] = stamp, volume
        return self._read[role][1]

    def grid(self, role: str) -> Grid:
        if role not in self.paths:
            return (self._unsaved.get(role) or self.original(role)).grid
        path = Path(self.paths[role])
        grid = load_grid(path, orientation=self._orientation)
        return replace(grid, affine=self._affines[path]) if path in self._affines else grid

    def name_after(self, name: str, fallback: str) -> str:
        """Return what the case calls something that a file would give this name."""
        return neutral(name, fallback) if self.anonymous else name

    def rename(self, names: Mapping[str, str]) -> None:
        for held in (self.paths, self._unsaved, self._away, self._read):
            items: Any = [(names.get(role, role), item) for role, item in held.items()]
            held.clear()
            held.update(items)
        self.measured = [names.get(role, role) for role in self.measured]

    def derived(self, role: str, inputs: object, make: Callable[[], Volume]) -> Volume:
        """Return what ``make`` gives of an image. It is kept while image and inputs stay."""
        key = self.original(role), inputs
        if role not in self._derived or self._derived[role][0] != key:
            self._derived[role] = key, _Unsaved(make())
        return self._derived[role][1].volume

    def put_derived(self, role: str) -> None:
        """Let what `derived` last gave take an image's place."""
        self.remove(role)
        self._unsaved[role] = self._derived[role][1]

    def hold_in_memory(self, role: str) -> None:
        """Part an image from its file, so that the next save writes it anew."""
        self.put(role, self.original(role))

    def pack(self) -> dict[str, PackedImage]:
        """Part the images from their files, and return them as a case file holds them."""
        for role in self.roles:
            if role in self.paths and role != SCAN_ROLE:
                self.hold_in_memory(role)
        return {role: held.packed for role, held in self._unsaved.items() if role not in self.paths}

    def put_packed(self, role: str, image: PackedImage, *, measured: bool) -> None:
        self._unsaved[role] = _Unsaved(image)
        self.measured += [role] * measured

    def write_unsaved(self, folder: Path, sources: Sequence[Path]) -> None:
        """Give each volume a file in this folder, and refer to that. No file is replaced."""
        for role, unsaved in list(self._unsaved.items()):
            if role in self.paths:
                continue
            if folder not in unsaved.written or not unsaved.written[folder].is_file():
                with scratch_folder(folder) as scratch:
                    file = scratch / "image.nii.gz"
                    text = header_of(role)
                    save_volume(
                        unsaved.volume, file, sides_known=self.sides_known, description=text
                    )
                    places = _places(folder, safe_file_name(role))
                    place = next(
                        p for p in places if not p.exists() or checksum(p) == checksum(file)
                    )
                    publish({file: place}, sources)
                unsaved.written[folder] = place
            self.put(role, path := unsaved.written[folder])
            self._read[role] = (self.paths[role], path.stat().st_mtime_ns), unsaved.volume

    def relocate(self, old: Path, new: Path) -> None:
        """Follow the files of a folder that has been moved."""
        for role, path in self.paths.items():
            if Path(path).is_relative_to(old):
                self.paths[role] = new / Path(path).relative_to(old)

    def records(self, folder: Path, final: Path) -> dict[str, dict[str, Any]]:
        """Describe the files for a case that is written in ``folder`` and will lie in ``final``."""
        files = {role: away for role, away in self._away.items() if role not in self.paths}
        for role, given in self.paths.items():
            if (path := Path(given).resolve()).is_file():
                self._sums[path] = checksum(path)
            files[role] = _Away(path, self._sums.get(path, ""))
        return {
            role: {
                "path": relative_path(path, folder if path.is_relative_to(folder) else final),
                "sha256": sha256,
                "affine": self._affines.get(path),
                "measured": role in self.measured,
                "anonymous": path in self.anonymous_files,
            }
            for role, (path, sha256) in files.items()
        }

    @classmethod
    def from_records(cls, records: dict[str, dict[str, Any]], folder: Path) -> "ImageStore":
        store = cls()
        for role, record in records.items():
            path, sha256 = (folder / record["path"]).resolve(), str(record["sha256"])
            if path.is_file() and sha256 in ("", checksum(path)):
                store.paths[role], store._sums[path] = path, sha256
            else:
                store._away[role] = _Away(path, sha256)
            if record["affine"] is not None:
                store._affines[path] = np.array(record["affine"], float).reshape(4, 4)
            if record["measured"]:
                store.measured.append(role)
            if record["anonymous"]:
                store.anonymous_files.add(path)
        return store


def relative_path(path: Path, folder: Path) -> str:
    # Windows has no relative path to another drive.
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def _places(folder: Path, stem: str) -> Iterator[Path]:
    return (folder / f"{stem}{f'-{n}' * (n > 1)}.nii.gz" for n in count(1))
