"""All that a case consists of, and its way into the case file and back."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.notes import Note
from fibseg.case import _stored, _version1, _version2
from fibseg.case._history import History
from fibseg.case._images import ImageStore, relative_path
from fibseg.case._provenance import Provenance
from fibseg.data.fibers import Fibers
from fibseg.data.maps import SCAN_ROLE
from fibseg.io.atomic import remove_abandoned
from fibseg.io.case import CaseFile, damaged_as_input_error, load_case, save_case
from fibseg.io.checksums import checksum
from fibseg.io.images import PathLike


@dataclass(eq=False)
class Contents:
    """A case's history, and what undo leaves alone. The names are those of `Segmentation`."""

    history: History
    images: ImageStore = field(default_factory=ImageStore)
    name: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    view: dict[str, Any] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)
    notes: list[str] = field(default_factory=list)
    atlas_overlay: Fibers | None = None
    input_files: list[Path] = field(default_factory=list)
    file_sums: set[str] = field(default_factory=set)  # of the files read, or saved to

    def copy(self) -> "Contents":
        details, view = copy.deepcopy((self.details, self.view))
        return replace(
            self,
            images=self.images.copy(),
            details=details,
            view=view,
            notes=list(self.notes),
            input_files=list(self.input_files),
        )


def read(path: PathLike) -> Contents:
    file = Path(path).resolve()
    with damaged_as_input_error(path):
        sha256 = checksum(file)  # first: a later save must not pass for what was read
        stored = load_case(path)
        if stored.record["version"] == 1:
            stored = _version1.converted(stored, file.parent)
        if stored.record["version"] <= 2:
            stored = _version2.converted(stored)
        record, provenance = stored.record, Provenance(**stored.record["provenance"])
        if provenance.study:
            provenance = provenance.replace(study=(file.parent / provenance.study).resolve())
        contents = Contents(
            _stored.read_history(stored),
            ImageStore.from_records(record["images"], file.parent),
            name=str(record["name"]),
            details=dict(record["details"]),
            view=dict(record["view"]),
            provenance=provenance,
            notes=[Note.of(warning) for warning in record["warnings"]],
            atlas_overlay=_overlay(stored),
            input_files=[file],
            file_sums={sha256},
        )
    remove_abandoned(file.parent)
    return contents


def write(contents: Contents, path: Path, final_folder: Path, image_folder: Path) -> None:
    """Write the file at ``path``, with its references as they must be from ``final_folder``."""
    images, history = contents.images, contents.history
    sources = [*contents.input_files, *map(Path, images.paths.values())]
    images.write_unsaved(image_folder, sources)
    record, arrays = _stored.history_record(history)
    provenance = contents.provenance.model_dump()
    if study := contents.provenance.study:
        # The study's folder is often named after the patient.
        anonymous = contents.provenance.anonymous
        provenance["study"] = None if anonymous else relative_path(study, final_folder)
    if overlay := contents.atlas_overlay:
        arrays |= {"atlas_points": overlay.points, "atlas_offsets": overlay.offsets}
        record["atlas_groups"] = overlay.groups
    record |= {
        "name": contents.name,
        "warnings": [Note.of(note).record for note in contents.notes],
        "details": contents.details,
        "view": contents.view,
        "provenance": provenance,
        "images": images.records(path.parent, final_folder),
    }
    save_case(CaseFile(record, arrays, history.steps[-1].decisions.fibers), path, sources)
    contents.file_sums.add(checksum(path))


def with_own_images(contents: Contents, folder: Path, roles: Iterable[str] | None) -> Contents:
    """Return a copy whose images will be written anew, so no text of their headers goes along.

    Without ``roles``, the copy needs nothing outside the folder, and is without the diffusion scan.
    """
    twin = contents.copy()
    images = twin.images
    twin.input_files += map(Path, images.paths.values())
    if roles is None:
        roles = [r for r, p in images.paths.items() if not Path(p).resolve().is_relative_to(folder)]
        if SCAN_ROLE in roles:
            images.remove(SCAN_ROLE)
        roles = [role for role in roles if role in images.roles]
    for role in roles:
        images.hold_in_memory(role)
    return twin


def _overlay(stored: CaseFile) -> Fibers | None:
    if "atlas_points" not in stored.arrays:
        return None
    groups = {code: np.array(own) for code, own in stored.record["atlas_groups"].items()}
    return Fibers.from_flat(
        stored.arrays["atlas_points"], stored.arrays["atlas_offsets"], groups=groups
    )
