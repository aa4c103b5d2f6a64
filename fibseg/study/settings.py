"""A study's settings, and the TOML file that holds them."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fibseg._base.errors import InputError, unreadable
from fibseg._base.notes import Kind
from fibseg.diffusion.settings import STEPPING, TrackingSettings
from fibseg.io.atomic import staged_file
from fibseg.tracts.clustering.settings import SETTING_NAMES, clustering_settings

Tables = dict[str, dict[str, Any]]

_TABLES = ("tracking", "segmentation")


def save_settings(
    path: str | os.PathLike[str], *, tracking: Mapping[str, Any], segmentation: Mapping[str, Any]
) -> None:
    """Write what ``fibseg batch --settings`` reads. A value of None is left to its default."""
    tables = {"tracking": dict(tracking), "segmentation": dict(segmentation)}
    if segmentation.get("n_points", 0) is None:  # TOML has no None
        tables["segmentation"]["n_points"] = 0
    given = {
        title: {name: value for name, value in table.items() if value is not None}
        for title, table in tables.items()
    }
    with staged_file(path) as scratch:
        scratch.write_text(tomli_w.dumps(given), "utf-8")


def resolve_settings(path: str | os.PathLike[str] | None, options: Mapping[str, Any]) -> Tables:
    """Return the checked settings of a file, if any, with ``options`` laid over them."""
    tables = _load(Path(path)) if path is not None else {title: {} for title in _TABLES}
    segmentation = tables["segmentation"]
    if options.get("method") not in (None, segmentation.get("method")) and "method" in segmentation:
        for name in ("distance", "threshold", "consensus"):  # they belonged to the other method
            segmentation.pop(name, None)
    for name, value in options.items():
        if value is not None or name == "n_points":
            tables["segmentation" if name in SETTING_NAMES else "tracking"][name] = value
    return _checked(tables)


def _load(path: Path) -> Tables:
    try:
        found = tomllib.loads(path.read_text("utf-8-sig"))
        for title, table in found.items():
            if title not in _TABLES or not isinstance(table, dict):
                raise InputError(f"{title!r} must stand under [tracking] or [segmentation]")
        tables = {title: _with_underscores(found.get(title, {})) for title in _TABLES}
        if tables["segmentation"].get("n_points") == 0:
            tables["segmentation"]["n_points"] = None
        _checked(tables)
    except OSError as error:
        raise unreadable(path, error) from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            str(error), about=path, way_out="correct the TOML there", kind=Kind.UNREADABLE
        ) from error
    except UnicodeError as error:
        raise InputError(
            "is not in UTF-8", about=path, way_out="save it as that", kind=Kind.UNREADABLE
        ) from error
    except InputError as error:
        raise InputError(str(error), about=path, kind=Kind.UNREADABLE) from error
    return tables


def _with_underscores(table: dict[str, Any]) -> dict[str, Any]:
    """People copy the names from the flags."""
    spelt: dict[str, str] = {}
    for key in table:
        if (first := spelt.setdefault(key.replace("-", "_"), key)) != key:
            raise InputError(f"{first!r} and {key!r} are one setting", way_out="remove one of them")
    return {name: table[key] for name, key in spelt.items()}


def _checked(tables: Tables) -> Tables:
    """Return the tables with their defaults filled in, so that equal settings compare equal."""
    given = tables["segmentation"]
    if unknown := [name for name in given if name not in SETTING_NAMES]:
        raise InputError(
            f"{unknown[0]!r} is no segmentation setting; they are {', '.join(SETTING_NAMES)}"
        )
    tracking, usual = TrackingSettings(**tables["tracking"]), TrackingSettings()
    # A saved file lists every setting, so at their defaults these must not act on named tracts.
    unchanged = {name for name in STEPPING if getattr(tracking, name) == getattr(usual, name)}
    return {
        "tracking": tracking.model_dump(exclude=unchanged),
        "segmentation": clustering_settings(**given).keywords(),
    }
