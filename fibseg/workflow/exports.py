"""A case's results as files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fibseg._base.errors import InputError, warn
from fibseg.case import Bundle, Segmentation, save_with_images
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike
from fibseg.io.links import save_links
from fibseg.tracts.measures import Measures
from fibseg.workflow import results_folder as results
from fibseg.workflow.bundle_files import Reference, image_frame, write_bundle_files
from fibseg.workflow.dicom_export import write_dicom_exports
from fibseg.workflow.kinds import BUNDLE_FILES, CASE, DICOM, KINDS
from fibseg.workflow.lesion_files import write_lesions
from fibseg.workflow.measuring import measure_case, warn_of_absent_maps
from fibseg.workflow.report import write_report
from fibseg.workflow.tables import write_tables

if TYPE_CHECKING:
    from fibseg.workflow.controls import Controls


def export(
    segmentation: Segmentation,
    folder: PathLike,
    *,
    what: str | Iterable[str] = ("report", "tables", "case", "trx"),
    bundles: Iterable[Bundle | int | str] | None = None,
    reference: PathLike | Volume | None = None,
    identity: PathLike | None = None,
    out_space: str = "ras",
    pictures: bool = True,
    radiological: bool = True,
    controls: "PathLike | Controls | None" = None,
    controls_where: str | None = None,
) -> None:
    """Write results into a folder: all of them, or on failure none.

    Only files that fibseg wrote, and that nobody has changed since, are replaced.

    Parameters
    ----------
    segmentation
        The case.
    folder
        Where the results go. It is made if need be.
    what
        Any of ``report``, ``tables``, ``case``, ``links`` and ``lesions``; for a file of each
        bundle, ``mask``, ``density`` or a tractogram format such as ``trk``; and ``dicom-seg``,
        ``dicom-tracks``, ``dicom-surface``, ``dicom-burned`` and ``dicom-report``.
    bundles
        The bundles that get files and lead the report. The default is all, led by the named ones.
    reference
        The image on whose grid masks and density maps lie. If it is an aligned image of the case,
        they fit the image as it was opened. The default is the anatomy, or else the scan.
    identity
        The DICOM study that DICOM results join, where the case does not know it.
    out_space
        ``lps`` writes VTK files in LPS coordinates, as MITK needs them.
    pictures
        Draw the report's 3D pictures.
    radiological
        Show the patient's right on the left of the report's slices.
    controls, controls_where
        The results of a finished `batch`, over whose band the report draws the tracts' profiles;
        and who the controls are there, as ``COLUMN=VALUE`` of participants.tsv.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs
    >>> seg = fibseg.Segmentation(combs())
    >>> seg.rename(0, "CST left")
    >>> fibseg.export(seg, "out", what=["tck"], bundles=["CST left"])
    >>> len(fibseg.load_fibers("out/bundles/CST_left.tck"))
    10
    """
    case, what = segmentation, checked_kinds(what, KINDS)
    chosen = None if bundles is None else [case.bundle(bundle) for bundle in bundles]
    image_frame(case, reference)  # refuses a bad reference before the long work
    controls = read_controls(controls, controls_where)
    with results.results_folder(folder) as output:
        output.inputs += [*case.input_files, *case.images.values()]
        output.inputs += (
            [] if reference is None or isinstance(reference, Volume) else [Path(reference)]
        )
        output.inputs += [Path(identity)] if identity else []
        output.outdates = lambda name: name.startswith(tuple(f"dicom/{kind}/" for kind in what))
        measures = write_exports(
            case,
            output.scratch,
            what,
            chosen,
            reference=reference,
            identity=identity,
            out_space=out_space,
            pictures=pictures,
            radiological=radiological,
            controls=controls,
        )
        if measures:
            warn_of_absent_maps(case, measures)
            for message in measures.warnings:
                warn(message)
        results.warn_of_leftovers(output)
        if "case" in what:
            save_with_images(case, output.scratch / CASE, output.folder, "images")
            results.protect_case(output, case, as_made=False, carried_on=False)


def checked_kinds(what: str | Iterable[str], known: Sequence[str]) -> list[str]:
    kinds = [what] if isinstance(what, str) else list(what)
    if unknown := [kind for kind in kinds if kind not in known]:
        raise InputError(f"what can be exported is {', '.join(known)}, not {unknown[0]!r}")
    return kinds


def read_controls(source: "PathLike | Controls | None", where: str | None) -> "Controls | None":
    if source is None:
        if where is not None:
            raise InputError("--controls-where needs --controls, the results of a finished study")
        return None
    from fibseg.workflow.controls import Controls, load_controls  # slow to import

    return source if isinstance(source, Controls) else load_controls(source, where)


def write_exports(
    case: Segmentation,
    folder: Path,
    what: Sequence[str],
    bundles: Sequence[Bundle] | None = None,
    *,
    reference: Reference = None,
    identity: PathLike | None = None,
    out_space: str = "ras",
    radiological: bool = True,
    pictures: bool = True,
    prefix: str = "",
    controls: "Controls | None" = None,
) -> Measures | None:
    """Write all but the case file plainly into a staged folder. Return the measures, if taken."""
    dicom_kinds = [kind for kind in DICOM if kind in what]
    what = [*what, "report"] if "dicom-report" in what else what
    measures = measure_case(case) if {"tables", "report"} & set(what) else None
    if measures and "tables" in what:
        write_tables(case, measures, folder, prefix)
    if measures and "report" in what:
        shown = [role for role in (*list(case.alignments)[::-1], "fa") if role in case.image_roles]
        write_report(
            case,
            measures,
            folder,
            featured=bundles,
            anatomy=case.image(shown[0]) if shown else None,
            radiological=radiological,
            pictures=pictures,
            prefix=prefix,
            comparison=controls.compare(case, measures) if controls else None,
        )
    if "links" in what:
        save_links(case.links, folder / f"{prefix}links.csv")
    if kinds := [kind for kind in BUNDLE_FILES if kind in what]:
        chosen, place = case.bundles if bundles is None else bundles, folder / f"{prefix}bundles"
        write_bundle_files(case, chosen, kinds, place, reference=reference, out_space=out_space)
    if "lesions" in what:
        write_lesions(case, folder / f"{prefix}lesions", image_frame(case, reference))
    if dicom_kinds:
        write_dicom_exports(
            case,
            dicom_kinds,
            folder / f"{prefix}dicom",
            bundles=bundles,
            reference=reference,
            identity=identity,
            report_pdf=folder / f"{prefix}report.pdf",
        )
    return measures
