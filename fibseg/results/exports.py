"""A case's results as files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fibseg._base.errors import InputError
from fibseg.case import Bundle, Segmentation
from fibseg.io.images import PathLike
from fibseg.io.links import save_links
from fibseg.pipeline.measuring import measure_case
from fibseg.results.bundle_files import Reference, image_frame, write_bundle_files
from fibseg.results.dicom_export import write_dicom_exports
from fibseg.results.kinds import BUNDLE_FILES, DICOM
from fibseg.results.lesion_files import write_lesions
from fibseg.results.report import write_report
from fibseg.results.tables import write_tables
from fibseg.tracts.measures import Measures

if TYPE_CHECKING:
    from fibseg.results.comparison import Controls


def checked_kinds(what: str | Iterable[str], known: Sequence[str]) -> list[str]:
    kinds = [what] if isinstance(what, str) else list(what)
    if unknown := [kind for kind in kinds if kind not in known]:
        raise InputError(f"what can be exported is {', '.join(known)}, not {unknown[0]!r}")
    return kinds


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
