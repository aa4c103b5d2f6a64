"""Options that were given for one subject, and stay with a scan until its files change."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError
from fibseg.pipeline.recipe import OPTIONS
from fibseg.study.running.inputs import SCANS_OWN, checksums, option_of, own_inputs
from fibseg.study.running.records import Record, ScanJob, flat, record_at, record_files

BY_FILE = "file"  # a pattern is a path, so the files that it finds are recorded in its place

_CHECKS = tuple(name for name, option in OPTIONS.items() if option.lifts_check)
# What answers a stop. Other settings must be the same for all, or scans could not be compared.
OVERRIDABLE = (
    *_CHECKS,
    "b0_max",
    "series",
    "reverse",
    "anatomy",
    "aligned",
    "trust_anatomy",
    "space",
    "reference",
)


def overrides_of(job: ScanJob, record: Record | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those that a scan keeps, with those that are ``given`` for it now laid over them."""
    kept = {}
    if record and (earlier := recorded_overrides(record)):
        own = {
            role: file for role, file in record["inputs"].items() if option_of(role) in SCANS_OWN
        }
        with suppress(InputError):  # its own run then fails, and says why
            kept = earlier if checksums(own).items() <= checksums(own_inputs(job)).items() else {}
    return {name: value for name, value in {**kept, **given}.items() if not is_usual(name, value)}


def kept_series(out: Path) -> frozenset[tuple[str, str]]:
    """Return the DICOM series that were chosen for single subjects, each with its checksum."""
    return frozenset(
        (series, record["inputs"]["source"]["sha256"])
        for record in map(record_at, record_files(out).values())
        if record and (series := recorded_overrides(record).get("series"))
    )


def recorded_overrides(record: Record) -> dict[str, Any]:
    """Release 0.2.0 did not record for whom a check was lifted."""
    lifted = {name: value for name, value in flat(record["settings"]).items() if name in _CHECKS}
    return record.get("overrides", {k: v for k, v in lifted.items() if not is_usual(k, v)})


def is_usual(name: str, value: object) -> bool:
    return value in (OPTIONS[name].default, "auto")


def as_flags(overrides: Mapping[str, Any]) -> str:
    return " ".join(
        f"--{name.replace('_', '-')}"
        + ("" if value is True else " FILE" if value == BY_FILE else f" {value}")
        for name, value in overrides.items()
    )
