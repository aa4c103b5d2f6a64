"""From a scan, a tractogram or a case file to a case. The app and all commands come this way."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fibseg._base.errors import InputError, MissingFact, collect_warnings, silenced, warn
from fibseg._base.notes import Kind, Note
from fibseg.case import TRACKED_ROLES, Segmentation, listed_codes, load_atlas, unplaced_mask
from fibseg.data.fibers import Fibers
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.links import Links
from fibseg.data.protocol import ScanProtocol
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.case import SUFFIX
from fibseg.io.dicom import is_dicom
from fibseg.io.images import PathLike, image_stem, load_grid, load_mask
from fibseg.io.links import load_links
from fibseg.io.tables import read_rows
from fibseg.io.tractograms import load_tractograms, stem_of
from fibseg.pipeline.dicom_input import (
    SCAN_ROLE,
    ScanFiles,
    add_dicom_anatomy,
    add_dicom_lesions,
    add_series_as_anatomy,
    lend_identity,
    names_a_series,
    note_study,
    original_files,
    refuse_series_numbers,
    scan_files,
)
from fibseg.pipeline.measuring import named_maps, read_maps
from fibseg.pipeline.recipe import SCAN_OPTIONS, TRACKS, TRACTOGRAM_OPTIONS, Recipe
from fibseg.tracts.clustering.settings import clustering_settings

if TYPE_CHECKING:
    from fibseg.io.dicom import Series
    from fibseg.pipeline.tracking import Tracking
    from fibseg.tracts.atlas import Finding

OnFound = Callable[["Finding"], object] | None

_COMMON_STEMS = ("", "dwi", "dti", "data", "tracks", "fibers", "bundles")
_OF_THE_BOX = ("leave the box", "fibers miss")  # the case tells these from its state


class Opened(NamedTuple):
    """A scan in which nothing can be tracked gives no case; its ``tracking`` then says why."""

    case: Segmentation | None
    tracking: "Tracking"


def track_source(scan: PathLike, recipe: Recipe) -> "Tracking":
    """Track a scan that is an image file or a DICOM study."""
    settings = TrackingSettings(**recipe.tracking)
    with collect_warnings() as messages, scan_files(scan, recipe, with_anatomy=False) as files:
        tracking = _tracked(files, recipe, settings)
    return replace(tracking, warnings=messages)


def open_scan(scan: PathLike, recipe: Recipe, *, on_found: OnFound = None) -> Opened:
    """Track a scan and make its case. Nothing is written: the maps wait in the case.

    ``on_found`` is called for each named tract as soon as it is finished.
    """
    recipe.refuse(TRACTOGRAM_OPTIONS, scan, "tractogram files")
    settings = TrackingSettings(**recipe.tracking)
    with collect_warnings() as messages:
        recipe = _with_small_inputs_checked(recipe)
        with scan_files(scan, recipe) as files:
            _refuse_unplaced_lesions(files, recipe, settings)
            tracking = _tracked(files, recipe, settings)
            if not len(tracking.fibers):
                return Opened(None, tracking)
            case = _new_case(tracking.fibers, _scan_title(files), recipe)
            _note_scan(case, tracking, files, recipe)
            _furnish(case, recipe, on_found, files.choice.scan if files.choice else None)
    _keep_warnings(case, messages)
    return Opened(case, tracking)


def open_fibers(
    source: Fibers | PathLike | Sequence[Path], recipe: Recipe, *, on_found: OnFound = None
) -> Segmentation:
    """Make the case of some fibers or of one or more tractograms, or carry a case file further."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else _paths_in(source)
    title = paths[0] if paths else "fibers"
    recipe.refuse((*SCAN_OPTIONS, *recipe.tracking), title, "diffusion scans")
    is_case = len(paths) == 1 and paths[0].suffix.lower() == SUFFIX
    if is_case or not paths:
        recipe.refuse(TRACTOGRAM_OPTIONS, title, "tractogram files")
    with collect_warnings() as messages:
        refuse_series_numbers(title, recipe)
        recipe = _with_small_inputs_checked(recipe, clustering=not is_case)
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
        _furnish(case, recipe, on_found, None)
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


def _with_small_inputs_checked(recipe: Recipe, *, clustering: bool = True) -> Recipe:
    """Read first what is quick to read, so that a fault in it costs no wait."""
    if clustering:
        clustering_settings(**recipe.clustering)
    if isinstance(recipe.links, str | os.PathLike):
        read_rows(recipe.links)
    read_maps(named_maps(recipe.maps))
    for lesion in recipe.lesion_files:
        if not is_dicom(lesion):
            load_mask(lesion)
    if (anatomy := _anatomy_path(recipe)) and not is_dicom(anatomy):
        load_grid(anatomy)
    if not recipe.tracts:
        recipe.refuse(("atlas", "only"), "the atlas is not asked for", "finding tracts")
        return recipe
    atlas = load_atlas(recipe.atlas)
    atlas.chosen(listed_codes(recipe.only))
    return replace(recipe, atlas=atlas)


def _anatomy_path(recipe: Recipe) -> Path | None:
    return None if names_a_series(recipe.anatomy) else Path(str(recipe.anatomy))


def _refuse_unplaced_lesions(files: ScanFiles, recipe: Recipe, settings: TrackingSettings) -> None:
    """Ask before the tracking what the case would ask after it."""
    has_anatomy = _anatomy_path(recipe) or (files.choice and files.choice.anatomy)
    if recipe.aligned or has_anatomy or settings.orientation != "header":
        return
    for lesion in (lesion for lesion in recipe.lesion_files if not is_dicom(lesion)):
        try:
            with silenced():
                on_scan = is_same_place(load_grid(lesion), load_grid(files.image))
        except InputError:  # reading the scan says what is wrong with it
            return
        if not on_scan:
            raise unplaced_mask(lesion)


def _tracked(files: ScanFiles, recipe: Recipe, settings: TrackingSettings) -> "Tracking":
    from fibseg.pipeline.tracking import track_scan  # dipy is slow to import, and a case needs none

    given = {name: getattr(recipe, name) for name in ("bval", "bvec", "mask", "seed_mask")}
    tracking = track_scan(files.image, **given, reverse=files.reverse, settings=settings)
    if (
        (recipe.tracts or recipe.orientations)
        and len(tracking.fibers)
        and "fod" not in tracking.maps
    ):
        from fibseg.diffusion.orientations import fit_orientations  # slow to import

        orientations = fit_orientations(tracking.scan, tracking.maps["mask"], tracking.tensors)
        tracking.maps["fod"] = orientations.image
    if files.study and files.choice:  # the converted copies are private, and will soon be gone
        inputs = [path for path in tracking.inputs if not path.is_relative_to(files.image.parent)]
        originals = original_files(files.study, files.choice.scan)
        tracking = replace(tracking, inputs=(*inputs, *originals))
    return tracking


def _scan_title(files: ScanFiles) -> str:
    if files.study and files.choice:
        return files.choice.scan.identity.name or files.study.source.stem
    return _telling_name(files.image, image_stem(files.image))


def _note_scan(case: Segmentation, tracking: "Tracking", files: ScanFiles, recipe: Recipe) -> None:
    """Give the case the scan's maps and quality, and a DICOM study's patient and anatomy."""
    case.provenance = case.provenance.replace(
        tracking=tracking.settings.model_dump(),
        quality=tracking.quality.model_dump(mode="json") | ScanProtocol.of(tracking.scan).stored,
    )
    case.input_files += [path.resolve() for path in tracking.inputs]
    for role, volume in tracking.maps.items():
        case.add_image(volume, role=role)
    if not (files.study and files.choice):
        case.add_image(files.image, role=SCAN_ROLE)
        return
    note_study(case, files.study, files.choice.scan, SCAN_ROLE)
    if files.choice.anatomy:
        # The user's word that it is aligned covers only an anatomy that the user named.
        named, series = recipe.anatomy not in (None, "auto"), files.choice.anatomy
        try:
            add_series_as_anatomy(case, files.study, series, aligned=recipe.aligned and named)
        except MissingFact:
            if named:
                raise
            warn(
                Kind.POOR_FIT,
                f"{series.name} does not fit the scan, and is left out",
                way_out="--anatomy names another",
            )


def _new_case(fibers: Any, name: str, recipe: Recipe) -> Segmentation:
    links = _links(recipe, len(fibers))
    case = Segmentation(fibers, **recipe.clustering)
    case.add_links(links)
    case.name = name
    if recipe.anonymous:
        case.make_anonymous()
    return case


def _reopened(path: Path, recipe: Recipe) -> Segmentation:
    case, settings = Segmentation.load(path), dict(recipe.clustering)
    if recipe.anonymous:
        case.make_anonymous()
    if settings.pop("n_points", case.n_points) not in (
        case.n_points,
        clustering_settings().n_points,
    ):
        raise InputError(
            "a case keeps its n_points", about=path, way_out="start from the tractogram"
        )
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


def _furnish(case: Segmentation, recipe: Recipe, on_found: OnFound, scan: "Series | None") -> None:
    """Give a case the maps, anatomy, lesions and tracts of a recipe."""
    case.name = recipe.name or case.name
    texts = {
        key: text for key in ("author", "comment") if (text := getattr(recipe, key)) is not None
    }
    case.provenance = case.provenance.replace(**texts)
    case.input_files += recipe.files
    if recipe.identity:
        lend_identity(case, recipe.identity)
    for role, source in named_maps(recipe.maps).items():
        case.add_image(source, role=role, measure=True)
    alignment = None
    if (anatomy := _anatomy_path(recipe)) and is_dicom(anatomy):
        alignment = add_dicom_anatomy(case, anatomy, aligned=recipe.aligned, of=scan)
    elif anatomy:
        alignment = case.add_anatomy(anatomy, aligned=recipe.aligned)
    for lesion in recipe.lesion_files:
        if is_dicom(lesion):
            add_dicom_lesions(case, lesion, aligned=recipe.aligned, of=scan)
            continue
        # An image that is given with a mask on its grid is the one that the mask was drawn on.
        on_it = alignment is not None and is_part_of(load_grid(lesion), alignment.grid)
        drawn_on = alignment.role if alignment and on_it else recipe.drawn_on
        case.add_lesion(
            lesion, drawn_on=drawn_on, aligned=recipe.aligned, split=recipe.split_lesion
        )
    if recipe.margin is not None:
        case.margin = recipe.margin
    if recipe.tracts:
        case.find_tracts(recipe.atlas, only=recipe.only, on_found=on_found)


def _keep_warnings(case: Segmentation, messages: list[Note]) -> None:
    """Keep for the report what the making warned of."""
    known = list(case.warnings)
    notes = [m for m in messages if m not in known and not any(part in m for part in _OF_THE_BOX)]
    case.warnings = [*(without_folders(note, case.input_files) for note in notes), *known]


def _telling_name(path: Path, stem: str) -> str:
    """Files with names such as dwi.nii.gz are told apart by their folder."""
    return path.resolve().parent.name if stem.lower() in _COMMON_STEMS else stem
