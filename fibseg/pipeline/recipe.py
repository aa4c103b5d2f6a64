"""All that can be chosen about making a case. Light to import: the command line reads it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fibseg._base.errors import InputError
from fibseg._base.options import Option, Stage, declared_in, option
from fibseg.diffusion.settings import TrackingSettings
from fibseg.tracts.clustering.settings import CLUSTERING_OPTIONS

if TYPE_CHECKING:
    from fibseg.case import Segmentation
    from fibseg.data.surgical_paths import SurgicalPath
    from fibseg.io.images import PathLike
    from fibseg.pipeline.further_maps import Maps
    from fibseg.tracts.atlas import Atlas

SCAN_STAGES: tuple[Stage, ...] = ("read", "correct", "fit", "track")
CASE_STAGES: tuple[Stage, ...] = ("cluster", "place", "name", "plan", "describe")


def _file(help: str, stage: Stage, metavar: str = "FILE", **facts: Any) -> Any:
    return option(None, help, stage=stage, takes=Path, metavar=metavar, **facts)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of every stage. ``tracking`` and ``clustering`` hold the settings given."""

    tracking: Mapping[str, Any] = field(default_factory=dict)
    clustering: Mapping[str, Any] = field(default_factory=dict)
    orientations: bool = False  # fit them as ``tracts`` does, for a search that comes later

    series: int | str | Sequence[int | str] | None = option(
        None,
        "The scan's number in a DICOM study, or those of its parts; see fibseg series.",
        stage="read",
        metavar="N,N",
    )
    reverse: int | PathLike | None = option(
        None,
        "The series of reversed phase encoding, against distortion: its number, its file, or none.",
        stage="read",
        metavar="N|FILE|auto|none",
        usual="auto",
    )
    bval: PathLike | None = _file("b-values, if they are not beside the scan.", "read")
    bvec: PathLike | None = _file(
        "Gradient vectors in FSL's convention, if they are not beside the scan.", "read"
    )
    mask: PathLike | None = _file("Brain mask, in place of the one found from the scan.", "read")
    seed_mask: PathLike | None = _file("Start fibers only here.", "read")

    reference: PathLike | None = _file(
        "The image that the fibers belong to. Masks and density maps lie on its grid.",
        "load",
        "IMAGE",
    )
    space: Literal["ras", "lps", "unknown"] | Mapping[Path, str] | None = option(
        None,
        "The axes of a tractogram whose file does not state them.",
        stage="load",
        takes=("ras", "lps", "unknown"),
    )
    sample: int | None = option(
        None,
        "Use this many fibers, drawn at random.",
        stage="load",
        takes=int,
        limits=(1, None),
        metavar="N",
    )
    groups: bool = option(False, "Make a named tract of each group, or of each file.", stage="load")

    links: PathLike | Iterable[tuple[str, int, int]] | None = _file(
        "Links, each as kind,fiber_a,fiber_b.", "cluster", "CSV"
    )

    maps: Maps = option(
        (),
        "Scalar images to measure in each bundle, each under its file's name or one of your own.",
        stage="place",
        flag="--map",
        metavar="[NAME=]NIFTI",
        repeats=True,
    )
    lesions: PathLike | Iterable[PathLike] = option(
        (),
        "Masks, DICOM Segmentations or RT Structure Sets to measure distances to.",
        stage="place",
        takes=Path,
        flag="--lesion",
        metavar="MASK",
        repeats=True,
    )
    anatomy: int | PathLike | None = option(
        None,
        "A T1 or other image to align to the scan: a series' number, a file or a DICOM folder. "
        "Masks and DICOM are made for the case's first.",
        stage="place",
        metavar="N|FILE|FOLDER",
    )
    drawn_on: PathLike | None = option(
        None,
        "The image that the lesions were drawn on, where that is open: dwi or reverse for a series "
        "as acquired, b0 for the corrected maps, another role, or a file.",
        stage="place",
        metavar="ROLE|FILE",
    )
    aligned: bool = option(
        False, "The anatomy and the lesions lie on the scan already.", stage="place"
    )
    trust_anatomy: bool = option(
        False, "Use an anatomy that fits no better than another person's would.", stage="place"
    )
    split_lesion: bool = option(False, "Make a lesion of each label of a mask.", stage="place")
    lesion_kinds: str | None = option(
        None,
        "What the lesions are, if their names do not say: tumour,oedema for two masks, or "
        "1=tumour,2=oedema for the labels of one.",
        stage="place",
        metavar="KINDS",
    )
    mask_threshold: float | None = option(
        None,
        "From which value on the voxels count, in a lesion or mask that is a t-map or the like.",
        stage="place",
        takes=float,
        metavar="VALUE",
    )
    margin: float | None = option(
        None, "A safety margin around the lesions, in mm.", stage="place", takes=float, metavar="MM"
    )
    identity: PathLike | None = _file(
        "The DICOM study that DICOM results join, where the case does not know it.",
        "place",
        "FOLDER",
    )

    tracts: bool = option(
        False, "Find the named tracts, as fibseg tracts does.", stage="name", flag=None
    )
    atlas: PathLike | Segmentation | Atlas | None = _file(
        "An atlas, a named case or a labelled tractogram.", "name", usual="the installed atlas"
    )
    only: str | Iterable[str] | None = option(
        None,
        "Seek only these tracts; fibseg atlas lists the codes.",
        stage="name",
        metavar="CODE,...",
    )

    plan: str | Iterable[str | int] | None = option(
        None,
        "The tracts that lead the report and fill the burned series: codes or names, in order.",
        stage="plan",
        metavar="CODE,...|all",
        usual="the surgical tracts at risk",
    )
    paths: str | SurgicalPath | Iterable[str | SurgicalPath] = option(
        (),
        "A path from an entry to a target, in the scan's RAS+ mm, to measure distances to.",
        stage="plan",
        flag="--path",
        metavar="NAME=X,Y,Z:X,Y,Z",
        repeats=True,
    )

    name: str | None = option(
        None,
        "The case's name in the report.",
        stage="describe",
        usual="the patient's or the file's",
    )
    author: str | None = option(None, "Who is named as the report's author.", stage="describe")
    comment: str | None = option(None, "A comment for the report's first page.", stage="describe")
    age: float | None = option(
        None,
        "The patient's age in years, for which the band of --controls allows.",
        stage="describe",
        takes=float,
        metavar="YEARS",
        usual="that in DICOM or participants.tsv",
    )
    # A case is anonymous from its start, so that it never holds the patient.
    anonymous: bool = option(
        False, "Leave the patient out of all results but DICOM.", stage="cluster"
    )

    @classmethod
    def of(cls, **keywords: Any) -> Recipe:
        """Sort users' keywords. None stands for the default, except that n_points takes it."""
        parts: dict[str, Any] = {"tracking": {}, "clustering": {}}
        own = {field.name for field in fields(cls)} - parts.keys()
        for name, value in keywords.items():
            if value is None and name != "n_points":
                continue
            if name in TrackingSettings.model_fields:
                parts["tracking"][name] = value
            elif name in CLUSTERING_OPTIONS:
                parts["clustering"][name] = value
            elif name in own:
                # An iterator would be used up by the first reading.
                parts[name] = list(value) if hasattr(value, "__next__") else value
            else:
                raise InputError(f"there is no option {name!r}")
        return cls(**parts)

    @property
    def settings(self) -> TrackingSettings:
        return TrackingSettings(**self.tracking)

    @property
    def lesion_files(self) -> list[Path]:
        one = isinstance(self.lesions, str | os.PathLike)
        return [Path(file) for file in ([self.lesions] if one else self.lesions)]  # type: ignore[arg-type, union-attr]

    def refuse(self, names: Iterable[str], source: object, kind: str) -> None:
        """Refuse options that would do nothing for this source."""
        for name in names:
            if name in self.tracking or getattr(self, name, None) is not None:
                raise InputError(f"{name} is for {kind} only", about=source)


SETTINGS = declared_in(TrackingSettings) | CLUSTERING_OPTIONS  # those that a TOML file can hold
OPTIONS = CLUSTERING_OPTIONS | declared_in(Recipe, TrackingSettings)


def options_of(*stages: Stage) -> dict[str, Option]:
    """Return the options of these stages, in their order."""
    return {name: one for stage in stages for name, one in OPTIONS.items() if one.stage == stage}


TRACK_OPTIONS = options_of(*SCAN_STAGES) | {"mask_threshold": OPTIONS["mask_threshold"]}


def values_like_controls(tracking: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return those of a case's tracking settings that its controls must share."""
    given = tracking or {}
    return {name: given.get(name, o.default) for name, o in OPTIONS.items() if o.like_controls}
