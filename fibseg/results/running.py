"""From a scan, a tractogram or a case file to a folder of results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fibseg._base.errors import InputError, collect_warnings, pass_on
from fibseg._base.notes import Kind
from fibseg._base.threads import one_blas_thread
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.io.case import SUFFIX
from fibseg.io.dicom import is_dicom
from fibseg.io.images import PathLike
from fibseg.io.output_folder import OutputFolder, output_folder
from fibseg.io.tractograms import is_tractogram, save_fibers
from fibseg.pipeline.further_maps import named_maps
from fibseg.pipeline.inputs import files_of
from fibseg.pipeline.opening import open_fibers, open_scan, track_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.pipeline.tracking import Tracking
from fibseg.results import results_folder as results
from fibseg.results.bundle_files import grouped_fibers
from fibseg.results.dicom_export import missing_identity
from fibseg.results.exports import Export
from fibseg.results.kinds import CASE, EXPORT_KINDS, has_dicom
from fibseg.results.map_files import TRACKS, write_maps
from fibseg.results.measuring import warn_of_absent_maps
from fibseg.results.notes import one_for_each_cause
from fibseg.results.writing import Writing


def holds_fibers(source: Path) -> bool:
    """Tell a tractogram or a case file from a scan."""
    return is_tractogram(source) or source.suffix.lower() == SUFFIX


def track_to(scan: PathLike, out: PathLike, recipe: Recipe) -> Tracking:
    """Track a scan, and write its maps and fibers."""
    with _results_folder(out) as output:
        output.inputs += [Path(scan), *files_of(recipe)]
        output.outdates = results.is_of_tracking
        output.check([*results.USUAL_MAPS, TRACKS])
        tracking = track_scan(scan, recipe)
        output.inputs += tracking.inputs
        _write_tracking(tracking, output)
    return tracking


def run_scan(
    scan: PathLike | None, out: PathLike, recipe: Recipe, writing: Writing
) -> Segmentation:
    """Without a scan, the sample is written and used."""
    prefix = writing.prefix
    with _results_folder(out, prefix) as output:
        output.inputs += [*([] if scan is None else [Path(scan)]), *files_of(recipe)]
        output.check(prefix + name for name in (*results.USUAL_MAPS, TRACKS, *results.RESULTS))
        if scan is None:
            scan, recipe = _write_sample(output.scratch / "sample", recipe)
        _refuse_dicom_without_a_study(scan, recipe, writing)
        case, tracking = open_scan(scan, recipe)
        output.inputs += tracking.inputs
        paths = _write_tracking(tracking, output)
        output.outdates = lambda name: (
            results.is_of_tracking(name, prefix) or (results.is_of_bundles(name, prefix))
        )
        if case is not None:
            given = named_maps(recipe.maps)
            case.images.update({role: path for role, path in paths.items() if role not in given})
            _write_case(case, output, recipe, writing, as_made=True)
    if case is None:
        raise InputError(
            f"{tracking.warnings[-1]}; only the maps were written to {out}", kind=Kind.FEW_FIBERS
        )
    case.follow_move(output.scratch, Path(out))
    return case


def run_fibers(
    source: Fibers | PathLike | Sequence[Path], out: PathLike, recipe: Recipe, writing: Writing
) -> Segmentation:
    """The source is some fibers, one or more tractograms, or a case file."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    is_case = path is not None and path.suffix.lower() == SUFFIX
    with _results_folder(out, writing.prefix) as output:
        output.inputs += [*([path] if path else []), *files_of(recipe)]
        output.outdates = lambda name: results.is_of_bundles(name, writing.prefix)
        output.check(writing.prefix + name for name in results.RESULTS)
        if not is_case:
            _refuse_dicom_without_a_study(path, recipe, writing)
        case = open_fibers(source, recipe)
        _write_case(case, output, recipe, writing, as_made=not is_case)
    case.follow_move(output.scratch, Path(out))
    return case


def export_to(folder: PathLike, export: Export, kinds: Sequence[str]) -> None:
    """Write these kinds of export, and no more. Earlier results of other kinds stay."""
    case, given = export.case, (export.reference, export.identity)
    with _results_folder(folder) as output:
        export.frame  # noqa: B018 (refuses a bad reference before the long work)
        output.inputs += [*case.input_files, *case.images.values()]
        output.inputs += [Path(path) for path in given if isinstance(path, str | os.PathLike)]
        # A table of paths that are gone must not stay beside the new tables.
        sets = [EXPORT_KINDS[n] for n in kinds if EXPORT_KINDS[n].is_dicom or n == "tables"]
        output.outdates = lambda name: any(kind.writes(name) for kind in sets)
        if measures := export.write(output, kinds):
            warn_of_absent_maps(case, measures)
            pass_on(measures.warnings)
        results.warn_of_leftovers(output)


def write_results(
    case: Segmentation, output: OutputFolder, writing: Writing, reference: PathLike | None = None
) -> None:
    """Stage all that shows a case's bundles, and pass on what needs a look."""
    output.inputs += [*case.input_files, *case.images.values()]
    save_fibers(grouped_fibers(case), output.scratch / f"{output.prefix}{results.ALL_BUNDLES}")
    export = Export(
        case=case,
        reference=reference,
        pictures=writing.pictures,
        out_space=writing.out_space,
        controls=writing.controls,
        review=writing.review,
    )
    pass_on(one_for_each_cause(case.current_warnings, export.measures))
    export.write(output, ["tables", "report", *writing.export])
    results.warn_of_leftovers(output)


@contextmanager
def _results_folder(folder: PathLike, prefix: str = "") -> Iterator[OutputFolder]:
    """Several steps may come upon one cause, and collecting their warnings gives each once."""
    with collect_warnings(), one_blas_thread(), output_folder(folder, prefix) as output:
        yield output


def _write_tracking(tracking: Tracking, output: OutputFolder) -> dict[str, Path]:
    maps, fibers, inputs = tracking.maps, tracking.fibers, tracking.inputs
    return write_maps(maps, output.scratch, fibers=fibers, sources=inputs, prefix=output.prefix)


def _refuse_dicom_without_a_study(
    source: PathLike | None, recipe: Recipe, writing: Writing
) -> None:
    given = [source, recipe.anatomy, recipe.identity, *recipe.lesion_files]
    paths = (path for path in given if isinstance(path, str | os.PathLike))
    if has_dicom(writing.export) and not any(map(is_dicom, paths)):
        raise missing_identity(source or "fibers")


def _write_case(
    case: Segmentation, output: OutputFolder, recipe: Recipe, writing: Writing, *, as_made: bool
) -> None:
    if writing.prepare is not None:
        writing.prepare(case)
    write_results(case, output, writing, recipe.reference)
    case.save_staged(output.scratch / f"{writing.prefix}{CASE}", output.folder)
    if writing.finish is not None:
        writing.finish(case, output)
    results.protect_case(output, case, as_made=as_made, carried_on=not as_made)


def _write_sample(folder: Path, recipe: Recipe) -> tuple[Path, Recipe]:
    from fibseg_samples.phantom import write_phantom

    scan = write_phantom(folder)
    if not recipe.lesion_files:
        recipe = replace(recipe, lesions=[scan.with_name("lesion.nii.gz")], aligned=True)
    return scan, recipe
