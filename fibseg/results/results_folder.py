"""The folder of one case's results: what earlier runs left there, and its corrected case."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.data.maps import MAP_KINDS
from fibseg.io.atomic import files_in
from fibseg.io.case import SUFFIX
from fibseg.io.output_folder import OutputFolder
from fibseg.results.exports import Export
from fibseg.results.kinds import CASE, EXPORT_KINDS
from fibseg.results.map_files import TRACKS

USUAL_MAPS = tuple(kind.file for kind in MAP_KINDS.values() if kind.always)
ALL_BUNDLES = "bundles.trx"
RESULTS = ("labels.csv", "bundles.csv", "profiles.csv", ALL_BUNDLES, "report.html")


def is_as_written(folder: Path, name: str, prefix: str = "") -> bool:
    """Tell whether a result is fibseg's, and nobody has changed it. Nothing is written."""
    return OutputFolder(folder, folder, prefix).is_unchanged(name)


def is_of_tracking(name: str, prefix: str = "") -> bool:
    return name.removeprefix(prefix) in (TRACKS, *(kind.file for kind in MAP_KINDS.values()))


def is_of_bundles(name: str, prefix: str = "") -> bool:
    """Tell whether a result shows the bundles, and so is out of date once they change."""
    own = name.removeprefix(prefix)
    return own == ALL_BUNDLES or (own != CASE and any(k.writes(own) for k in EXPORT_KINDS.values()))


def export_case(export: Export, folder: Path) -> None:
    export.case.save_with_images(folder / CASE, export.output.folder)
    protect_case(export.output, export.case, as_made=False, carried_on=False)


def protect_case(
    output: OutputFolder, new: Segmentation, *, as_made: bool, carried_on: bool
) -> None:
    """Just before publishing a case: see that no correction in the folder's own is lost.

    ``as_made`` says that the new case holds nothing but what a command put there, and
    ``carried_on`` that it is a case file's next state.
    """
    name = f"{output.prefix}{CASE}"
    old = output.folder / name
    if not as_made:
        output.unlisted.add(name)
    if not old.is_file():
        return
    output.replaceable.add(name)
    if new.descends_from(old) or output.is_unchanged(name):
        return
    if carried_on and any(old.samefile(path) for path in new.input_files if path.exists()):
        raise InputError(
            "was saved again meanwhile, and is kept",
            about=old,
            way_out="start again from it",
            kind=Kind.WOULD_LOSE_WORK,
        )
    names = (f"{old.stem}-earlier-{number}{SUFFIX}" for number in count(1))
    earlier = next(name for name in names if not (output.folder / name).exists())
    _keep(old, output, earlier)
    warn(Kind.EARLIER_FILES, f"{name} may have been corrected, so it is kept as {earlier}")


def warn_of_leftovers(output: OutputFolder) -> None:
    """Name the files that would pass for results of this run, and that it leaves in place."""
    written, names = files_in(output.scratch), []
    for own in dict.fromkeys(kind.folder for kind in EXPORT_KINDS.values() if not kind.is_dicom):
        place = output.folder / f"{output.prefix}{own}"
        if own and place.is_dir() and (own == "bundles/" or (output.scratch / place.name).is_dir()):
            names += [f"{place.name}/{name}" for name in files_in(place)]
    links = output.folder / f"{output.prefix}links.csv"
    if links.is_file() and output.outdates(links.name) and links.resolve() not in output.inputs:
        names.append(links.name)
    going = {name for name in output.changes() if output.is_unchanged(name)}
    if left := [name for name in names if name not in written and name not in going]:
        warn(
            Kind.EARLIER_FILES,
            f"{len(left)} earlier file(s), such as {left[0]}, were not written this time and may "
            "show other bundles",
            way_out="remove them",
        )


def _keep(old: Path, output: OutputFolder, name: str) -> None:
    """Copy a case, and those of its images that are about to be replaced."""
    before, copy = set(files_in(output.scratch)), output.scratch / name
    changing = {(output.folder / changed).resolve() for changed in output.changes()}
    with suppress(InputError), silenced():  # a damaged or a newer case is kept as it is
        case = Segmentation.load(old)
        if roles := [role for role, image in case.images.items() if image in changing]:
            case.save_with_images(copy, output.folder, roles)
    if not copy.exists():
        shutil.copy(old, copy)
    output.unlisted |= set(files_in(output.scratch)) - before
