"""The folder of one case's results: what earlier runs left there, and its corrected case."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind
from fibseg.case import TRACKED_ROLES, Segmentation, descends_from, save_with_images
from fibseg.io.atomic import PathLike, files_in
from fibseg.io.case import SUFFIX, read_summary
from fibseg.io.checksums import checksum
from fibseg.io.output_folder import OutputFolder, output_folder
from fibseg.pipeline.recipe import TRACKS
from fibseg.results.kinds import CASE

MAPS = tuple(f"{role}.nii.gz" for role in TRACKED_ROLES)
USUAL_MAPS = tuple(
    f"{r}.nii.gz" for r in ("fa", "md", "ra", "color_fa", "tensor", "v1", "mask", "b0")
)
TABLES = ("labels.csv", "bundles.csv", "profiles.csv")
RESULTS = (*TABLES, "bundles.trx", "report.html")


@contextmanager
def results_folder(folder: PathLike, prefix: str = "") -> Iterator[OutputFolder]:
    with output_folder(folder, prefix=prefix, adopt=partial(_unlisted_results, prefix)) as output:
        yield output


def is_as_written(folder: Path, name: str, prefix: str = "") -> bool:
    """Tell whether a result is fibseg's, and nobody has changed it. Nothing is written."""
    return OutputFolder(folder, folder, prefix, partial(_unlisted_results, prefix)).is_unchanged(
        name
    )


def is_of_tracking(name: str, prefix: str = "") -> bool:
    return name.removeprefix(prefix) in (*MAPS, TRACKS)


def is_of_bundles(name: str, prefix: str = "") -> bool:
    """Tell whether a result shows the bundles, and so is out of date once they change."""
    own = name.removeprefix(prefix)
    extras = ("bundles.png", "links.csv", "tracts.csv", "report.pdf", "methods.txt")
    return own in (*RESULTS, *extras) or own.startswith(("bundles/", "dicom/", "lesions/"))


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
    if descends_from(new, old) or output.is_unchanged(name):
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
    place, written = output.folder / f"{output.prefix}bundles", files_in(output.scratch)
    names = [f"{place.name}/{name}" for name in (files_in(place) if place.is_dir() else ())]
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
            save_with_images(case, copy, output.folder, f"{copy.stem}_images", roles)
    if not copy.exists():
        shutil.copy(old, copy)
    output.unlisted |= set(files_in(output.scratch)) - before


def _unlisted_results(prefix: str, folder: Path) -> dict[str, str | None]:
    """Recognise the results of release 0.1.2, which kept no list of its files."""
    known: dict[str, str | None] = {}
    with suppress(InputError, LookupError, TypeError):
        if (record := read_summary(folder / f"{prefix}{CASE}"))["version"] == 1:
            known = dict.fromkeys(f"{prefix}{name}" for name in (*RESULTS, "bundles.png"))
            for image in record["images"].values():
                own = image["path"].removeprefix(prefix)
                if own.startswith(("images/", "sample/")) or (
                    "tracking" in record["details"] and own in MAPS
                ):
                    known[image["path"]] = image["sha256"]
    names = [*files_in(folder / "sample")] if "sample/dwi.nii.gz" in known else []
    found = [f"sample/{name}" for name in names]
    if all((folder / f"{prefix}{name}").is_file() for name in USUAL_MAPS):
        found += [f"{prefix}{name}" for name in (*MAPS, TRACKS)]
    if _holds(folder / f"{prefix}report.html", "fibseg · research software"):
        found += [f"{prefix}report.html", f"{prefix}bundles.png"]
    if _holds(folder / f"{prefix}profiles.csv", "bundle,name,position,x_mm"):
        found += [f"{prefix}{name}" for name in TABLES]
    return dict.fromkeys(found) | _recorded_by_batch(prefix, folder) | known


def _recorded_by_batch(prefix: str, folder: Path) -> dict[str, str | None]:
    """In a study, each scan's record named its files, and gave the checksum of its case."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        file = folder / f"{prefix}provenance.json"
        record = json.loads(file.read_bytes())
        names = (n for n in record["outputs"] if n.startswith(prefix) and ".." not in Path(n).parts)
        case = {} if record["corrected"] else {f"{prefix}{CASE}": record["case_sha256"]}
        others = dict.fromkeys(name for name in names if name != f"{prefix}{CASE}")
        return others | {file.name: checksum(file)} | case
    return {}


def _holds(file: Path, mark: str) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return mark.encode() in stream.read(4096)
    return False
