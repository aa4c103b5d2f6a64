"""What the commands do, as Python functions. A keyword that is None takes its default."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibseg._base.errors import InputError
from fibseg._base.options import with_keywords
from fibseg.case import Bundle, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike
from fibseg.pipeline.opening import track_scan
from fibseg.pipeline.recipe import CASE_STAGES, SCAN_STAGES, TRACK_OPTIONS, Recipe, options_of
from fibseg.pipeline.tracking import Tracking
from fibseg.results.exports import Export
from fibseg.results.kinds import EXPORT_KINDS, ON_REQUEST, checked_kinds
from fibseg.results.running import export_to, run_fibers, run_scan, track_to
from fibseg.results.writing import WRITING_OPTIONS, Writing

if TYPE_CHECKING:
    from fibseg.results.comparison import Controls


@with_keywords(TRACK_OPTIONS)
def track(dwi: PathLike, out: PathLike | None = None, **options: Any) -> Tracking:
    """Fit tensors to a diffusion scan and track its fibers, as ``fibseg track`` does.

    Parameters
    ----------
    dwi
        The scan: an image file, or a DICOM folder or zip.
    out
        The folder for the maps and ``tracks.trx``. Without it, nothing is written.

    Returns
    -------
    Tracking
        Its ``fibers``, ``maps``, ``settings``, ``quality`` and ``warnings``.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.phantom import write_phantom
    >>> len(fibseg.track(write_phantom("phantom"), fibers=100).fibers)
    100
    """
    recipe = Recipe.of(**options)
    return track_scan(dwi, recipe) if out is None else track_to(dwi, out, recipe)


@with_keywords(options_of("load", *CASE_STAGES) | WRITING_OPTIONS)
def segment(
    fibers: Fibers | PathLike | Sequence[Path], out: PathLike, **options: Any
) -> Segmentation:
    """Divide fibers into bundles and write their results, as ``fibseg segment`` does.

    Parameters
    ----------
    fibers
        Some fibers, one or more tractograms, or a case file whose results are written again.
    out
        The folder for the results.

    Returns
    -------
    Segmentation
        The case, as it was saved in ``case.fibseg``.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs
    >>> fibseg.segment(combs(), "out", export=["trk"], pictures=False)
    <Segmentation: 24 fibers, 3 bundles, 0 links>
    """
    return run_fibers(fibers, out, *recipe_and_writing(options))


@with_keywords(options_of(*SCAN_STAGES, *CASE_STAGES) | WRITING_OPTIONS)
def run(dwi: PathLike, out: PathLike, **options: Any) -> Segmentation:
    """Track a diffusion scan and divide its fibers into bundles, as ``fibseg run`` does.

    Parameters
    ----------
    dwi
        The scan: an image file, or a DICOM folder or zip.
    out
        The folder for the results.

    Returns
    -------
    Segmentation
        The case, as it was saved in ``case.fibseg``.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.phantom import write_phantom
    >>> len(fibseg.run(write_phantom("phantom"), "out", fibers=100, pictures=False).fibers)
    100
    """
    return run_scan(dwi, out, *recipe_and_writing(options))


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
        Any of ``report``, ``tables``, ``case``, ``viewer``, ``links`` and ``lesions``; for a file
        of each bundle, ``mask``, ``density`` or a tractogram format such as ``trk``; and
        ``dicom-seg``, ``dicom-tracks``, ``dicom-surface``, ``dicom-burned`` and ``dicom-report``.
    bundles
        The bundles that get files, and that take the place of the case's plan. The default is all,
        led by the plan.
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
    kinds = checked_kinds(what, EXPORT_KINDS)
    wanted = Export(
        case=segmentation,
        bundles=None if bundles is None else [segmentation.bundle(one) for one in bundles],
        reference=reference,
        identity=identity,
        out_space=out_space,
        pictures=pictures,
        radiological=radiological,
        controls=read_controls(controls, controls_where),
    )
    export_to(folder, wanted, kinds)


def recipe_and_writing(options: dict[str, Any]) -> tuple[Recipe, Writing]:
    """Sort users' keywords into how the case is made and how it is written."""
    given = {name: options[name] for name in WRITING_OPTIONS if options.get(name) is not None}
    given["export"] = checked_kinds(given.get("export", ()), ON_REQUEST)
    given["controls"] = read_controls(given.get("controls"), given.get("controls_where"))
    others = {name: value for name, value in options.items() if name not in WRITING_OPTIONS}
    return Recipe.of(**others), Writing(**given)


def read_controls(source: "PathLike | Controls | None", where: str | None) -> "Controls | None":
    if source is None:
        if where is not None:
            raise InputError("--controls-where needs --controls, the results of a finished study")
        return None
    from fibseg.study.controls import load_controls  # slow to import

    return load_controls(source, where) if isinstance(source, str | os.PathLike) else source
