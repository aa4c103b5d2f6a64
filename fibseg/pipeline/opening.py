"""From a scan, a tractogram or a case file to a case. The app, the commands and a batch come here.

`open_scan` lists all the stages in their order. The other ways in take some of them.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fibseg._base.errors import collect_warnings
from fibseg._base.notes import Kind, Note
from fibseg._base.paths import without_paths
from fibseg._base.threads import one_blas_thread
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.names import without_shared_words
from fibseg.io.case import SUFFIX
from fibseg.io.images import PathLike, image_stem
from fibseg.io.tractograms import load_tractograms, stem_of
from fibseg.pipeline.case_stages import (
    OnFound,
    cluster,
    cluster_again,
    describe,
    name,
    place,
    plan,
    record_scan,
)
from fibseg.pipeline.inputs import checked, refuse_unknown_plan, refuse_unplaced_lesions
from fibseg.pipeline.recipe import SCAN_STAGES, Recipe, options_of
from fibseg.pipeline.scan_files import ScanFiles, refuse_series_numbers, scan_files
from fibseg.pipeline.tracking import Tracking
from fibseg.pipeline.warming import compiling_meanwhile

if TYPE_CHECKING:
    from fibseg.pipeline.scan_stages import Fit

_COMMON_STEMS = ("", "dwi", "dti", "data", "tracks", "fibers", "bundles")
_LOADING = ("space", "reference", "sample")


class Opened(NamedTuple):
    """A scan in which nothing can be tracked gives no case; its ``tracking`` then says why."""

    case: Segmentation | None
    tracking: Tracking


@one_blas_thread()
def open_scan(scan: PathLike, recipe: Recipe, *, on_found: OnFound = None) -> Opened:
    """Make the case of an image file or a DICOM study. Nothing is written: the maps wait in it."""
    from fibseg.pipeline.scan_stages import correct, fit, read, track  # dipy is slow to import

    recipe.refuse(_LOADING, scan, "tractogram files")
    with collect_warnings() as notes, compiling_meanwhile(recipe):
        recipe = checked(recipe)
        refuse_unknown_plan(recipe)
        with scan_files(scan, recipe) as files:
            refuse_unplaced_lesions(files, recipe)
            tracking = track(fit(correct(read(files, recipe), recipe), recipe), recipe)
            tracking = replace(tracking, warnings=list(notes), scan=None)  # it could fill memory
            if not len(tracking.fibers):
                return Opened(None, tracking)
            case = cluster(tracking.fibers, recipe, _scan_title(files))
            record_scan(case, tracking, files, recipe)
            describe(case, recipe)
            place(case, recipe, files)
            name(case, recipe, on_found)
            plan(case, recipe)
    _keep_warnings(case, notes)
    return Opened(case, tracking)


@one_blas_thread()
def open_fibers(
    source: Fibers | PathLike | Sequence[Path], recipe: Recipe, *, on_found: OnFound = None
) -> Segmentation:
    """Make the case of some fibers or of one or more tractograms, or carry a case file further."""
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else _paths_in(source)
    about = paths[0] if paths else "fibers"
    recipe.refuse(options_of(*SCAN_STAGES), about, "diffusion scans")
    is_case = len(paths) == 1 and paths[0].suffix.lower() == SUFFIX
    if is_case or not paths:
        recipe.refuse(_LOADING, about, "tractogram files")
    with collect_warnings() as notes:
        refuse_series_numbers(about, recipe)
        recipe = checked(recipe, clustering=not is_case)
        if is_case:
            case = cluster_again(paths[0], recipe)
        else:
            loading = {option: getattr(recipe, option) for option in _LOADING}
            fibers: Any = load_tractograms(paths, **loading) if paths else source
            if recipe.anonymous and len(paths) > 1:
                fibers.groups = _anonymous_groups(fibers.groups, paths)
            case = cluster(fibers, recipe, ", ".join(_title(p, stem_of(p)) for p in paths))
        if recipe.groups:
            case.name_groups()
        describe(case, recipe)
        place(case, recipe)
        name(case, recipe, on_found)
        plan(case, recipe)
    _keep_warnings(case, notes)
    return case


@one_blas_thread()
def fit_scan(scan: PathLike, recipe: Recipe) -> "Fit":
    """Give a scan's maps, and its orientations if the recipe needs them. Nothing is tracked."""
    from fibseg.pipeline.scan_stages import correct, fit, read

    with scan_files(scan, recipe, with_anatomy=False) as files:
        return fit(correct(read(files, recipe), recipe), recipe)


@one_blas_thread()
def track_scan(scan: PathLike, recipe: Recipe) -> Tracking:
    """Give a scan's maps and fibers, and no case."""
    from fibseg.pipeline.scan_stages import track

    with collect_warnings() as notes:
        tracking = track(fit_scan(scan, recipe), recipe)
    return replace(tracking, warnings=list(notes))


def _anonymous_groups(groups: dict[str, Any], paths: list[Path]) -> dict[str, Any]:
    """Each of several tractograms makes a group that bears its name."""
    from fibseg.tracts.atlas import catalogue  # slow to import

    codes = {tract.code.partition("_")[0] for tract in catalogue.SOURCES}
    stems = [stem_of(path) for path in paths]
    names = dict(zip(stems, without_shared_words(stems, codes), strict=True))
    renamed = {}
    for group, members in groups.items():
        stem = max((stem for stem in stems if stem in group), key=len, default="")
        renamed[group.replace(stem, names[stem]) if stem else group] = members
    return renamed


def _paths_in(source: Any) -> list[Path]:
    is_list = isinstance(source, list | tuple) and all(isinstance(s, str | Path) for s in source)
    return [Path(path) for path in source] if is_list else []


def _scan_title(files: ScanFiles) -> str:
    if files.study and files.choice:
        return files.choice.scan.identity.name or files.study.source.stem
    return _title(files.image, image_stem(files.image))


def _title(path: Path, stem: str) -> str:
    """Files with names such as dwi.nii.gz are told apart by their folder."""
    return path.resolve().parent.name if stem.lower() in _COMMON_STEMS else stem


def _keep_warnings(case: Segmentation, notes: list[Note]) -> None:
    """Keep for the report what the making warned of, unless the case tells it from its state."""
    known = list(case.warnings)
    new = [note for note in notes if note not in known and note.kind != Kind.OUTSIDE_IMAGE]
    case.warnings = [*(without_paths(note, files=case.input_files) for note in new), *known]
