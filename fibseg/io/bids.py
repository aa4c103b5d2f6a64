"""Finding a scan's gradient files: beside it, or inherited as BIDS allows."""

import os
from collections.abc import Iterator
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg.io.images import image_stem


def find_gradients(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    return find_table(Path(path), "bval"), find_table(Path(path), "bvec")


def find_table(scan: Path, kind: str) -> Path:
    """Return the scan's file of this kind, ``bval`` or ``bvec``."""
    # Links stay unresolved: in a DataLad dataset they lead away from the gradient files.
    scan = Path(os.path.abspath(scan))  # noqa: PTH100
    stem = image_stem(scan)
    beside = {file.name.lower(): file for file in _files(scan.parent)}
    for name in (f"{stem}.{kind}", f"{stem}.{kind}s", f"{kind}s", f"{kind}s.txt"):
        if (scan.parent / name).is_file():
            return scan.parent / name
        if name.lower() in beside:
            return beside[name.lower()]
    for folder in _inheriting_from(scan):
        if found := _applicable(folder, stem, kind):
            return found
    raise InputError(
        f"{scan}: no {kind} file found; looked for {stem}.{kind} and {kind}s beside it, and for "
        f"one that it inherits by BIDS; put it there or name it with --{kind}"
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
        raise InputError(f"{folder}: {names} both apply to {stem}; name one with --{kind}")
    return None
