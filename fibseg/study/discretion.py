"""What results may say of paths and patients. The terminal is told everything."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fibseg.pipeline.opening import without_folders
from fibseg.study.finding.entries import StudyEntry

_HIDDEN = "(withheld)"
_COMMON_WORDS = {"dicom", "study", "scan", "series", "data", "patient", "diffusion", "the", "zip"}


@dataclass(frozen=True)
class Discretion:
    """Paths start at the study's folder. With ``withholds``, not even those are given."""

    study: Path
    out: Path
    withholds: bool

    def path(self, path: str | Path) -> str:
        path = Path(path)
        if self.withholds:
            return _HIDDEN
        if path.is_relative_to(self.study):
            return path.relative_to(self.study).as_posix()
        return path.name if path.is_absolute() else path.as_posix()

    def text(
        self, message: str, entry: StudyEntry | None = None, files: Iterable[Path] = ()
    ) -> str:
        message = message.replace(f"{self.out}{os.sep}", "").replace(str(self.out), "the results")
        for study in sorted({str(self.study), str(self.study.resolve())}, key=len, reverse=True):
            if self.withholds:
                message = re.sub(rf"{re.escape(study)}.*?(?=: |$)", _HIDDEN, message)
            message = message.replace(study + os.sep, "").replace(study, "the study's folder")
        # What is left lies elsewhere, perhaps behind a link.
        message = without_folders(message, [f for f in files if self.study not in f.parents])
        message = re.sub(r"(?<![^\s(])(?:[A-Za-z]:)?[/\\](?:[^/\\:;]+[/\\])+", "", message)
        if self.withholds and entry and entry.dicom:
            names = [*entry.source.relative_to(self.study).parts, entry.source.stem]
            names += [word.strip(",") for text in entry.dicom.identity for word in text.split()]
            for name in sorted(names, key=len, reverse=True):
                if len(name) > 2 and name.lower() not in _COMMON_WORDS and name not in entry.name:
                    message = re.sub(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", _HIDDEN, message)
        return message
