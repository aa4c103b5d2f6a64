"""What the user chose for a study."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from fibseg._base.settings import Settings
from fibseg.pipeline.scan_files import names_a_series
from fibseg.results.kinds import ON_REQUEST, checked_kinds
from fibseg.study.running.overrides import BY_FILE

STUDY_EXPORTS = (*ON_REQUEST, "afq")


class StudyOptions(Settings):
    """How each scan is read and written. ``reverse`` and ``anatomy`` may be patterns."""

    noun = "option of batch"

    series: str | None = None
    reverse: str = "auto"
    anatomy: str | None = None
    aligned: bool = False
    trust_anatomy: bool = False
    anonymous: bool = True
    space: Literal["ras", "lps", "unknown"] | None = None
    out_space: Literal["ras", "lps"] = "ras"
    export: list[str] = Field(default_factory=list)
    pictures: bool = True
    plan: str | None = None

    @field_validator("series", "reverse", "anatomy", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int | os.PathLike) else value

    @field_validator("space", "out_space", mode="before")
    @classmethod
    def _in_lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("plan", mode="before")
    @classmethod
    def _as_one_text(cls, value: str | Iterable[str]) -> str:
        return value if isinstance(value, str) else ",".join(map(str, value))

    @field_validator("export", mode="before")
    @classmethod
    def _known_kinds(cls, value: str | Iterable[str]) -> list[str]:
        return sorted(set(checked_kinds(value, STUDY_EXPORTS)))

    @property
    def recorded(self) -> dict[str, Any]:
        patterns = (key for key in ("reverse", "anatomy") if not names_a_series(getattr(self, key)))
        return self.model_dump() | dict.fromkeys(patterns, BY_FILE)


@dataclass(frozen=True, kw_only=True)
class StudyRequest:
    """One run of a batch.

    Attributes
    ----------
    settings
        As the records hold them. ``given`` names those that the user gave.
    subjects
        The only ones to work on, if any.
    maps, reference, example
        The files that are not found in the study itself. ``maps`` holds a pattern by name.
    """

    study: Path
    out: Path
    options: StudyOptions
    settings: dict[str, Any]
    given: frozenset[str]
    subjects: list[str]
    maps: Mapping[str, Any]
    reference: Path | None
    example: Path | None
