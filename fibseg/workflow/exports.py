"""A segmentation's results as files."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_folder
from fibseg.io.images import PathLike, load_grid, save_volume
from fibseg.io.links import save_links
from fibseg.io.tables import safe_file_name, write_table
from fibseg.io.tractograms import save_fibers
from fibseg.io.tractograms.box import check_overlap, enclosing_grid
from fibseg.tracts.measures import Measures, measure_bundles
from fibseg.tracts.segmentation import Bundle, Segmentation
from fibseg.tracts.voxels import density
from fibseg.workflow.kinds import BUNDLE_FILES, CASE, FORMATS, KINDS
from fibseg.workflow.measuring import case_maps
from fibseg.workflow.report import write_report


def export(
    segmentation: Segmentation,
    folder: PathLike,
    *,
    what: Iterable[str] = ("report", "tables", "case", "trx"),
    bundles: Iterable[Bundle | int] | None = None,
    reference: PathLike | Volume | None = None,
) -> None:
    """Write results into a folder: all of them, or on failure none.

    ``what`` holds "report", "tables", "case", "links", and for a file of each of ``bundles``
    "mask", "density" or a tractogram format. Masks and densities lie on the grid of ``reference``.
    """
    what = checked_kinds(what)
    chosen = None if bundles is None else [segmentation._current(bundle) for bundle in bundles]
    maps = case_maps(segmentation, {})
    grid = None
    if reference is not None:
        grid = reference.grid if isinstance(reference, Volume) else load_grid(reference)
    with staged_folder(folder) as scratch:
        measures = write_exports(segmentation, scratch, what, chosen, maps=maps, grid=grid)
        warn_of_results(measures, scratch, Path(folder))


def checked_kinds(what: Iterable[str]) -> list[str]:
    kinds = [what] if isinstance(what, str) else list(what)
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise InputError(f"what can be exported is {', '.join(KINDS)}, not {unknown[0]!r}")
    return kinds


def write_exports(
    segmentation: Segmentation,
    folder: Path,
    what: Sequence[str],
    bundles: Sequence[Bundle] | None = None,
    *,
    maps: Mapping[str, Volume],
    grid: Grid | None = None,
    anatomy: Volume | None = None,
    radiological: bool = True,
    pictures: bool = True,
    prefix: str = "",
) -> Measures | None:
    """Write plainly into a staged folder, and return the measures if they were needed."""
    measures = None
    if "tables" in what or "report" in what:
        measures = measure_bundles(segmentation, maps)
    if measures and "tables" in what:
        _write_tables(segmentation, measures, folder, prefix)
    if measures and "report" in what:
        write_report(
            segmentation,
            measures,
            folder,
            featured=bundles,
            anatomy=anatomy or maps.get("fa"),
            radiological=radiological,
            pictures=pictures,
            prefix=prefix,
        )
    if "links" in what:
        save_links(segmentation.links, folder / f"{prefix}links.csv")
    if kinds := [kind for kind in BUNDLE_FILES if kind in what]:
        grid = grid or _own_grid(segmentation, maps)
        _write_bundles(segmentation, bundles, kinds, grid, folder / f"{prefix}bundles")
    if "case" in what:
        _write_whole_case(segmentation, folder / f"{prefix}{CASE}")
    return measures


def grouped_fibers(segmentation: Segmentation) -> Fibers:
    """Return all fibers in their order, with one group a bundle, and each fiber's label."""
    fibers, names = segmentation.fibers, file_names(segmentation.bundles)
    return Fibers.from_flat(
        fibers.points,
        fibers.offsets,
        per_point=fibers.per_point,
        per_fiber=fibers.per_fiber | {"bundle": segmentation.labels.astype(np.int32)},
        groups={names[bundle.label]: bundle.fibers for bundle in segmentation.bundles},
        grid=fibers.grid,
        sides_known=fibers.sides_known,
    )


def file_names(bundles: Sequence[Bundle]) -> dict[int, str]:
    """Return a name for each label that no other has, even where letter case does not count."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for bundle in sorted(bundles, key=lambda bundle: bool(bundle.name)):
        name = safe_file_name(bundle.name) if bundle.name else f"bundle_{bundle.label}"
        while name.casefold() in taken:
            name += f"_{bundle.label}"
        taken.add(name.casefold())
        names[bundle.label] = name
    return names


def warn_of_results(
    measures: Measures | None, scratch: Path, folder: Path, prefix: str = ""
) -> None:
    """Pass on what the measures found, and name earlier files that would pass for current."""
    for message in measures.warnings if measures else ():
        warn(message)
    place = folder / f"{prefix}bundles"
    earlier = sorted(place.iterdir()) if place.is_dir() else []
    if left := [file.name for file in earlier if not (scratch / place.name / file.name).exists()]:
        warn(
            f"{place}: {len(left)} earlier file(s), such as {left[0]}, were not written this time "
            "and may show other bundles; remove them"
        )


def _own_grid(segmentation: Segmentation, maps: Mapping[str, Volume]) -> Grid:
    if "fa" in maps:
        return maps["fa"].grid
    return segmentation.fibers.grid or enclosing_grid(segmentation.fibers)


def _write_tables(
    segmentation: Segmentation, measures: Measures, folder: Path, prefix: str
) -> None:
    labels = enumerate(segmentation.labels.tolist())
    write_table(folder / f"{prefix}labels.csv", ("fiber", "bundle"), labels)
    rows = measures.rows()
    write_table(folder / f"{prefix}bundles.csv", list(rows[0]), (row.values() for row in rows))
    header = ["bundle", "name", "position", "x_mm", "y_mm", "z_mm"]
    header += [f"{name}_{figure}" for name in measures.maps for figure in ("mean", "sd")]
    profiles = []
    for bundle in measures.bundles:
        if along := bundle.profile:
            values = [part[name] for name in measures.maps for part in (along.mean, along.sd)]
            table = np.column_stack([along.path, *values]).tolist()
            profiles += [(bundle.label, bundle.name, at, *row) for at, row in enumerate(table)]
    write_table(folder / f"{prefix}profiles.csv", header, profiles)


def _write_bundles(
    segmentation: Segmentation,
    bundles: Sequence[Bundle] | None,
    kinds: Sequence[str],
    grid: Grid,
    folder: Path,
) -> None:
    fibers, names = segmentation.fibers, file_names(segmentation.bundles)
    bundles = segmentation.bundles if bundles is None else bundles
    for done, bundle in enumerate(bundles):
        report("Writing the bundles", done / len(bundles))
        name, own = names[bundle.label], fibers.take(bundle.fibers)
        own.groups = {}
        for suffix in (kind for kind in kinds if kind in FORMATS):
            # tck holds no data, and one warning of that is enough.
            bare = Fibers.from_flat(own.points, own.offsets, sides_known=own.sides_known)
            written = bare if suffix == "tck" and done else own
            save_fibers(written, folder / f"{name}.{suffix}", reference=grid)
        if images := [kind for kind in kinds if kind not in FORMATS]:
            check_overlap(own, grid, f"the grid of {name}'s images")
            counts = density(fibers, bundle.fibers, grid)
            for kind in images:
                volume = Volume(counts.data > 0, grid.affine) if kind == "mask" else counts
                path = folder / f"{name}_{kind}.nii.gz"
                save_volume(volume, path, sides_known=fibers.sides_known)


def _write_whole_case(segmentation: Segmentation, path: Path) -> None:
    """Save the case with copies of its images, the scan excepted, so that it can be handed on."""
    snapshot, copies = segmentation._snapshot(), dict[str, Path]()
    for role, image in snapshot.images.items():
        if role != "dwi" and Path(image).is_file():
            name = safe_file_name(role)
            while any(
                copy.name.casefold().startswith(f"{name.casefold()}.") for copy in copies.values()
            ):
                name += "_"
            suffix = ".nii.gz" if Path(image).suffix.lower() == ".gz" else ".nii"
            copies[role] = path.parent / "images" / f"{name}{suffix}"
            copies[role].parent.mkdir(exist_ok=True)
            shutil.copyfile(image, copies[role])
    replace(snapshot, images=copies).save(path)
