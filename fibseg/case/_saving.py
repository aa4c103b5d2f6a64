"""All that a case consists of, and its way into the case file and back."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind, Note
from fibseg.case import _anatomy, _anonymity, _stored, _version1, _version2
from fibseg.case._history import History
from fibseg.case._images import ImageStore, relative_path
from fibseg.case._packed_images import PackedImage
from fibseg.case._provenance import Provenance
from fibseg.data.fibers import Fibers
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE
from fibseg.io.atomic import locked, publish, remove_abandoned, scratch_folder
from fibseg.io.case import CaseFile, damaged_as_input_error, load_case, save_case
from fibseg.io.checksums import checksum
from fibseg.io.images import PathLike

_PLACES = ("study", "atlas_file")  # the paths in a case's provenance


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
    # The checksums that each file had when the case read or wrote it. Its copies share them.
    file_sums: dict[Path, set[str]] = field(default_factory=dict)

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
        places = {key: path for key in _PLACES if (path := getattr(provenance, key))}
        provenance = provenance.replace(
            **{k: (file.parent / p).resolve() for k, p in places.items()}
        )
        contents = Contents(
            _stored.read_history(stored),
            _images_of(stored, file.parent),
            name=str(record["name"]),
            details=dict(record["details"]),
            view=dict(record["view"]),
            provenance=provenance,
            notes=[Note.of(warning) for warning in record["warnings"]],
            atlas_overlay=_overlay(stored),
            input_files=[file],
            file_sums={file: {sha256}},
        )
    remove_abandoned(file.parent)
    contents.images.anonymous = provenance.anonymous
    # Version 2 left the names of files in an anonymous case.
    return anonymous(contents) if provenance.anonymous and record["version"] < 3 else contents


def anonymous(contents: Contents) -> Contents:
    """Return the case without its patient, and without the names that came from files."""
    twin, known = contents.copy(), contents.provenance
    names = _anonymity.neutral_names(twin.history, twin.images, maps_too=not known.anonymous)
    twin.images.anonymous = True
    twin.images.rename(names)
    if names or not known.anonymous:
        twin.history = _anonymity.renamed_history(twin.history, names)
    in_text = _anonymity.file_renamer(source_files(twin), names)
    series, view = _anonymity.renamed_values([known.series, twin.view], lambda n: names.get(n, n))
    quality = _anonymity.renamed_values(known.quality, in_text)
    return replace(
        twin,
        name=twin.name if known.anonymous else "Anonymous case",
        view=view,
        provenance=known.replace(anonymous=True, patient=None, series=series, quality=quality),
        notes=_anonymity.renamed_notes(twin.notes, in_text),
    )


def source_files(contents: Contents) -> list[Path]:
    return [*contents.input_files, *map(Path, contents.images.paths.values())]


def write(contents: Contents, path: Path, final_folder: Path, image_folder: Path) -> None:
    """Write the file at ``path``, with its references as they must be from ``final_folder``."""
    images, history, sources = contents.images, contents.history, source_files(contents)
    _refuse_if_saved_by_another(contents, path)
    if is_anonymous := contents.provenance.anonymous:
        images = _anonymous_images(contents, path, final_folder)
    packed = images.pack() if images.inside else {}
    if not images.inside:
        images.write_unsaved(image_folder, sources)
    if is_anonymous:
        images.anonymous_files |= set(images.paths.values())
    record, arrays = _stored.history_record(history)
    provenance = contents.provenance.model_dump()
    for key in _PLACES:  # a folder is often named after the patient
        place = None if is_anonymous else provenance[key]
        provenance[key] = place and relative_path(place, final_folder)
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
    if images.inside:
        record["packed_images"] = {
            role: image.record | {"measured": role in images.measured}
            for role, image in packed.items()
        }
    contents_of_images = {f"image{n}": image.content for n, image in enumerate(packed.values())}
    stored = CaseFile(record, arrays, history.steps[-1].decisions.fibers, contents_of_images)
    with scratch_folder(path.parent) as scratch:
        file = scratch / path.name
        save_case(stored, file)
        sha256 = checksum(file)
        with locked(path.with_name(f".{path.name}.lock")):
            _refuse_if_saved_by_another(contents, path)  # again, since writing takes a while
            publish({file: path}, sources)
    contents.file_sums.setdefault(final_folder / path.name, set()).add(sha256)


def _refuse_if_saved_by_another(contents: Contents, path: Path) -> None:
    known = contents.file_sums.get(path)
    if known and path.is_file() and checksum(path) not in known:
        raise InputError(
            "someone else has saved this case since it was opened here, and their work would be "
            "lost",
            about=path,
            way_out="save yours under another name",
            kind=Kind.WOULD_LOSE_WORK,
        )


def _anonymous_images(contents: Contents, path: Path, final_folder: Path) -> ImageStore:
    """Return images that are copies, unless their files lie with the case and betray nobody.

    The case itself goes on using the originals, which a DICOM export needs.
    """
    images, state = contents.images.copy(), contents.history.state
    folders = path.parent, final_folder

    def own_names(role: str) -> set[str]:
        """In a study, the maps have the case's own prefix."""
        return {f"{role}.nii.gz", f"{path.name.rpartition('case.')[0]}{role}.nii.gz"}

    def may_stay(role: str, file: Path) -> bool:
        lies_here = any(file.is_relative_to(folder) for folder in folders)
        is_plain = role in MAP_KINDS and file.parent in folders and file.name in own_names(role)
        return lies_here and (file in images.anonymous_files or is_plain)

    files = images.away | images.paths
    for role in (*images.away, *images.roles):
        if role in files and may_stay(role, Path(files[role]).resolve()):
            continue
        if role == SCAN_ROLE or role in images.away:
            images.remove(role)
            continue
        shown = _anatomy.unplaced_image(state, contents.images, role)
        if shown is contents.images.original(role):
            contents.images.derived(role, None, partial(contents.images.original, role))
        images.put_derived(role)
    return images


def with_own_images(contents: Contents, roles: Iterable[str] | None) -> Contents:
    """Return a copy whose images will be written anew, so no text of their headers goes along.

    Without ``roles``, the copy's file will hold all of them, and is without the diffusion scan.
    """
    twin = contents.copy()
    twin.input_files += map(Path, twin.images.paths.values())
    if roles is None:
        twin.images.inside = True
        twin.images.remove(SCAN_ROLE)
    for role in roles or ():
        twin.images.hold_in_memory(role)
    return twin


def _images_of(stored: CaseFile, folder: Path) -> ImageStore:
    images = ImageStore.from_records(stored.record["images"], folder)
    images.inside = "packed_images" in stored.record
    for number, (role, record) in enumerate(stored.record.get("packed_images", {}).items()):
        image = PackedImage.from_record(record, stored.arrays[f"image{number}"])
        images.put_packed(role, image, measured=bool(record["measured"]))
    return images


def _overlay(stored: CaseFile) -> Fibers | None:
    if "atlas_points" not in stored.arrays:
        return None
    groups = {code: np.array(own) for code, own in stored.record["atlas_groups"].items()}
    return Fibers.from_flat(
        stored.arrays["atlas_points"], stored.arrays["atlas_offsets"], groups=groups
    )
