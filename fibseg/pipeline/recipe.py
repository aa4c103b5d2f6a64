"""All that can be chosen about making a case, on every route."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError
from fibseg.data.volume import Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.images import PathLike
from fibseg.pipeline.measuring import Maps, named_maps
from fibseg.tracts.clustering.settings import SETTING_NAMES

TRACKS = "tracks.trx"
SCAN_OPTIONS = ("bval", "bvec", "mask", "seed_mask", "series", "reverse")
TRACTOGRAM_OPTIONS = ("space", "reference", "sample")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The fields are the keywords of `fibseg.run` and `fibseg.segment`, and mean the same.

    ``tracking`` and ``clustering`` hold those of their settings that were given.
    """

    tracking: Mapping[str, Any] = field(default_factory=dict)
    clustering: Mapping[str, Any] = field(default_factory=dict)
    bval: PathLike | None = None
    bvec: PathLike | None = None
    mask: PathLike | None = None
    seed_mask: PathLike | None = None
    series: int | str | None = None
    reverse: int | PathLike | None = None
    space: str | Mapping[Path, str] | None = None
    reference: PathLike | None = None
    sample: int | None = None
    groups: bool = False
    tracts: bool = False
    orientations: bool = False  # fit them as ``tracts`` does, for a search that comes later
    atlas: Any = None
    only: str | Iterable[str] | None = None
    links: PathLike | Iterable[tuple[str, int, int]] | None = None
    maps: Maps = ()
    anatomy: int | PathLike | None = None
    lesions: PathLike | Iterable[PathLike] = ()
    drawn_on: PathLike | None = None  # as for `Segmentation.add_lesion`
    aligned: bool = False
    split_lesion: bool = False
    margin: float | None = None
    name: str | None = None
    author: str | None = None
    comment: str | None = None
    identity: PathLike | None = None
    anonymous: bool = False

    @classmethod
    def of(cls, **keywords: Any) -> "Recipe":
        """Sort users' keywords. None stands for the default, except that n_points takes it."""
        parts: dict[str, Any] = {"tracking": {}, "clustering": {}}
        own = {field.name for field in fields(cls)} - parts.keys()
        for name, value in keywords.items():
            if value is None and name != "n_points":
                continue
            if name in TrackingSettings.model_fields:
                parts["tracking"][name] = value
            elif name in SETTING_NAMES:
                parts["clustering"][name] = value
            elif name in own:
                # An iterator would be used up by the first reading.
                parts[name] = list(value) if hasattr(value, "__next__") else value
            else:
                raise InputError(f"there is no option {name!r}")
        return cls(**parts)

    @property
    def lesion_files(self) -> list[Path]:
        one = isinstance(self.lesions, str | os.PathLike)
        return [Path(file) for file in ([self.lesions] if one else self.lesions)]  # type: ignore[arg-type, union-attr]

    @property
    def map_names(self) -> list[str]:
        return list(named_maps(self.maps))

    @property
    def files(self) -> list[Path]:
        """The existing files and folders that it names."""
        maps = [
            source for source in named_maps(self.maps).values() if not isinstance(source, Volume)
        ]
        named = [self.bval, self.bvec, self.mask, self.seed_mask, self.reverse, self.reference]
        named += [self.links, self.anatomy, self.identity, self.atlas, *maps, *self.lesion_files]  # type: ignore[list-item]
        paths = [Path(name) for name in named if isinstance(name, str | os.PathLike)]
        return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110

    def refuse(self, names: Iterable[str], source: object, kind: str) -> None:
        """Refuse options that would do nothing for this source."""
        for name in names:
            if name in self.tracking or getattr(self, name, None) is not None:
                raise InputError(f"{name} is for {kind} only", about=source)
