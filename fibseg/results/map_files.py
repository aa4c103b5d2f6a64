"""A scan's maps and fibers as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fibseg._base.threads import thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.maps import MAP_KINDS
from fibseg.data.volume import Volume
from fibseg.io.atomic import staged_file
from fibseg.io.images import save_volume
from fibseg.io.tractograms import save_fibers

TRACKS = "tracks.trx"


def write_maps(
    maps: Mapping[str, Volume],
    folder: Path,
    *,
    fibers: Fibers | None = None,
    sources: Sequence[Path] = (),
    prefix: str = "",
) -> dict[str, Path]:
    """Write the maps, and any fibers, into a folder. Return the path of each map by its role."""
    paths = {role: folder / f"{prefix}{MAP_KINDS[role].file}" for role in maps}

    def write(role: str | None) -> None:
        if role is not None:
            header = MAP_KINDS[role].header
            save_volume(maps[role], paths[role], description=header, sources=sources)
        elif fibers is not None and len(fibers):
            with staged_file(folder / f"{prefix}{TRACKS}", sources=sources) as file:
                save_fibers(fibers, file)

    thread_map(write, [None, *paths], "Writing maps and fibers")
    return paths


def maps_beside(tractogram: Path) -> dict[str, Path]:
    """Return the maps that `fibseg track` wrote along with this file, by role."""
    if not tractogram.name.endswith(TRACKS):
        return {}
    prefix = tractogram.name.removesuffix(TRACKS)
    places = {role: tractogram.with_name(prefix + kind.file) for role, kind in MAP_KINDS.items()}
    return {role: place for role, place in places.items() if place.is_file()}
