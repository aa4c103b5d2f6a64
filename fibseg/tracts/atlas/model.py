"""An atlas: fibers that show where each named tract runs, and where the others do."""

import colorsys
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.atomic import PathLike
from fibseg.io.tractograms import load_fibers, stem_of
from fibseg.tracts.atlas import catalogue, files
from fibseg.tracts.atlas.anatomy import around_atrium, to_geniculate
from fibseg.tracts.atlas.catalogue import AtlasTract
from fibseg.tracts.atlas.cortex import load_parcellation
from fibseg.tracts.mcpd import resample
from fibseg.tracts.registration import sample_indices
from fibseg.tracts.sides import named_pairs

POINTS = 39  # of each fiber; every other one serves for comparing fibers
_MOST_FIBERS = 40_000
_PER_TRACT = 200  # taken besides, so that a small tract survives the sampling


@dataclass(frozen=True, eq=False)
class Atlas:
    """Named tracts, and a sample of fibers that shows them.

    ``labels`` gives each curve's number in ``tracts``, or -1 for a fiber of no tract; these keep
    neighbours from being named. ``branches`` numbers the parts of a tract that are sought apart,
    the main one being 0. All curves of a tract run the same way. A ``catalogued`` atlas is the
    HCP1065, whose shortcomings are known; its ``parcellation`` is CerebrA, if that lies beside it.
    ``mirrored`` marks the curves that `symmetric` added.
    """

    tracts: tuple[AtlasTract, ...]
    curves: np.ndarray
    labels: np.ndarray
    branches: np.ndarray
    credit: str = ""
    sides_known: bool = True
    catalogued: bool = False
    file: Path | None = None
    parcellation: Volume | None = None
    mirrored: np.ndarray | None = None

    @classmethod
    def load(cls, path: PathLike) -> "Atlas":
        """Read the HCP1065 atlas, or any tractogram whose fibers have names.

        The names are its groups, or the lines of ``NAME.txt`` or ``labels.txt`` beside it.
        """
        fibers = load_fibers(path)
        groups = fibers.groups or _listed_groups(Path(path), len(fibers))
        sources = {name.partition("_")[2]: numbers for name, numbers in groups.items()}
        if not all(name in sources for names in catalogue.SOURCES.values() for name in names):
            return cls.of_fibers(fibers, groups)
        members = {
            tract: [sources[name] for name in names] for tract, names in catalogue.SOURCES.items()
        }
        atlas = cls._sampled(fibers, members, files.credit_of(Path(path)))
        optic = np.isin(atlas.labels, atlas.chosen(catalogue.OPTIC_RADIATIONS))
        atlas.curves[optic] = to_geniculate(atlas.curves[optic])
        tapetum = np.isin(atlas.labels, atlas.chosen(catalogue.TAPETUM))
        atlas.curves[tapetum] = around_atrium(atlas.curves[tapetum])
        beside = Path(path).with_name(files.PARCELLATION_FILE)
        parcellation = load_parcellation(beside) if beside.is_file() else None
        return replace(atlas, catalogued=True, parcellation=parcellation)

    @classmethod
    def of_fibers(
        cls,
        fibers: Fibers,
        members: Mapping[str, ArrayLike],
        colors: Mapping[str, str] | None = None,
        *,
        codes: Mapping[str, str] | None = None,
    ) -> "Atlas":
        """Make an atlas of the fibers' numbers by name. A name without a code is its own."""
        known = {key: t.color for t in catalogue.SOURCES for key in (t.code, t.name)}
        known |= colors or {}
        codes = codes or {}
        tracts = {
            AtlasTract(codes.get(name) or name, name, known.get(name) or _color(number)): [
                np.asarray(numbers, int)
            ]
            for number, (name, numbers) in enumerate(members.items())
        }
        return cls._sampled(fibers, tracts, "")

    @classmethod
    def _sampled(
        cls,
        fibers: Fibers,
        members: Mapping[AtlasTract, list[np.ndarray]],
        credit: str,
    ) -> "Atlas":
        labels, branches = np.full(len(fibers), -1), np.zeros(len(fibers), int)
        chosen = [sample_indices(len(fibers), _MOST_FIBERS)]
        for number, parts in enumerate(members.values()):
            for branch, part in enumerate(parts):
                labels[part], branches[part] = number, branch
                chosen.append(part[sample_indices(len(part), _PER_TRACT)])
        kept = np.intersect1d(np.concatenate(chosen), np.flatnonzero(fibers.usable))
        if (labels[kept] < 0).all():
            raise InputError(
                "an atlas needs named fibers", way_out="name some bundles in the app, and save"
            )
        curves = resample(fibers.take(kept), POINTS)
        atlas = cls(
            tuple(members), curves, labels[kept], branches[kept], credit, fibers.sides_known
        )
        atlas._orient()
        return atlas

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of all that can change a result."""
        summary = hashlib.sha256(repr((self.tracts, self.sides_known)).encode())
        for array in (self.curves, self.labels.astype("i4"), self.branches.astype("i4")):
            summary.update(array.tobytes())
        if self.parcellation is not None:
            summary.update(self.parcellation.data.tobytes())
        return summary.hexdigest()

    @cached_property
    def symmetric(self) -> "Atlas":
        """The atlas with its mirror image added, so that it favours neither side.

        Only a catalogued atlas has its midline at a known place; any other stays as it is.
        """
        if not self.catalogued or self.mirrored is not None:
            return self
        curves = self.curves * np.array([-1, 1, 1], np.float32)
        labels = np.array([self.opposites.get(label, label) for label in self.labels.tolist()])
        for number in set(range(len(self.tracts))) - set(self.opposites):
            own = labels == number
            curves[own] = along(curves[own], self.curves[own].mean(axis=0))
        return replace(
            self,
            curves=np.concatenate([self.curves, curves]),
            labels=np.r_[self.labels, labels],
            branches=np.tile(self.branches, 2),
            mirrored=np.repeat([False, True], len(curves)),
        )

    @cached_property
    def opposites(self) -> dict[int, int]:
        """The number of the same tract on the other side, for each tract that has one."""
        pairs = named_pairs({number: tract.code for number, tract in enumerate(self.tracts)})
        return {a: b for _, left, right in pairs for a, b in ((left, right), (right, left))}

    def chosen(self, only: Iterable[str] | str | None) -> list[int]:
        """Return the numbers of the tracts with these codes, in any case; ``CST`` is both sides."""
        if only is None:
            return list(range(len(self.tracts)))
        codes = [tract.code.casefold() for tract in self.tracts]
        numbers: set[int] = set()
        for asked in only.split(",") if isinstance(only, str) else only:
            code = asked.strip().casefold()
            found = {n for n, own in enumerate(codes) if own in (code, f"{code}_l", f"{code}_r")}
            if not found:
                listed = ", ".join(tract.code for tract in self.tracts)
                raise InputError(f"the atlas has no tract {asked!r}; its codes are {listed}")
            numbers |= found
        return sorted(numbers)

    def _orient(self) -> None:
        """Turn each tract's fibers to run upward, forward or rightward; outward in a pair."""
        spans, centres = {}, {}
        for number in np.unique(self.labels[self.labels >= 0]).tolist():
            own = self.curves[self.labels == number]
            model = own[np.argsort(np.linalg.norm(own[:, -1] - own[:, 0], axis=1))[len(own) // 2]]
            for _ in range(3):
                own = along(own, model)
                model = own.mean(axis=0)
            self.curves[self.labels == number] = own
            spans[number], centres[number] = model[-1] - model[0], model[:, 0].mean()
        for number, span in spans.items():
            other = self.opposites.get(number, number)
            other = other if other in spans else number
            axis = np.argmax(np.abs(span) + np.abs(spans[other]))
            sign = -1 if axis == 0 and centres[number] < centres[other] else 1
            if sign * span[axis] < 0:
                self.curves[self.labels == number] = self.curves[self.labels == number, ::-1]


def find_atlas(path: PathLike | None = None) -> Atlas | None:
    """Load this atlas, that of ``FIBSEG_ATLAS``, or the installed one; None if there is none."""
    file = files.atlas_path(path)
    return None if file is None else Atlas.load(file)


def along(curves: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return the curves, each turned to run the way of the model."""
    forth, back = (np.linalg.norm(curves - way, axis=2).sum(axis=1) for way in (model, model[::-1]))
    return np.where((back < forth)[:, None, None], curves[:, ::-1], curves)


def _listed_groups(path: Path, count: int) -> dict[str, np.ndarray]:
    beside = [path.with_name(name) for name in (f"{stem_of(path)}.txt", "labels.txt")]
    file = next(filter(Path.is_file, beside), None)
    if file is None:
        wanted = f"{path.name}.txt" if path.name.endswith(".tt.gz") else beside[0].name
        raise InputError(
            "its fibers have no names, so it is no atlas",
            about=path,
            way_out=f"put {wanted} beside it, or give a file with groups",
            kind=Kind.UNREADABLE,
        )
    try:
        names = np.array([line.strip() for line in file.read_text("utf-8-sig").splitlines()])
    except (OSError, UnicodeError) as error:
        raise InputError(
            "cannot be read as UTF-8 text",
            about=file,
            way_out="save it as that",
            kind=Kind.UNREADABLE,
        ) from error
    if len(names) < count or any(names[count:]):
        raise InputError(
            f"has {len(names):,} lines for the {count:,} fibers of {path.name}",
            about=file,
            way_out="give one name a fiber, and an empty line for a fiber of no tract",
            kind=Kind.MISMATCH,
        )
    return {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist()) if name}


def _color(number: int) -> str:
    """Return hues from green to violet, far apart for neighbouring numbers."""
    hue, value = 0.25 + 0.6 * (number * 0.618 % 1), (1, 0.7)[number % 2]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.7, value)).hex()
