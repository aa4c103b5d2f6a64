"""Finding a scan's gradient files and sidecars: beside it, or inherited as BIDS allows."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.gradients import holds_whole_table
from fibseg.io.images import PathLike, embedded_table, image_stem


def find_gradients(
    path: PathLike, bval: PathLike | None = None, bvec: PathLike | None = None
) -> tuple[Path, Path]:
    """Return the files of a scan's b-values and vectors, finding those that are not given.

    A ``.b`` file, or an image with the table in its header, is returned as both.
    """
    scan = Path(path)
    given = [Path(file) for file in (bval, bvec) if file]
    if len(given) == 1 and holds_whole_table(given[0]):
        return given[0], given[0]
    return Path(bval or _find_table(scan, "bval")), Path(bvec or _find_table(scan, "bvec"))


def load_sidecar(image: Path) -> tuple[dict[str, Any], list[Path]]:
    """Return what an image's JSON sidecars say, the nearest winning, and their files."""
    image, stem = _absolute(image), image_stem(image)
    found = [_applicable(folder, stem, "json") for folder in _inheriting_from(image)]
    own = image.with_name(f"{stem}.json")
    files = list(dict.fromkeys(file for file in (own, *found) if file and file.is_file()))
    fields: dict[str, Any] = {}
    for file in reversed(files):
        try:
            fields |= json.loads(file.read_bytes())
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"cannot be read as a JSON sidecar ({error})",
                about=file,
                way_out="correct it, or do without a reversed series with --reverse none",
                kind=Kind.UNREADABLE,
            ) from None
    return fields, files


def _absolute(path: Path) -> Path:
    # Links stay unresolved: in a DataLad dataset they lead away from the gradient files.
    return Path(os.path.abspath(path))  # noqa: PTH100


def _find_table(scan: Path, kind: str) -> Path:
    scan, stem = _absolute(scan), image_stem(scan)
    if ".nii" not in scan.name[len(stem) :].lower() and embedded_table(scan):
        return scan
    beside = {file.name.lower(): file for file in _files(scan.parent)}
    for name in (f"{stem}.{kind}", f"{stem}.{kind}s", f"{stem}.b", f"{kind}s", f"{kind}s.txt"):
        if (scan.parent / name).is_file():
            return scan.parent / name
        if name.lower() in beside:
            return beside[name.lower()]
    for folder in _inheriting_from(scan):
        if found := _applicable(folder, stem, kind):
            return found
    raise InputError(
        f"no {kind} file found; looked for {stem}.{kind} and {kind}s beside it, for {stem}.b, and "
        "for one that it inherits by BIDS",
        about=scan,
        way_out=f"put it there or name it with --{kind}",
        kind=Kind.UNREADABLE,
    )


def _files(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _inheriting_from(scan: Path) -> Iterator[Path]:
    """Yield the scan's folder and those above it, up to the root of its dataset."""
    for folder in scan.parents:
        yield folder
        inside = folder.name == "dwi" or folder.name.startswith(("sub-", "ses-"))
        if not inside or (folder / "dataset_description.json").exists():
            return


def _applicable(folder: Path, stem: str, kind: str) -> Path | None:
    """Return the file with the scan's suffix whose entities are all the scan's too."""
    *entities, suffix = stem.split("_")
    if not any(entity.startswith("sub-") for entity in entities):
        return None
    found = {}
    for file in _files(folder):
        *own, own_suffix = file.stem.split("_")
        if file.suffix.lower() == f".{kind}" and own_suffix == suffix and set(own) <= set(entities):
            found[file] = set(own)
    for file, own_entities in found.items():
        if all(other <= own_entities for other in found.values()):
            return file
    if found:
        names = " and ".join(file.name for file in found)
        way_out = "remove one" if kind == "json" else f"name one with --{kind}"
        raise InputError(f"{names} both apply to {stem}", about=folder, way_out=way_out)
    return None
