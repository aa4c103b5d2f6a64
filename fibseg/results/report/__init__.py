"""The report: one description of its pages, written as HTML and as PDF."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fibseg._base.errors import collect_warnings
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.case import Bundle, Segmentation
from fibseg.data.volume import Volume
from fibseg.results.exports import Export
from fibseg.results.report.as_html import as_html
from fibseg.results.report.as_pdf import as_pdf
from fibseg.results.report.document import Document, Section, Text
from fibseg.results.report.first_page import first_page, patient_of, title_of
from fibseg.results.report.lesion_pages import around_the_lesion, tract_page
from fibseg.results.report.making_pages import alignment_checks, making
from fibseg.results.report.measure_pages import measure_pages
from fibseg.results.report.methods import methods
from fibseg.results.report.path_pages import path_page
from fibseg.results.report.subject import Subject
from fibseg.results.writing import Review
from fibseg.tracts.measures import Measures

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison

_PATHS_A_PAGE = 2


def export_report(export: Export, folder: Path) -> None:
    case, measures, controls = export.case, export.measures, export.controls
    shown = [
        role for role in (case.anatomy_role, *case.alignments, "fa") if role in case.image_roles
    ]
    write_report(
        case,
        measures,
        folder,
        featured=export.bundles,
        anatomy=case.image(shown[0]) if shown else None,
        radiological=export.radiological,
        pictures=export.pictures,
        prefix=export.prefix,
        comparison=controls.compare(case, measures) if controls else None,
        review=export.review,
    )


def write_report(
    segmentation: Segmentation,
    measures: Measures,
    folder: Path,
    *,
    featured: Sequence[Bundle] | None = None,
    anatomy: Volume | None = None,
    radiological: bool = True,
    pictures: bool = True,
    prefix: str = "",
    comparison: "Comparison | None" = None,
    review: Review | None = None,
) -> bytes:
    """Write report.html, report.pdf, methods.txt and bundles.png, and return the PDF.

    The ``featured`` bundles take the place of the case's plan. A tract at risk is named whether it
    is planned or not. ``pictures`` stands for the 3D views and bundles.png.
    """
    case = segmentation
    subject = Subject(
        case,
        measures,
        featured=featured,
        anatomy=anatomy,
        radiological=radiological,
        comparison=comparison,
    )
    rejected = review.rejected if review else {}
    for entry in subject.tracts:
        entry.is_rejected = "" in rejected or entry.name in rejected
    with collect_warnings() as troubles:
        if pictures:
            subject.draw_views()
    identity = patient_of(case) or title_of(case)
    sections = list(_sections(subject, troubles, rejected))
    document = Document(title_of(case), identity, sections, review.page if review else "")
    pdf, (text, references) = as_pdf(document), methods(subject)
    (folder / f"{prefix}report.pdf").write_bytes(pdf)
    (folder / f"{prefix}report.html").write_bytes(as_html(document))
    (folder / f"{prefix}methods.txt").write_text("\n".join([text, "", *references, ""]), "utf-8")
    if overview := subject.overview():
        overview.save(folder / f"{prefix}bundles.png", compress_level=3)
    return pdf


def _sections(
    subject: Subject, troubles: Sequence[str], rejected: Mapping[str, str]
) -> Iterator[Section]:
    report("Writing the report")
    title, *blocks = first_page(subject, troubles)
    if rejected:
        items = [
            f"{name or 'The whole scan'}{note and ': '}{note}" for name, note in rejected.items()
        ]
        blocks.insert(
            0, Text(lead="Rejected when the study was checked", style="alert", items=items)
        )
    yield Section([title, *blocks], single=True)
    for entry in (entry for entry in subject.paged if entry.number):
        yield Section(list(tract_page(subject, entry)), single=True)
    for place, span in enumerate(spans(len(subject.case.paths), _PATHS_A_PAGE)):
        yield Section(list(path_page(subject, subject.case.paths[span])), True, spare=place > 0)
    if len(subject.unnamed_near):
        yield Section(list(around_the_lesion(subject)), single=True, spare=True)
    for done, entry in enumerate(others := [entry for entry in subject.paged if not entry.number]):
        report("Writing the report", done / len(others))
        yield Section(list(tract_page(subject, entry)), single=True, html_only=True)
    yield Section(list(measure_pages(subject)), spare=True)
    checks, record = list(alignment_checks(subject)), list(making(subject))
    yield Section(checks, single=True, tail=record) if checks else Section(record, single=True)
