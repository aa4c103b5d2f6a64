"""What the commands do, as Python functions. A keyword that is None takes its default."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fibseg._base.errors import InputError, pass_on
from fibseg.case import Bundle, Segmentation, save_with_images
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike
from fibseg.pipeline.measuring import Maps, warn_of_absent_maps
from fibseg.pipeline.opening import track_source
from fibseg.pipeline.recipe import Recipe
from fibseg.pipeline.tracking import Tracking
from fibseg.results import results_folder as results
from fibseg.results.bundle_files import image_frame
from fibseg.results.exports import checked_kinds, write_exports
from fibseg.results.kinds import CASE, EXTRAS, KINDS
from fibseg.results.running import Writing, run_fibers, run_scan, track_to
from fibseg.tracts.distance_kinds import Distance

if TYPE_CHECKING:
    from fibseg.results.comparison import Controls

LinkSource = PathLike | Iterable[tuple[str, int, int]]


def track(
    dwi: PathLike,
    out: PathLike | None = None,
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    mask: PathLike | None = None,
    seed_mask: PathLike | None = None,
    series: int | str | None = None,
    reverse: int | PathLike | None = None,
    fibers: int | None = None,
    seed: int | None = None,
    model: Literal["tensor", "csd"] | None = None,
    probabilistic: bool | None = None,
    step: float | None = None,
    fa_stop: float | None = None,
    angle: float | None = None,
    min_length: float | None = None,
    max_length: float | None = None,
    denoise: bool | None = None,
    correct_motion: bool | None = None,
    extra_maps: bool | None = None,
    tensor_for: Literal["none", "mrtrix", "fsl"] | None = None,
    b0_max: float | None = None,
    orientation: str | None = None,
    fix_gradients: bool | None = None,
    trust_gradients: bool | None = None,
    trust_header: bool | None = None,
    unusual_tissue: bool | None = None,
    keep_volumes: bool | None = None,
) -> Tracking:
    """Fit tensors to a diffusion scan and track its fibers, as ``fibseg track`` does.

    Parameters
    ----------
    dwi
        The scan: an image file, or a DICOM folder or zip.
    out
        The folder for the maps and ``tracks.trx``. Without it, nothing is written.
    bval, bvec
        The gradient table, if it is not beside the scan.
    mask
        A brain mask, in place of the one that is found from the scan.
    seed_mask
        Fibers start only here.
    series
        The scan's number in a DICOM study that holds several.
    reverse
        The series of reversed phase encoding that corrects the distortion: its number, its file,
        ``"none"``, or by default the one that is found in the study or by BIDS.
    fibers, seed
        How many fibers to keep (20,000), and the random seed (0).
    model, probabilistic
        Follow the ``"tensor"`` (the default), or with ``"csd"`` the fibers through crossings; and
        whether CSD draws each step at random.
    step, fa_stop, angle, min_length, max_length
        The step (1 mm), the FA (0.2) and the turn (45°) at which a fiber stops, and the lengths
        that are kept (20 to 250 mm).
    denoise, correct_motion
        Denoise the scan before the fit (no), and move back the volumes that moved (yes).
    extra_maps, tensor_for
        Add further tensor measures, and the tensors in the order of ``"mrtrix"`` or ``"fsl"``.
    b0_max
        Volumes up to this b-value count as unweighted (50).
    orientation, fix_gradients, trust_gradients, trust_header, unusual_tissue, keep_volumes
        Each lifts one of the checks on the scan, as its refusal explains.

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
    recipe = Recipe.of(**_keywords(locals(), "dwi"))
    return track_source(dwi, recipe) if out is None else track_to(dwi, out, recipe)


def segment(
    fibers: Fibers | PathLike | Sequence[Path],
    out: PathLike,
    *,
    space: Literal["ras", "lps", "unknown"] | None = None,
    reference: PathLike | None = None,
    sample: int | None = None,
    groups: bool = False,
    tracts: bool = False,
    atlas: PathLike | Segmentation | None = None,
    only: str | Iterable[str] | None = None,
    method: str | None = None,
    distance: Distance | None = None,
    threshold: float | None = None,
    min_size: float | None = None,
    n_points: int | None = 20,
    consensus: str | None = None,
    links: LinkSource | None = None,
    maps: Maps = (),
    anatomy: int | PathLike | None = None,
    lesions: PathLike | Iterable[PathLike] = (),
    aligned: bool = False,
    split_lesion: bool = False,
    margin: float | None = None,
    name: str | None = None,
    author: str | None = None,
    comment: str | None = None,
    controls: PathLike | None = None,
    controls_where: str | None = None,
    identity: PathLike | None = None,
    anonymous: bool = False,
    export: str | Iterable[str] = (),
    out_space: Literal["ras", "lps"] = "ras",
    pictures: bool = True,
) -> Segmentation:
    """Divide fibers into bundles and write their results, as ``fibseg segment`` does.

    Parameters
    ----------
    fibers
        Some fibers, one or more tractograms, or a case file whose results are written again.
    out
        The folder for the results.
    space, reference, sample
        As for `load_fibers`. Masks and density maps lie on the grid of ``reference``.
    groups
        Make a named tract of each group of the file, or of each of several files.
    tracts, atlas, only
        Find the named tracts, as ``fibseg tracts`` does. See `Segmentation.find_tracts`.
    method, distance, threshold, min_size, n_points, consensus
        As for `Segmentation`. A case file keeps those that are not given.
    links
        A table of links, or ``(kind, a, b)`` tuples.
    maps
        Images to measure in each bundle: files, or a dictionary from names to files or volumes.
    anatomy
        A T1 or other image to align to the scan: a file, a DICOM folder, or a series' number.
    lesions
        Masks or DICOM Segmentations to measure the distance to.
    aligned
        The anatomy and the lesions lie on the scan already.
    split_lesion
        Make a lesion of each label of a mask.
    margin
        A safety margin around the lesions, in millimetres.
    name, author, comment
        The report's title, its author, and a comment for its first page.
    controls, controls_where
        A finished study to compare the tracts with, as for `export`.
    identity
        The DICOM study that DICOM results join, where the case does not know it.
    anonymous
        Leave the patient out of every result that is not DICOM.
    export
        Further results: tractogram formats, ``mask``, ``density``, ``links``, ``dicom-seg``, ...
    out_space
        ``"lps"`` writes VTK files in LPS coordinates.
    pictures
        Draw the 3D pictures.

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
    return run_fibers(fibers, out, *split_options(_keywords(locals(), "fibers")))


def run(
    dwi: PathLike,
    out: PathLike,
    *,
    bval: PathLike | None = None,
    bvec: PathLike | None = None,
    mask: PathLike | None = None,
    seed_mask: PathLike | None = None,
    series: int | str | None = None,
    reverse: int | PathLike | None = None,
    fibers: int | None = None,
    seed: int | None = None,
    model: Literal["tensor", "csd"] | None = None,
    probabilistic: bool | None = None,
    step: float | None = None,
    fa_stop: float | None = None,
    angle: float | None = None,
    min_length: float | None = None,
    max_length: float | None = None,
    denoise: bool | None = None,
    correct_motion: bool | None = None,
    extra_maps: bool | None = None,
    tensor_for: Literal["none", "mrtrix", "fsl"] | None = None,
    b0_max: float | None = None,
    orientation: str | None = None,
    fix_gradients: bool | None = None,
    trust_gradients: bool | None = None,
    trust_header: bool | None = None,
    unusual_tissue: bool | None = None,
    keep_volumes: bool | None = None,
    tracts: bool = False,
    atlas: PathLike | Segmentation | None = None,
    only: str | Iterable[str] | None = None,
    method: str | None = None,
    distance: Distance | None = None,
    threshold: float | None = None,
    min_size: float | None = None,
    n_points: int | None = 20,
    consensus: str | None = None,
    links: LinkSource | None = None,
    maps: Maps = (),
    anatomy: int | PathLike | None = None,
    lesions: PathLike | Iterable[PathLike] = (),
    aligned: bool = False,
    split_lesion: bool = False,
    margin: float | None = None,
    name: str | None = None,
    author: str | None = None,
    comment: str | None = None,
    controls: PathLike | None = None,
    controls_where: str | None = None,
    identity: PathLike | None = None,
    anonymous: bool = False,
    export: str | Iterable[str] = (),
    out_space: Literal["ras", "lps"] = "ras",
    pictures: bool = True,
) -> Segmentation:
    """Track a diffusion scan and divide its fibers into bundles, as ``fibseg run`` does.

    Parameters
    ----------
    dwi
        The scan: an image file, or a DICOM folder or zip.
    out
        The folder for the results.
    bval, bvec, mask, seed_mask, series, reverse
        The scan's files and series, as for `track`.
    fibers, seed, model, probabilistic, step, fa_stop, angle, min_length, max_length
        How fibers are tracked, as for `track`.
    denoise, correct_motion, extra_maps, tensor_for, b0_max
        How the scan is corrected and which maps are written, as for `track`.
    orientation, fix_gradients, trust_gradients, trust_header, unusual_tissue, keep_volumes
        Each lifts one of the checks on the scan, as its refusal explains.
    tracts, atlas, only
        Find the named tracts, as ``fibseg tracts`` does. See `Segmentation.find_tracts`.
    method, distance, threshold, min_size, n_points, consensus, links
        How the loose fibers are clustered, as for `segment`.
    maps, anatomy, lesions, aligned, split_lesion, margin
        What the bundles are measured against, as for `segment`.
    name, author, comment, controls, controls_where
        What the report says, as for `segment`.
    identity, anonymous, export, out_space, pictures
        What is written, as for `segment`.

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
    return run_scan(dwi, out, *split_options(_keywords(locals(), "dwi")))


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
            pass_on(measures.warnings)
        results.warn_of_leftovers(output)
        if "case" in what:
            save_with_images(case, output.scratch / CASE, output.folder, "images")
            results.protect_case(output, case, as_made=False, carried_on=False)


def split_options(options: dict[str, Any]) -> tuple[Recipe, Writing]:
    """Sort users' keywords into how the case is made and how it is written."""
    names = ("export", "pictures", "out_space", "controls", "controls_where")
    written = {name: options[name] for name in names if options.get(name) is not None}
    written["export"] = checked_kinds(written.get("export", ()), EXTRAS)
    written["controls"] = read_controls(
        options.get("controls"), written.pop("controls_where", None)
    )
    return Recipe.of(**{k: v for k, v in options.items() if k not in names}), Writing(**written)


def read_controls(source: "PathLike | Controls | None", where: str | None) -> "Controls | None":
    if source is None:
        if where is not None:
            raise InputError("--controls-where needs --controls, the results of a finished study")
        return None
    from fibseg.study.controls import load_controls  # slow to import

    return load_controls(source, where) if isinstance(source, str | os.PathLike) else source


def _keywords(arguments: dict[str, object], source: str) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if name not in (source, "out")}
