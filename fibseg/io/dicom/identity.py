"""Whose study it is, and which series, in forms that a case can store."""

import hashlib
import re
from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict

_OLDEST = 105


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


def age_of(stated: str, born: str, scanned: str) -> float | None:
    """Read DICOM's ``061Y``, or else count whole years, which do not give the birthday away."""
    if match := re.fullmatch(r"(\d{1,3})([DWMY])", stated):
        years = round(int(match[1]) / {"D": 365, "W": 52, "M": 12, "Y": 1}[match[2]], 2)
    elif born and scanned:
        years = int(scanned[:4]) - int(born[:4]) - (scanned[4:] < born[4:])
    else:
        return None
    return years if 0 < years <= _OLDEST else None  # anonymisers write 0, or a birth in 1900


def iso_date(date: str) -> str:
    """Turn DICOM's ``20220711`` into ``2022-07-11``, and a placeholder into nothing."""
    try:
        return datetime.strptime(date, "%Y%m%d").date().isoformat() if len(date) == 8 else ""
    except ValueError:
        return ""
