"""From a scan, a tractogram or a case file to a case. The app and all commands come this way."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fibseg._base.errors import InputError, collect_warnings
from fibseg.case import TRACKED_ROLES, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.case import SUFFIX
from fibseg.io.images import PathLike, image_stem, load_grid, load_mask
from fibseg.io.links import load_links
from fibseg.io.tables import read_rows
from fibseg.io.tractograms import load_tractograms, stem_of
from fibseg.tracts.clustering.settings import clustering_settings
from fibseg.workflow.kinds import TRACKS
from fibseg.workflow.measuring import named_maps, read_maps
from fibseg.workflow.recipe import SCAN_OPTIONS, TRACTOGRAM_OPTIONS, Recipe
from fibseg.workflow.tracking import Tracking, track_scan

_COMMON_STEMS = ("", "dwi", "dti", "data", "tracks", "fibers", "bundles")
_OF_THE_BOX = ("leave the box", "fibers miss")  # the case tells these from its state


class Opened(NamedTuple):
    """A scan in which nothing can be tracked gives no case; its ``tracking`` then says why."""

    case: Segmentation | None
    tracking: Tracking


def open_scan(scan: PathLike, recipe: Recipe) -> Opened:
    """Track a scan and make its case. Nothing is written: the maps wait in the case."""
    recipe.refuse(TRACTOGRAM_OPTIONS, scan, "tractogram files")
    settings, scan = TrackingSettings(**recipe.tracking), Path(scan)
    with collect_warnings() as messages:
        _check_small_inputs(recipe)
        files = {name: getattr(recipe, name) for name in ("bval", "bvec", "mask", "seed_mask")}
        tracking = track_scan(scan, **files, settings=settings)
        if not len(tracking.fibers):
            return Opened(None, tracking)
        case = _new_case(tracking.fibers, _telling_name(scan, image_stem(scan)), recipe)
        case.provenance = case.provenance.replace(tracking=settings.model_dump())
        case.input_files += [scan.resolve()]
        for role, volume in tracking.maps.items():
            case.add_image(volume, role=role)
        case.add_image(scan, role="dwi")
        _furnish(case, recipe)
    _keep_warnings(case, messages)
    return Opened(case, tracking)


def open_fibers(source: Fibers | PathLike | Sequence[Path], recipe: Recipe) -> Segmentation:
    """Make the case of some fibers or of one or more tractograms, or carry a case file further."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else _paths_in(source)
    title = paths[0] if paths else "fibers"
    recipe.refuse((*SCAN_OPTIONS, *recipe.tracking), title, "diffusion scans")
    is_case = len(paths) == 1 and paths[0].suffix.lower() == SUFFIX
    if is_case or not paths:
        recipe.refuse(TRACTOGRAM_OPTIONS, title, "tractogram files")
    with collect_warnings() as messages:
        _check_small_inputs(recipe, clustering=not is_case)
        if is_case:
            case = _reopened(paths[0], recipe)
        elif paths:
            options = {name: getattr(recipe, name) for name in TRACTOGRAM_OPTIONS}
            name = ", ".join(_telling_name(path, stem_of(path)) for path in paths)
            case = _new_case(load_tractograms(paths, **options), name, recipe)
        else:
            case = _new_case(source, "", recipe)
        if recipe.groups:
            case.name_groups()
        _furnish(case, recipe)
    _keep_warnings(case, messages)
    return case


def maps_beside(tractogram: Path) -> dict[str, Path]:
    """Return the maps that `fibseg track` wrote along with this file, by role."""
    if not tractogram.name.endswith(TRACKS):
        return {}
    prefix = tractogram.name.removesuffix(TRACKS)
    places = {role: tractogram.with_name(f"{prefix}{role}.nii.gz") for role in TRACKED_ROLES}
    return {role: place for role, place in places.items() if place.is_file()}


def without_folders(message: str, paths: Iterable[Path]) -> str:
    """Cut the folders of these files out of a message, as they may name the patient."""
    folders = {str(folder) for path in paths for folder in (path.parent, path.resolve().parent)}
    for folder in sorted(folders - {".", os.sep}, key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return message


def _paths_in(source: Any) -> list[Path]:
    is_list = isinstance(source, list | tuple) and all(isinstance(s, str | Path) for s in source)
    return [Path(path) for path in source] if is_list else []


def _check_small_inputs(recipe: Recipe, *, clustering: bool = True) -> None:
    """Read first what is quick to read, so that a fault in it costs no wait."""
    if clustering:
        clustering_settings(**recipe.clustering)
    if isinstance(recipe.links, str | os.PathLike):
        read_rows(recipe.links)
    read_maps(named_maps(recipe.maps))
    for lesion in recipe.lesion_files:
        load_mask(lesion)
    if isinstance(recipe.anatomy, str | os.PathLike):
        load_grid(recipe.anatomy)


def _new_case(fibers: Any, name: str, recipe: Recipe) -> Segmentation:
    links = _links(recipe, len(fibers))
    case = Segmentation(fibers, **recipe.clustering)
    case.add_links(links)
    case.name = "Anonymous case" if recipe.anonymous else name
    return case


def _reopened(path: Path, recipe: Recipe) -> Segmentation:
    case, settings = Segmentation.load(path), dict(recipe.clustering)
    if settings.pop("n_points", case.n_points) != case.n_points:
        raise InputError(f"{path}: a case keeps its n_points; start from the tractogram")
    if "consensus" in settings:
        settings.setdefault("method", clustering_settings(consensus=settings["consensus"]).method)
    for key in ("method", "distance", "consensus", "threshold", "min_size"):
        if key in settings:
            setattr(case, key, settings[key])
    case.add_links(_links(recipe, len(case.fibers)))
    return case


def _links(recipe: Recipe, fibers: int) -> Iterable[tuple[str, int, int]]:
    if isinstance(recipe.links, str | os.PathLike):
        return load_links(recipe.links, fibers)
    Links(links := list(recipe.links or ())).check_range(fibers, "fiber")
    return links


def _furnish(case: Segmentation, recipe: Recipe) -> None:
    """Give a case the maps, the anatomy and the lesions of a recipe."""
    case.name = recipe.name or case.name
    case.input_files += recipe.files
    for role, source in named_maps(recipe.maps).items():
        case.add_image(source, role=role, measure=True)
    if isinstance(recipe.anatomy, str | os.PathLike):
        case.add_anatomy(recipe.anatomy, aligned=recipe.aligned)
    for lesion in recipe.lesion_files:
        case.add_lesion(lesion, aligned=recipe.aligned, split=recipe.split_lesion)
    if recipe.margin is not None:
        case.margin = recipe.margin


def _keep_warnings(case: Segmentation, messages: list[str]) -> None:
    """Keep for the report what the making warned of."""
    known = list(case.warnings)
    notes = [m for m in messages if m not in known and not any(part in m for part in _OF_THE_BOX)]
    case.warnings = [*(without_folders(note, case.input_files) for note in notes), *known]


def _telling_name(path: Path, stem: str) -> str:
    """Files with names such as dwi.nii.gz are told apart by their folder."""
    return path.resolve().parent.name if stem.lower() in _COMMON_STEMS else stem
