"""Whose study it is, and which series, in forms that a case can store."""

import hashlib
from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict


class Identity(BaseModel):
    """A patient's name and id, and the day of the scan as ``2022-07-11``. Any may be empty."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = ""
    id: str = ""
    date: str = ""

    def __str__(self) -> str:
        parts = (self.name, self.id and f"id {self.id}", self.date and f"scanned {self.date}")
        return ", ".join(filter(None, parts)) or "no name or id"


class SeriesReference(BaseModel):
    """Finds a series again in its study.

    It holds a digest of the series' UID, since many a UID spells out the day of the scan.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: str
    number: int | None = None

    @classmethod
    def to(cls, uid: str, number: int | None = None) -> Self:
        return cls(digest=hashlib.sha256(uid.encode()).hexdigest()[:32], number=number)


def display_name(name: str) -> str:
    """Turn DICOM's ``Family^Given^Middle`` into ``Family, Given Middle``."""
    family, *others = next(filter(None, name.split("=")), "").split("^")
    return ", ".join(filter(None, (family, " ".join(filter(None, others)))))


def iso_date(date: str) -> str:
    """Turn DICOM's ``20220711`` into ``2022-07-11``, and a placeholder into nothing."""
    try:
        return datetime.strptime(date, "%Y%m%d").date().isoformat() if len(date) == 8 else ""
    except ValueError:
        return ""
