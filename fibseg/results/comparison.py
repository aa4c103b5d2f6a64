"""One patient's tracts against those of the controls in a finished study."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.data.protocol import ScanProtocol
from fibseg.tracts.bands import FALSE_ALARMS, MIN_CONTROLS, MIN_FIBERS, Band, bands_of
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.measures import BundleMeasures, Measures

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
    denoised: bool
    atlas: str
    tracts: dict[str, ControlProfile]


@dataclass(frozen=True, eq=False)
class Controls:
    """The scans of a study that can serve as controls. ``choice`` says which those are."""

    folder: Path
    scans: tuple[Control, ...]
    choice: str

    @property
    def files(self) -> list[Path]:
        return [self.folder / "profiles.csv"]

    def compare(self, case: Segmentation, measures: Measures) -> Comparison:
        """Compare each named tract, or refuse where the controls are too few or unlike the case."""
        controls = self._fit_for(case, measures)
        bands: dict[tuple[int, str], Band] = {}
        marked, left_out = [], {}
        for bundle in measures.bundles:
            if bundle.profile and (bundle.name or bundle.candidate):
                found = _compare_tract(bundle, controls)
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
            f"{len({bundle.label for bundle, _, _ in marked})} of {tracts} do. It does not allow "
            "for age or for the scanner."
        )
        return Comparison(bands, marked, left_out, summary)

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
        making = bool((case.provenance.tracking or {}).get("denoise")), case.provenance.atlas
        if not (alike := [scan for scan in alike if (scan.denoised, scan.atlas) == making]):
            raise InputError(
                "the controls differ from the case in their atlas or in denoising",
                about=self.folder,
                way_out="make the case with the study's settings",
                kind=Kind.MISMATCH,
            )
        files = [Path(file).resolve() for file in (*case.input_files, *case.images.values())]
        own = {
            file.relative_to(self.folder).parts[0] for file in files if self.folder in file.parents
        }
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


def _compare_tract(bundle: BundleMeasures, controls: list[Control]) -> dict[str, Band] | str:
    """Return the tract's band in each map, or else the reason why it has none."""
    along = bundle.profile
    assert along is not None
    if bundle.status == DOUBTFUL:
        return "it is doubtful until it is confirmed"
    if not along.anchored:
        return "no atlas or example gives its positions"
    theirs = [control.tracts[bundle.name] for control in controls if bundle.name in control.tracts]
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
    return (patient and bands_of(patient, others)) or "it has too few fibers, or no map in common"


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
