"""The files that a recipe names, and the checks of them that can come before any long work."""

import os
from dataclasses import replace
from pathlib import Path

from fibseg._base.errors import InputError, silenced
from fibseg.case import (
    checked_paths,
    listed_codes,
    load_atlas,
    looked_up,
    raw_or_corrected,
    unplaced_mask,
)
from fibseg.data.grids import is_same_place
from fibseg.data.surgical_paths import SurgicalPath, parsed_path
from fibseg.data.warps import grid_for_unwarped, has_grid_of_maps
from fibseg.io.dicom import is_dicom
from fibseg.io.images import load_grid, load_mask
from fibseg.io.participants import checked_age
from fibseg.io.tables import read_rows
from fibseg.pipeline.further_maps import named_maps, read_maps
from fibseg.pipeline.lesion_kinds import lesion_kinds
from fibseg.pipeline.recipe import OPTIONS, Recipe
from fibseg.pipeline.scan_files import ScanFiles, names_a_series
from fibseg.tracts.clustering.settings import clustering_settings


def files_of(recipe: Recipe) -> list[Path]:
    """Return the existing files and folders that a recipe names."""
    single = [name for name, one in OPTIONS.items() if one.takes is Path and not one.repeats]
    named = [getattr(recipe, name) for name in (*single, "reverse", "anatomy", "drawn_on")]
    named += [*named_maps(recipe.maps).values(), *recipe.lesion_files]
    paths = [Path(name) for name in named if isinstance(name, str | os.PathLike)]
    return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110


def anatomy_path(recipe: Recipe) -> Path | None:
    return None if names_a_series(recipe.anatomy) else Path(str(recipe.anatomy))


def paths_of(recipe: Recipe) -> tuple[SurgicalPath, ...]:
    given = [recipe.paths] if isinstance(recipe.paths, str | SurgicalPath) else recipe.paths
    return checked_paths(parsed_path(path) if isinstance(path, str) else path for path in given)


def checked(recipe: Recipe, *, clustering: bool = True) -> Recipe:
    """Read what is quick to read, so that a fault in it costs no wait. The atlas stays loaded."""
    if clustering:
        clustering_settings(**recipe.clustering)
    if isinstance(recipe.links, str | os.PathLike):
        read_rows(recipe.links)
    if recipe.age is not None:
        checked_age(recipe.age)
    paths_of(recipe)
    read_maps(named_maps(recipe.maps))
    lesion_kinds(recipe)
    for lesion in recipe.lesion_files:
        if not is_dicom(lesion):
            load_mask(lesion, threshold=recipe.mask_threshold)
    if (anatomy := anatomy_path(recipe)) and not is_dicom(anatomy):
        load_grid(anatomy)
    if not recipe.tracts:
        recipe.refuse(("atlas", "only"), "the atlas is not asked for", "finding tracts")
        return recipe
    atlas = load_atlas(recipe.atlas)
    atlas.chosen(listed_codes(recipe.only))
    return replace(recipe, atlas=atlas)


def refuse_unknown_plan(recipe: Recipe) -> None:
    """A scan's case will have only the tracts that are sought, so say so before the tracking."""
    sought = []
    if recipe.tracts:
        atlas = load_atlas(recipe.atlas)
        sought = [atlas.tracts[number] for number in atlas.chosen(listed_codes(recipe.only))]
    known = dict.fromkeys(["all", *(key for tract in sought for key in (tract.code, tract.name))])
    for text in [recipe.plan] if isinstance(recipe.plan, str) else recipe.plan or ():
        if isinstance(text, str):
            labels = dict.fromkeys(word for word in text.split(",") if word.strip().isdigit())
            looked_up(text, known | labels)


def has_two_raw_scans(files: ScanFiles, recipe: Recipe) -> bool:
    """Whether fibseg, not the user, took one of two whole series for the scan."""
    partner = files.choice and files.choice.reverse
    return bool(partner and partner.is_scan and recipe.series is None)


def refuse_unplaced_lesions(files: ScanFiles, recipe: Recipe) -> None:
    """Ask before the tracking what the case would ask after it."""
    if recipe.aligned or recipe.drawn_on or recipe.settings.orientation != "header":
        return
    has_anatomy = anatomy_path(recipe) or (files.choice and files.choice.anatomy)
    for lesion in (lesion for lesion in recipe.lesion_files if not is_dicom(lesion)):
        try:
            with silenced():
                grid, scan = load_grid(lesion), load_grid(files.image)
        except InputError:  # reading the scan says what is wrong with it
            return
        if not is_same_place(grid, scan):
            if not has_anatomy:
                raise unplaced_mask(lesion)
        elif has_two_raw_scans(files, recipe) and not has_grid_of_maps(
            grid, grid_for_unwarped(scan)
        ):
            raise raw_or_corrected(lesion)
