"""One patient's tracts against those of the controls in a finished study."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.data.protocol import ScanProtocol
from fibseg.pipeline.recipe import values_like_controls
from fibseg.results.kinds import CASE
from fibseg.tracts.bands import FALSE_ALARMS, MIN_CONTROLS, MIN_FIBERS, Band, bands_of
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.measures import BundleMeasures, Measures

_SAME_TRACTS_SINCE = (0, 3)
_MOST_APART_MM = 15  # on average, between the same tract's centred courses in two people


@dataclass(frozen=True, eq=False)
class Comparison:
    """``bands`` is by label and map. ``left_out`` says by title why a tract was not compared."""

    bands: dict[tuple[int, str], Band]
    marked: list[tuple[BundleMeasures, str, Band]]
    left_out: dict[str, str]
    summary: str

    def band(self, bundle: BundleMeasures, map_name: str) -> Band | None:
        return self.bands.get((bundle.label, map_name))


@dataclass(frozen=True, eq=False)
class ControlProfile:
    path: np.ndarray
    means: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Control:
    subject: str
    protocol: ScanProtocol
    settings: dict[str, Any]  # those that a patient must share
    atlas: str
    age: float | None
    tracts: dict[str, ControlProfile]


@dataclass(frozen=True, eq=False)
class Controls:
    """The scans of a study that can serve as controls. ``choice`` says which those are.

    ``ages`` are those of all the study's scans by name, since the patient may be among them.
    """

    folder: Path
    scans: tuple[Control, ...]
    choice: str
    ages: Mapping[str, float]

    @property
    def files(self) -> list[Path]:
        return [self.folder / "profiles.csv"]

    def compare(self, case: Segmentation, measures: Measures) -> Comparison:
        """Compare each named tract, or refuse where the controls are too few or unlike the case."""
        controls = self._fit_for(case, measures)
        age, dated = self.age_of(case), [one for one in controls if one.age is not None]
        can_allow = len(dated) >= MIN_CONTROLS and len({one.age for one in dated}) > 1
        age, controls = (age, dated) if can_allow and age is not None else (None, controls)
        bands: dict[tuple[int, str], Band] = {}
        marked, left_out = [], {}
        for bundle in measures.bundles:
            if bundle.profile and (bundle.name or bundle.candidate):
                found = _compare_tract(bundle, controls, age)
                if isinstance(found, str):
                    left_out[bundle.title] = found
                    continue
                bands |= {(bundle.label, name): band for name, band in found.items()}
                marked += [(bundle, name, band) for name, band in found.items() if band.stretches]
        if not bands:
            cause = next((f"{title}: {why}" for title, why in left_out.items()), "none has a name")
            raise InputError(
                f"no tract can be compared with these controls ({cause})",
                about=self.folder,
                way_out="find the case's tracts with the study's own atlas or example",
                kind=Kind.MISMATCH,
            )
        tracts = len({label for label, _ in bands})
        summary = (
            f"The controls are {len(controls)} people{self.choice}, scanned alike "
            f"({controls[0].protocol}). Their band allows for the number of positions and maps, so "
            f"that at most {FALSE_ALARMS:.0%} of healthy tracts leave it by chance; here "
            f"{len({bundle.label for bundle, _, _ in marked})} of {tracts} do. "
            f"{_of_age(age, controls, can_allow)} It does not allow for sex or for the scanner."
        )
        return Comparison(bands, marked, left_out, summary)

    def age_of(self, case: Segmentation) -> float | None:
        scans = (file.name.removesuffix(f"_{CASE}") for file in self._own_files(case))
        listed = next((self.ages[scan] for scan in scans if scan in self.ages), None)
        return listed if case.provenance.age is None else case.provenance.age

    def _own_files(self, case: Segmentation) -> list[Path]:
        files = (Path(file).resolve() for file in (*case.input_files, *case.images.values()))
        return [file for file in files if self.folder in file.parents]

    def _fit_for(self, case: Segmentation, measures: Measures) -> list[Control]:
        """Return one scan of each other person who was scanned and processed as the case was."""
        if (protocol := ScanProtocol.within(case.provenance.quality)) is None:
            raise InputError(
                "the case does not say how it was scanned, so these controls may be unlike it",
                about=self.folder,
                way_out="make the case from its scan",
                kind=Kind.MISMATCH,
            )
        if not (alike := [scan for scan in self.scans if scan.protocol.is_like(protocol)]):
            raise InputError(
                f"the controls have another protocol ({self.scans[0].protocol}) than the case "
                f"({protocol})",
                about=self.folder,
                way_out="choose controls that were scanned alike",
                kind=Kind.MISMATCH,
            )
        if has_earlier_tracts(release := case.provenance.release):
            raise InputError(
                f"the case was made by fibseg {release}, whose tracts differ from these controls'",
                about=self.folder,
                way_out="make the case again from its scan",
                kind=Kind.MISMATCH,
            )
        making = values_like_controls(case.provenance.tracking) | {"atlas": case.provenance.atlas}
        theirs = alike[0].settings | {"atlas": alike[0].atlas}
        if not (alike := [one for one in alike if one.settings | {"atlas": one.atlas} == making]):
            differing = [name for name, value in making.items() if theirs.get(name) != value]
            raise InputError(
                f"the controls differ from the case in {' and '.join(f'--{n}' for n in differing)}",
                about=self.folder,
                way_out="make the case with the study's settings",
                kind=Kind.MISMATCH,
            )
        own = {file.relative_to(self.folder).parts[0] for file in self._own_files(case)}
        own |= {f"sub-{scan.subject}" for scan in alike if _is_same_scan(scan, measures)}
        people = {s.subject: s for s in reversed(alike) if f"sub-{s.subject}" not in own}
        if len(people) < MIN_CONTROLS:
            raise InputError(
                f"only {len(people)} other people{self.choice} were scanned as the case was",
                about=self.folder,
                way_out=f"a band needs {MIN_CONTROLS} controls, so choose a larger study",
                kind=Kind.MISMATCH,
            )
        return list(people.values())


def has_earlier_tracts(release: str) -> bool:
    """Tell whether a release found its tracts, and took their profiles, in another way."""
    return tuple(map(int, re.findall(r"\d+", release)[:2])) < _SAME_TRACTS_SINCE


def _of_age(age: float | None, controls: list[Control], can_allow: bool) -> str:
    if age is None:
        why = "the patient's is not known" if can_allow else "too few controls' ages are known"
        return f"It does not allow for age, since {why}."
    ages = [one.age for one in controls if one.age is not None]
    text = (
        f"It is that of a person of {age:g}, from controls of {min(ages):g} to {max(ages):g} years"
    )
    return text + (
        "." if min(ages) <= age <= max(ages) else ", and is wide since it reaches past them."
    )


def _compare_tract(
    bundle: BundleMeasures, controls: list[Control], age: float | None
) -> dict[str, Band] | str:
    """Return the tract's band in each map, or else the reason why it has none."""
    along = bundle.profile
    assert along is not None
    if bundle.status == DOUBTFUL:
        return "it is doubtful until it is confirmed"
    if not along.anchored:
        return "no atlas or example gives its positions"
    controls = [control for control in controls if bundle.name in control.tracts]
    theirs = [control.tracts[bundle.name] for control in controls]
    if len(theirs) < MIN_CONTROLS:
        return f"only {len(theirs)} controls have it"
    if np.median([_apart(along.course, other.path) for other in theirs]) > _MOST_APART_MM:
        return "its positions are other places than the controls'"
    patient = {
        name: np.where(along.counts >= MIN_FIBERS, values, np.nan)
        for name, values in along.mean.items()
        if name in theirs[0].means
    }
    others = {name: np.array([other.means[name] for other in theirs]) for name in patient}
    older_by = None if age is None else np.array([control.age for control in controls]) - age
    bands = patient and bands_of(patient, others, older_by)
    return bands or "it has too few fibers, or no map in common"


def _apart(course: np.ndarray, path: np.ndarray) -> float:
    """Return the mean distance of two lines' positions, once both have the same centre."""
    gaps = (course - path)[~np.isnan(path[:, 0])]
    return float(np.linalg.norm(gaps - gaps.mean(axis=0), axis=1).mean()) if len(gaps) else 0.0


def _is_same_scan(control: Control, measures: Measures) -> bool:
    """The patient may be in the study too, and must not be their own control."""
    for bundle in measures.bundles:
        if bundle.profile and (other := control.tracts.get(bundle.name)):
            shared = bundle.profile.mean.keys() & other.means.keys()
            gaps = np.array([bundle.profile.mean[name] - other.means[name] for name in shared])
            if len(gaps := gaps[~np.isnan(gaps)]) and np.abs(gaps).max() < 1e-6:
                return True
    return False
