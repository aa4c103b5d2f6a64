"""A scan as image files, whether it was given as those or as a DICOM study."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibseg._base.errors import InputError
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.pipeline.recipe import Recipe

if TYPE_CHECKING:
    from fibseg.io.dicom import Choice, Series, Study


@dataclass(frozen=True)
class ScanFiles:
    """A scan as image files. Those made from a DICOM study last only while it is open."""

    image: Path
    reverse: PathLike = "auto"
    study: "Study | None" = None
    choice: "Choice | None" = None

    def originals(self, read: Iterable[Path]) -> tuple[Path, ...]:
        """Return the user's own files behind those that were read. Converted copies soon go."""
        if self.study and self.choice:
            kept = [path for path in read if not path.is_relative_to(self.image.parent)]
            read = [*kept, *original_files(self.study, self.choice.scan)]
        return tuple(dict.fromkeys(read))


def names_a_series(value: object) -> bool:
    """Tell a series' number, "auto" and "none" from a path."""
    is_word = isinstance(value, str) and bool(re.fullmatch(r"\d+[a-z]*|auto|none", value))
    return value is None or isinstance(value, int) or is_word


@contextmanager
def scan_files(scan: PathLike, recipe: Recipe, *, with_anatomy: bool = True) -> Iterator[ScanFiles]:
    with ExitStack() as stack:
        study = choice = None
        reverse: Any = recipe.reverse or "auto"
        if dicom.is_dicom(scan):
            study = stack.enter_context(dicom.open_study(scan))
            keys: list[Any] = [reverse, recipe.anatomy if with_anatomy else "none"]
            choice = study.choose(
                recipe.series, *(k if names_a_series(k) else "none" for k in keys)
            )
            scan = study.convert(choice.scan).image
            if names_a_series(reverse):
                reverse = study.convert(choice.reverse).image if choice.reverse else "none"
        else:
            refuse_series_numbers(scan, recipe)
        if not names_a_series(reverse) and dicom.is_dicom(reverse):
            other = stack.enter_context(dicom.open_study(reverse))
            partner = other.named or other.choose(None, "none", "none").scan
            if choice:
                dicom.require_same_patient(choice.scan, partner)
            reverse = other.convert(partner).image
        yield ScanFiles(Path(scan), reverse, study, choice)


def refuse_series_numbers(source: object, recipe: Recipe) -> None:
    for name in ("series", "reverse", "anatomy"):
        if (value := getattr(recipe, name)) not in (None, "auto", "none") and names_a_series(value):
            raise InputError(
                f"is no DICOM study, so it has no series {value}",
                about=source,
                way_out=f"give --{name} a file, or a study and a number as FOLDER#N",
            )


def original_files(study: "Study", series: "Series") -> list[Path]:
    """Return the user's own files that tell who may read a series. A zip's members are copies."""
    first = series.instances[0].path
    return [study.source, *([first] if first.is_relative_to(study.source) else [])]
