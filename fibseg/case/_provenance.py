"""Where a case came from, and whose it is."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict


class Provenance(BaseModel):
    """What a case knows of its making. It is saved with the case, and is not undone.

    Attributes
    ----------
    release
        The release of fibseg that made the case.
    tracking
        The settings with which the fibers were tracked; None if they came from a file.
    stepping
        Those of ``step``, ``angle`` and ``fa_stop`` that were given, and so act on named tracts.
    quality
        The fields of the scan's quality summary, with what was and was not corrected.
    atlas, atlas_file
        The credit line of the atlas in which tracts were sought, and its file.
    to_atlas
        The affine matrix from the scan's millimetres to the atlas's.
    patient
        The ``name``, ``id`` and scan ``date`` from DICOM. An anonymous case has none.
    age
        The patient's age at the scan, in years. An anonymous case keeps it.
    study, series
        The DICOM folder or zip, and the series in it that each image was read from.
    anonymous
        Whether the patient, the study's place and the names of folders are left out.
    author, comment
        For the report.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    release: str = ""
    tracking: dict[str, Any] | None = None
    stepping: dict[str, float] = {}
    quality: dict[str, Any] | None = None
    atlas: str = ""
    atlas_file: Path | None = None
    to_atlas: list[list[float]] | None = None
    patient: dict[str, str] | None = None
    age: float | None = None
    study: Path | None = None
    series: dict[str, dict[str, Any]] = {}
    anonymous: bool = False
    author: str = ""
    comment: str = ""

    def replace(self, **changes: Any) -> "Provenance":
        """Return a copy with these changes."""
        return Provenance(**(dict(self) | changes))
