"""The stages from fibers to a finished case. After `cluster`, each adds to the case it is given."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation, Tract, raw_or_corrected
from fibseg.data import warps
from fibseg.data.fibers import Fibers
from fibseg.data.grids import is_part_of
from fibseg.data.links import Links
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region
from fibseg.data.volume import Grid
from fibseg.diffusion.settings import STEPPING
from fibseg.io.dicom import is_dicom
from fibseg.io.images import load_grid
from fibseg.io.links import load_links
from fibseg.io.participants import listed_age
from fibseg.pipeline import dicom_input
from fibseg.pipeline.dicom_lesions import add_dicom_lesions
from fibseg.pipeline.further_maps import anonymous_maps, named_maps
from fibseg.pipeline.inputs import anatomy_path, files_of, has_two_raw_scans, paths_of
from fibseg.pipeline.lesion_kinds import lesion_kinds
from fibseg.pipeline.recipe import Recipe
from fibseg.pipeline.scan_files import ScanFiles
from fibseg.pipeline.tracking import Tracking
from fibseg.tracts.clustering.settings import clustering_settings

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Finding

OnFound = Callable[["Finding"], object] | None


@dataclass(frozen=True, eq=False)
class Placed:
    """The anatomy that the recipe names as a file or folder, and its lesions, on the scan."""

    anatomy: Alignment | None
    lesions: tuple[Region, ...]


def cluster(fibers: Fibers, recipe: Recipe, title: str = "") -> Segmentation:
    """Make the case of some fibers, with the recipe's clustering and links."""
    links = _links(recipe, len(fibers))
    case = Segmentation(fibers, **recipe.clustering)
    case.add_links(links)
    case.name = title
    if recipe.anonymous:
        case.make_anonymous()
    return case


def cluster_again(path: Path, recipe: Recipe) -> Segmentation:
    """Open a case file, and take the recipe's clustering and links as further steps."""
    case, settings = Segmentation.load(path), dict(recipe.clustering)
    if recipe.anonymous:
        case.make_anonymous()
    n_points = settings.pop("n_points", case.n_points)
    if n_points not in (case.n_points, clustering_settings().n_points):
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


def record_scan(case: Segmentation, tracking: Tracking, files: ScanFiles, recipe: Recipe) -> None:
    """Give the case the scan's maps and quality, and a DICOM study's patient."""
    case.provenance = case.provenance.replace(
        tracking=tracking.settings.model_dump(),
        stepping={name: value for name, value in recipe.tracking.items() if name in STEPPING},
        quality=tracking.quality.model_dump(mode="json"),
        age=files.choice.scan.age if files.choice else listed_age(files.image.absolute()),
    )
    case.input_files += [path.resolve() for path in tracking.inputs]
    for role, volume in tracking.maps.items():
        case.add_image(volume, role=role)
    if files.study and files.choice:
        digests = {
            s.short: s.reference.digest for s in (*files.choice.parts, *files.choice.reverse_parts)
        }
        places = {
            digests[name]: list(at) for name, at in tracking.places.items() if name in digests
        }
        dicom_input.note_study(case, files.study, files.choice.scan, SCAN_ROLE, places=places)
    else:
        case.add_image(files.image, role=SCAN_ROLE)
    if case.provenance.anonymous:
        case.make_anonymous()  # again, as the quality's sentences can name the scan's files


def describe(case: Segmentation, recipe: Recipe) -> None:
    """Give the case its title and the report's texts, and tell it which files it rests on."""
    case.name = recipe.name or case.name
    facts = {"author": recipe.author, "comment": recipe.comment, "age": recipe.age}
    given = {key: fact for key, fact in facts.items() if fact is not None}
    case.provenance = case.provenance.replace(**given)
    case.input_files += files_of(recipe)


def place(case: Segmentation, recipe: Recipe, files: ScanFiles | None = None) -> Placed:
    """Lay the anatomy, the further maps and the lesions on the scan, whose ``files`` these are."""
    scan = files.choice.scan if files and files.choice else None
    if files:
        _place_anatomy_of_study(case, recipe, files)
    if recipe.identity:
        dicom_input.lend_identity(case, recipe.identity)
    maps = anonymous_maps(recipe.maps) if case.provenance.anonymous else named_maps(recipe.maps)
    for role, source in maps.items():
        case.add_image(source, role=role, measure=True)
    anatomy = None
    if (path := anatomy_path(recipe)) and is_dicom(path):
        anatomy = dicom_input.add_dicom_anatomy(
            case, path, aligned=recipe.aligned, trust_anatomy=recipe.trust_anatomy, of=scan
        )
    elif path:
        anatomy = case.add_anatomy(path, aligned=recipe.aligned, trust_anatomy=recipe.trust_anatomy)
    lesions: list[Region] = []
    at_once, case.seeks_at_once = case.seeks_at_once, False  # one search serves all lesions
    for file, kind in zip(recipe.lesion_files, lesion_kinds(recipe), strict=True):
        lesions += _place_lesion(case, file, kind, recipe, anatomy, files)
    case.seeks_at_once = at_once
    if lesions and not (recipe.tracts and recipe.only is None):
        case.take_search(case.search_again())
    if recipe.margin is not None:
        case.margin = recipe.margin
    return Placed(anatomy, tuple(lesions))


def name(case: Segmentation, recipe: Recipe, on_found: OnFound = None) -> tuple[Tract, ...]:
    """Find the atlas's tracts, if they are asked for. ``on_found`` hears of each at once."""
    if not recipe.tracts:
        return ()
    return case.find_tracts(recipe.atlas, only=recipe.only, on_found=on_found)


def plan(case: Segmentation, recipe: Recipe) -> None:
    """Choose the plan. A path takes the place of the case's own of that name."""
    if recipe.plan is not None:
        case.plan = recipe.plan
    case.paths = {path.name: path for path in (*case.paths, *paths_of(recipe))}.values()


def _links(recipe: Recipe, fibers: int) -> Iterable[tuple[str, int, int]]:
    if isinstance(recipe.links, str | os.PathLike):
        return load_links(recipe.links, fibers)
    Links(links := list(recipe.links or ())).check_range(fibers, "fiber")
    return links


def _place_anatomy_of_study(case: Segmentation, recipe: Recipe, files: ScanFiles) -> None:
    if not (files.study and files.choice and (series := files.choice.anatomy)):
        return
    # The user's word that it is aligned covers only an anatomy that the user named.
    named = recipe.anatomy not in (None, "auto")
    try:
        dicom_input.add_series_as_anatomy(
            case,
            files.study,
            series,
            aligned=recipe.aligned and named,
            trust_anatomy=recipe.trust_anatomy,
        )
    except MissingFact:
        if named:
            raise
        cause = f"{series.name} does not fit the scan, and is left out"
        warn(Kind.POOR_FIT, cause, way_out="--anatomy names another")


def _place_lesion(
    case: Segmentation,
    file: Path,
    kind: str | dict[int, str] | None,
    recipe: Recipe,
    anatomy: Alignment | None,
    files: ScanFiles | None,
) -> Iterable[Region]:
    if is_dicom(file):
        return add_dicom_lesions(
            case,
            file,
            aligned=recipe.aligned,
            trust_anatomy=recipe.trust_anatomy,
            of=files.choice.scan if files and files.choice else None,
            drawn_on=recipe.drawn_on,
        )
    add = partial(
        case.add_lesion,
        file,
        kind=kind,
        aligned=recipe.aligned,
        trust_anatomy=recipe.trust_anatomy,
        split=recipe.split_lesion,
        mask_threshold=recipe.mask_threshold,
    )
    if recipe.drawn_on and len(recipe.lesion_files) == 1:
        return add(drawn_on=recipe.drawn_on)
    try:
        return add(drawn_on=_given_with(case, file, recipe, anatomy, files))
    except MissingFact:  # of several masks, the answer is for those whose image is open
        if not recipe.drawn_on:
            raise
    return add(drawn_on=recipe.drawn_on)


def _given_with(
    case: Segmentation,
    mask: Path,
    recipe: Recipe,
    anatomy: Alignment | None,
    files: ScanFiles | None,
) -> str | None:
    """Return the image that came with a mask on its grid, unless another may be meant."""
    grid = load_grid(mask)
    alike = [role for role, one in case.alignments.items() if is_part_of(grid, one.grid)]
    if recipe.aligned or not _may_be_raw(case, grid):
        return anatomy.role if anatomy and alike == [anatomy.role] else None
    if files is None or alike or recipe.drawn_on or has_two_raw_scans(files, recipe):
        raise raw_or_corrected(mask, tuple(alike))
    warn(
        Kind.INTERPRETED,
        "lies on the grid of the scan as it was acquired, and is unwarped with it",
        about="the lesion",
        way_out="give --drawn-on b0 if it was registered there from an anatomy",
    )
    return SCAN_ROLE


def _may_be_raw(case: Segmentation, mask: Grid) -> bool:
    if (role := warps.FIELD_ROLES[SCAN_ROLE]) not in case.image_roles:
        return False
    maps = case.image(role).grid
    return is_part_of(mask, maps) and not warps.has_grid_of_maps(mask, maps)
