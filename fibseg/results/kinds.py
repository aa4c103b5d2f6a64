"""The kinds of export. Light to import: the command line reads it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fibseg._base.errors import InputError

CASE = "case.fibseg"


@dataclass(frozen=True)
class ExportKind:
    """All that is known of one kind of export.

    Attributes
    ----------
    title, hint
        What the app calls it, and what more it says of it.
    writer, arguments
        The function, as ``module:name``. It takes an `Export`, its folder and these arguments.
        That of a DICOM kind takes a `Content` in place of the `Export`.
    files
        What it writes. A name that ends in a slash is a folder of its own, which its writer gets.
    needs
        The kind that is written first, and with it.
    always
        The commands write it unasked.
    usual
        The app ticks it at first; a DICOM kind only if the case has a study.
    """

    name: str
    title: str
    writer: str
    files: tuple[str, ...]
    arguments: tuple[str, ...] = ()
    hint: str = ""
    needs: str = ""
    always: bool = False
    usual: bool = False

    @property
    def is_dicom(self) -> bool:
        return self.folder.startswith("dicom/")

    @property
    def folder(self) -> str:
        return next((name for name in self.files if name.endswith("/")), "")

    def writes(self, name: str) -> bool:
        return name in self.files or bool(self.folder and name.startswith(self.folder))


def _for_each_bundle(
    name: str, title: str, function: str, *arguments: str, usual: bool = False
) -> ExportKind:
    writer = f"fibseg.results.bundle_files:{function}"
    return ExportKind(name, title, writer, ("bundles/",), arguments, usual=usual)


def _dicom(
    name: str, title: str, writer: str, hint: str = "", *, needs: str = "", usual: bool = False
) -> ExportKind:
    writer = f"fibseg.io.dicom.writing.{writer}"
    return ExportKind(name, title, writer, (f"dicom/{name}/",), (), hint, needs, usual=usual)


# They are written in this order.
_KINDS = (
    ExportKind(
        "tables",
        "Tables",
        "fibseg.results.tables:export_tables",
        ("labels.csv", "bundles.csv", "profiles.csv", "tracts.csv", "paths.csv"),
        hint="Measures, profiles and labels, as CSV",
        always=True,
        usual=True,
    ),
    ExportKind(
        "report",
        "Report",
        "fibseg.results.report:export_report",
        ("report.html", "report.pdf", "methods.txt", "bundles.png"),
        hint="report.pdf and report.html",
        always=True,
        usual=True,
    ),
    *(
        _for_each_bundle(
            suffix,
            f"A .{suffix} file for each tract",
            "export_tractograms",
            suffix,
            usual=suffix == "trx",
        )
        for suffix in ("trx", "trk", "trk.gz", "tck", "vtk", "vtp")
    ),
    _for_each_bundle("mask", "A mask for each tract (NIfTI)", "export_masks"),
    _for_each_bundle("density", "A density map for each tract (NIfTI)", "export_densities"),
    ExportKind(
        "extent",
        "Each tract's possible extent (NIfTI)",
        "fibseg.results.bundle_files:export_extents",
        ("extent/",),
    ),
    ExportKind("links", "The links (CSV)", "fibseg.results.tables:export_links", ("links.csv",)),
    ExportKind(
        "lesions",
        "The lesion and its margin (NIfTI)",
        "fibseg.results.lesion_files:export_lesions",
        ("lesions/",),
        usual=True,
    ),
    ExportKind(
        "viewer",
        "Viewer",
        "fibseg.results.viewer:export_viewer",
        ("viewer.html",),
        hint="One HTML file with the plan in 3D and on slices, for any browser",
        usual=True,
    ),
    _dicom(
        "dicom-seg",
        "DICOM SEG",
        "content:as_segmentation",
        "The tracts and the lesion as a Segmentation",
        usual=True,
    ),
    _dicom("dicom-tracks", "DICOM Tractography Results", "content:as_tracks"),
    _dicom("dicom-surface", "DICOM Surface Segmentation of fibers", "content:as_surfaces"),
    _dicom(
        "dicom-burned",
        "DICOM images",
        "content:as_burned_images",
        "The anatomy with the plan drawn in, grey and in colour",
        usual=True,
    ),
    _dicom(
        "dicom-report",
        "DICOM report",
        "content:as_report",
        "The PDF, for the PACS",
        needs="report",
        usual=True,
    ),
    ExportKind(
        "case",
        "Case file",
        "fibseg.results.results_folder:export_case",
        (CASE,),
        hint="One file that holds its images, for a colleague",
        always=True,
        usual=True,
    ),
)
EXPORT_KINDS = {kind.name: kind for kind in _KINDS}
ON_REQUEST = tuple(kind.name for kind in _KINDS if not kind.always)


def checked_kinds(what: str | Iterable[str], known: Collection[str] = EXPORT_KINDS) -> list[str]:
    names = [what] if isinstance(what, str) else list(what)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"what can be exported is {', '.join(known)}, not {unknown[0]!r}")
    return names


def has_dicom(names: Iterable[str]) -> bool:
    return any(kind.is_dicom and kind.name in names for kind in _KINDS)
