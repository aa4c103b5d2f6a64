"""The user's own maps, which are measured beside the scan's: their names and their reading."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE, measured_roles
from fibseg.data.names import neutral, numbered_apart
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike, image_stem, load_volume

Maps = Mapping[str, PathLike | Volume] | Iterable[PathLike] | PathLike


class _NameOfFile(str):
    """A map's name that the user did not choose, and that may therefore hold the patient's."""


def anonymous_maps(maps: Maps) -> dict[str, PathLike | Volume]:
    named: dict[str, PathLike | Volume] = {}
    for name, source in named_maps(maps).items():
        is_private = isinstance(name, _NameOfFile)
        named[numbered_apart(_map_name(neutral(name, "map")) if is_private else name, named)] = (
            source
        )
    return named


def named_maps(maps: Maps) -> dict[str, PathLike | Volume]:
    """Name each file by its stem, or by the end of it in a name such as ``sub-01_FA``."""
    if isinstance(maps, Mapping):
        return {_map_name(name): source for name, source in maps.items()}
    named: dict[str, PathLike | Volume] = {}
    for path in [maps] if isinstance(maps, str | Path) else maps:  # type: ignore[union-attr]
        add_map(named, "", path)
    return named


def add_map(named: dict[str, PathLike | Volume], name: str, path: PathLike) -> None:
    stem = image_stem(path)
    last = re.split(r"[\W_]", stem)[-1].lower()
    name = _map_name(name or (last if last in measured_roles() else _NameOfFile(stem)))
    if name in named:
        raise InputError(
            f"another map is also called {name!r}", about=path, way_out="name one, as NAME=FILE"
        )
    named[name] = path


def _map_name(name: str) -> str:
    """A map must not take the place of the scan's own images, which further tracking reads."""
    is_taken = name == SCAN_ROLE or (name in MAP_KINDS and not MAP_KINDS[name].measured)
    return f"{name}_map" if is_taken else name


def read_maps(named: Mapping[str, PathLike | Volume]) -> dict[str, Volume]:
    volumes = {}
    for name, source in named.items():
        volume = source if isinstance(source, Volume) else load_volume(source)
        if volume.data.ndim != 3:
            raise InputError(
                f"a map is one 3D volume, not {'×'.join(map(str, volume.data.shape))}",
                about=name if source is volume else source,
                way_out="choose a scalar image such as FA",
            )
        volumes[name] = volume
    return volumes
