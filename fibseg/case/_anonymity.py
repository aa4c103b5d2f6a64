"""Taking the patient out of a case: the names that came from files, and the face in its images."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, spatial

from fibseg._base.notes import Note
from fibseg.case._history import History, Step
from fibseg.case._images import Alignment, ImageStore
from fibseg.case._masks import PlacedRegion
from fibseg.case._state import State
from fibseg.data.fibers import Fibers
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE, names_activation
from fibseg.data.names import is_neutral, neutral, numbered_apart
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import image_stem
from fibseg.tracts.lesion import mask_on

_BEYOND_BRAIN_MM = 5.0
_CELL_MM = 2.0
_HULL_POINTS = 20_000


def neutral_names(history: History, images: ImageStore, *, maps_too: bool) -> dict[str, str]:
    """Return a new name for each image and region that is called after its file."""
    files = images.away | images.paths
    given = {role: path for role, path in files.items() if path not in images.anonymous_files}
    roles = [role for role, path in given.items() if image_stem(path) in role]
    roles += [role for role in images.roles if names_activation(role) and role not in roles]
    roles = [role for role in roles if maps_too or role not in images.measured]
    regions = (placed for step in history.steps for placed in step.decisions.regions)
    masks = {placed.region.name: placed.region.role for placed in regions if placed.named_by_file}
    taken, names = {*files, *images.roles, *MAP_KINDS, SCAN_ROLE}, dict[str, str]()
    for old, kind in [*((role, "image") for role in roles), *masks.items()]:
        if not is_neutral(old):
            usual = kind if kind in ("image", "lesion") else "region"
            names[old] = numbered_apart(neutral(old, usual), {*taken, *masks, *names.values()})
    return names


def renamed_history(history: History, names: Mapping[str, str]) -> History:
    rename = text_renamer(names)

    @cache  # the steps go on sharing what they shared
    def region(placed: PlacedRegion) -> PlacedRegion:
        name, image = (names.get(old, old) for old in (placed.region.name, placed.image))
        notes = tuple(note.reworded(about=name) for note in placed.notes)
        placed = replace(placed, stroked_on=names.get(placed.stroked_on, placed.stroked_on))
        return replace(
            placed, region=replace(placed.region, name=name), image=image, source="", notes=notes
        )

    @cache
    def alignment(old: Alignment) -> Alignment:
        return replace(old, role=names.get(old.role, old.role))

    def renamed(step: Step) -> Step:
        old = step.decisions
        decisions = replace(
            old,
            regions=tuple(map(region, old.regions)),
            alignments=tuple(map(alignment, old.alignments)),
            anatomy=names.get(old.anatomy, old.anatomy),
        )
        return Step(rename(step.description), decisions, step.change)

    steps = tuple(map(renamed, history.steps))
    state = replace(history.state, decisions=steps[history.position].decisions)
    return History(steps, history.position, state)


def renamed_values(value: Any, rename: Callable[[str], str]) -> Any:
    """Rename the keys and the strings of plain values, at any depth."""
    if isinstance(value, dict):
        return {rename(key): renamed_values(item, rename) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [renamed_values(item, rename) for item in value]
    return rename(value) if isinstance(value, str) else value


def text_renamer(names: Mapping[str, str]) -> Callable[[str], str]:
    # The parts of a lesion bear its file's name and a label, and its step the name alone.
    wholes = {re.sub(r" \(?\d+\)?$", "", old): new for old, new in names.items()}
    names = {**{old: new for old, new in wholes.items() if not is_neutral(old)}, **names}
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)(?:{either})(?!\w)")
    return lambda text: pattern.sub(lambda found: names[found[0]], text) if names else text


def file_renamer(files: Iterable[Path], names: Mapping[str, str] = {}) -> Callable[[str], str]:
    """Return what puts a neutral word in place of these files' names in a text."""
    names = dict(names)
    for file in files:
        stem = image_stem(file) if image_stem(file) != file.name else file.stem
        if not is_neutral(stem):
            names[file.name] = file.name.replace(stem, neutral(stem, "file"))
    return text_renamer(names)


def renamed_notes(notes: Iterable[str], rename: Callable[[str], str]) -> list[str]:
    records = (Note.of(note).record for note in notes)
    return [
        Note.of(r | {k: renamed_values(r[k], rename) for k in r.keys() - {"kind"}}) for r in records
    ]


def brain_only(state: State, images: ImageStore, role: str, matrix: np.ndarray) -> Volume:
    """Return an image that is blank beyond the brain and the lesions. ``matrix`` aligns it."""

    def cut() -> Volume:
        image, brain = images.original(role), _around_brain(state, images)
        kept = brain.resampled(Grid(image.grid.shape, matrix @ image.affine)).data > 1
        kept = kept.reshape(kept.shape + (1,) * (image.data.ndim - 3))
        return replace(image, data=np.where(kept, image.data, 0))

    shapes = tuple(state.lesion_shapes)
    return images.derived(role, (shapes, matrix.tobytes()), cut)


def _around_brain(state: State, images: ImageStore) -> Volume:
    """Return a smooth image that is above 1 in what may be shown."""
    role = next((role for role in ("mask", "fa") if role in images.roles), None)
    if role is None:
        brain = _hull(state.fibers)
    else:
        own = images.original(role)
        inside = own.grid.filled(ndimage.binary_fill_holes(np.nan_to_num(own.data) > 0))
        brain = inside.resampled(_box(own.grid.to_world(np.argwhere(inside.data))), order=0)
    inside = np.any(
        [brain.data, *(mask_on(r.shape, brain.grid).data for r in state.lesions)], axis=0
    )
    nearness = 1 + _BEYOND_BRAIN_MM - ndimage.distance_transform_edt(~inside, _CELL_MM)
    return Volume(nearness.clip(0), brain.affine)


def _hull(fibers: Fibers) -> Volume:
    """Without a scan, the brain is known only as far as its fibers reach."""
    points = fibers.points[:: len(fibers.points) // _HULL_POINTS + 1]
    points = points[np.isfinite(points).all(axis=1)]
    corners = (points[:, None] + _CELL_MM * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
    grid, hull = _box(corners), spatial.ConvexHull(corners)
    cells = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    inside = spatial.Delaunay(corners[hull.vertices], qhull_options="QJ").find_simplex(cells) >= 0
    return grid.filled(inside)


def _box(points: np.ndarray) -> Grid:
    """Return a grid around these points, with room for a lesion beside the brain."""
    low, high = points.min(axis=0) - 30, points.max(axis=0) + 30
    x, y, z = np.ceil((high - low) / _CELL_MM).astype(int)
    return Grid((x, y, z), np.block([[_CELL_MM * np.eye(3), low[:, None]], [np.zeros(3), 1]]))
