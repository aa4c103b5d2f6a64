"""Measuring a case by the maps that it refers to."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg.data.volume import Volume
from fibseg.io.images import PathLike, image_stem, load_volume
from fibseg.tracts.measures import Measures, measure_bundles
from fibseg.tracts.segmentation import Segmentation

TENSOR_MAPS = ("fa", "md", "ra", "ad", "rd", "vr", "cl", "cp", "cs")

Maps = Mapping[str, PathLike | Volume] | Iterable[PathLike] | PathLike


def measure(segmentation: Segmentation, *, maps: Maps = ()) -> Measures:
    """Measure each bundle by the case's own maps and lesions, and by further ``maps``.

    These are image files, or a dictionary from names to files or volumes.
    """
    return measure_bundles(segmentation, case_maps(segmentation, read_maps(named_maps(maps))))


def case_maps(segmentation: Segmentation, loaded: Mapping[str, Volume]) -> dict[str, Volume]:
    """Return the case's maps followed by ``loaded``, reading only those that are not in it."""
    roles = measured_roles(segmentation, [*segmentation.images, *loaded])
    files = {role: segmentation.images[role] for role in roles if role not in loaded}
    volumes = read_maps(files) | dict(loaded)
    return {role: volumes[role] for role in dict.fromkeys([*roles, *loaded])}


def measured_roles(segmentation: Segmentation, roles: Iterable[str]) -> list[str]:
    """Return those of the images that are maps to measure, and not merely anatomy."""
    wanted = dict.fromkeys([*TENSOR_MAPS, *segmentation.details.get("maps", ())])
    present = set(roles)
    return [role for role in wanted if role in present]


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
    name = _map_name(name or (last if last in TENSOR_MAPS else stem))
    if name in named:
        raise InputError(f"{path}: another map is also called {name!r}; name one, as NAME=FILE")
    named[name] = path


def _map_name(name: str) -> str:
    """A map must not take the place of an image that further tracking reads."""
    return f"{name}_map" if name in ("dwi", "mask", "tensor") else name


def read_maps(named: Mapping[str, PathLike | Volume]) -> dict[str, Volume]:
    volumes = {}
    for name, source in named.items():
        volume = source if isinstance(source, Volume) else load_volume(source)
        if volume.data.ndim != 3:
            raise InputError(
                f"{name if source is volume else source}: a map is one 3D volume, not "
                f"{'×'.join(map(str, volume.data.shape))}; choose a scalar image such as FA"
            )
        volumes[name] = volume
    return volumes
