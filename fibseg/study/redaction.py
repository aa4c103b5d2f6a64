"""What results may say of paths and patients. The terminal is told everything."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fibseg._base.paths import WITHHELD, without_paths
from fibseg.study.finding.entries import StudyEntry

_COMMON_WORDS = {"dicom", "study", "scan", "series", "data", "patient", "diffusion", "the", "zip"}


@dataclass(frozen=True)
class Redaction:
    """Paths start at the study's folder. With ``withholds``, not even those are given."""

    study: Path
    out: Path
    withholds: bool

    def path(self, path: str | Path) -> str:
        path = Path(path)
        if self.withholds:
            return WITHHELD
        if path.is_relative_to(self.study):
            return path.relative_to(self.study).as_posix()
        return path.name if path.is_absolute() else path.as_posix()

    def text(
        self, message: str, entry: StudyEntry | None = None, files: Iterable[Path] = ()
    ) -> str:
        study = None if self.withholds else "the study's folder"
        places = sorted({self.study, self.study.resolve()}, key=lambda p: -len(str(p)))
        return without_paths(
            message,
            files=[file for file in files if self.study not in file.parents],
            roots={self.out: "the results"} | dict.fromkeys(places, study),
            names=self._names_of(entry) if self.withholds and entry else (),
        )

    def _names_of(self, entry: StudyEntry) -> list[str]:
        """Return the words that could tell who a DICOM study's patient is."""
        if not entry.dicom:
            return []
        names = [*entry.source.relative_to(self.study).parts, entry.source.stem]
        names += [word.strip(",") for text in entry.dicom.identity for word in text.split()]
        telling = (name for name in names if len(name) > 2 and name.lower() not in _COMMON_WORDS)
        return [name for name in telling if name not in entry.name]
