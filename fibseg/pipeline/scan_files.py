"""A scan as image files, whether it was given as those or as a DICOM study."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.io.reversed_series import by_polarity, find_partner, images_of_scan
from fibseg.io.scan_parts import ScanFile
from fibseg.pipeline.recipe import Recipe

if TYPE_CHECKING:
    from fibseg.io.dicom import Choice, Series, Study


@dataclass(frozen=True)
class ScanFiles:
    """A scan's parts and its reversed partner's, as image files.

    Those made from a DICOM study last only while it is open.
    """

    parts: tuple[ScanFile, ...]
    reverse: tuple[ScanFile, ...] = ()
    study: "Study | None" = None
    choice: "Choice | None" = None

    @property
    def image(self) -> Path:
        """The file whose grid the scan has."""
        return self.parts[0].path

    def originals(self, read: Iterable[Path]) -> tuple[Path, ...]:
        """Return the user's own files behind those that were read. Converted copies soon go."""
        copies = {file.path.parent for file in (*self.parts, *self.reverse) if file.series}
        read = [path for path in read if path.parent not in copies]
        if self.study and self.choice:
            read += original_files(self.study, self.choice.scan)
        return tuple(dict.fromkeys(read))


def names_a_series(value: object) -> bool:
    """Tell a series' number, "auto" and "none" from a path."""
    is_word = isinstance(value, str) and bool(re.fullmatch(r"\d+[a-z]*|auto|none", value))
    return value is None or isinstance(value, int) or is_word


@contextmanager
def scan_files(scan: PathLike, recipe: Recipe, *, with_anatomy: bool = True) -> Iterator[ScanFiles]:
    with ExitStack() as stack:
        reverse: Any = recipe.reverse or "auto"
        if dicom.is_dicom(scan):
            study = stack.enter_context(dicom.open_study(scan))
            keys: list[Any] = [reverse, recipe.anatomy if with_anatomy else "none"]
            choice = study.choose(
                recipe.series, *(k if names_a_series(k) else "none" for k in keys)
            )
            parts, partner = (_converted(study, s) for s in (choice.parts, choice.reverse_parts))
            files = ScanFiles(parts, partner, study, choice)
        else:
            refuse_series_numbers(scan, recipe)
            files = _by_bids(Path(scan), recipe)
        if names_a_series(reverse):
            yield files
        elif dicom.is_dicom(reverse):
            other = stack.enter_context(dicom.open_study(reverse))
            series = other.named or other.choose(None, "none", "none").scan
            if files.choice:
                dicom.require_same_patient(files.choice.scan, series)
            yield replace(files, reverse=_converted(other, [series]))
        else:
            yield replace(files, reverse=(ScanFile(Path(reverse)),))


def _converted(study: "Study", series: Sequence["Series"]) -> tuple[ScanFile, ...]:
    return tuple(
        ScanFile(
            study.convert(one, needs_b0=len(series) == 1).image, one.short, tuple(one.output.doubts)
        )
        for one in series
    )


def _by_bids(scan: Path, recipe: Recipe) -> ScanFiles:
    """Find an image's other parts, and its partner unless the recipe names one."""
    is_auto, has_own_table = recipe.reverse in (None, "auto"), recipe.bval or recipe.bvec
    found = [scan.absolute()] if has_own_table else images_of_scan(scan, with_partner=False)
    if not names_a_series(recipe.reverse):
        found = [
            found[0],
            *(path for path in found[1:] if path != Path(str(recipe.reverse)).absolute()),
        ]
    parts, opposite = by_polarity([scan, *found[1:]])
    if is_auto and not opposite and (partner := find_partner(scan)):
        opposite = images_of_scan(partner, with_partner=False)
    if names := ", ".join(path.name for path in opposite):
        if is_auto:
            cause = f"{names} is used as its reversed series, against distortion"
            warn(Kind.DISTORTION, cause, about=scan.name)
        else:
            cause = f"its part {names} has the reversed phase encoding, and is left out"
            warn(Kind.LEFT_OUT, cause, about=scan.name, way_out="without --reverse, it is used")
    return ScanFiles(tuple(map(ScanFile, parts)), tuple(map(ScanFile, opposite if is_auto else ())))


def refuse_series_numbers(source: object, recipe: Recipe) -> None:
    for name in ("series", "reverse", "anatomy"):
        value = getattr(recipe, name)
        if value not in (None, "auto", "none") and (name == "series" or names_a_series(value)):
            raise InputError(
                f"is no DICOM study, so it has no series {value}",
                about=source,
                way_out="leave out --series; in BIDS, a MultipartID joins images"
                if name == "series"
                else f"give --{name} a file, or a study and a number as FOLDER#N",
            )


def original_files(study: "Study", series: "Series") -> list[Path]:
    """Return the user's own files that tell who may read a series. A zip's members are copies."""
    first = series.instances[0].path
    return [study.source, *([first] if first.is_relative_to(study.source) else [])]
