"""Which series is the scan, which its reversed partner, and which the anatomy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fibseg._base.errors import MissingFact
from fibseg.io.dicom.kinds import ANATOMY
from fibseg.io.dicom.series import Series

_PARALLEL = 0.95  # the cosine of 18°


@dataclass(frozen=True)
class Choice:
    scan: Series
    reverse: Series | None
    anatomy: Series | None


def scans_among(series: Sequence[Series]) -> list[Series]:
    """Return the scans. Of two full ones that are each other's partner, only the first counts."""
    scans: list[Series] = []
    unpaired: list[Series] = []
    for one in series:
        if not one.is_scan:
            continue
        first = next((other for other in unpaired if is_reversed(other, one)), None)
        if first is None:
            scans.append(one)
            unpaired.append(one)
        else:
            unpaired.remove(first)
            if _directions(one) > 2 * _directions(first) > 0:  # the first is not a full one
                scans[scans.index(first)] = one
    return scans


def partners_among(series: Sequence[Series], scan: Series) -> list[Series]:
    """Return the series that are equally fit as the scan's reversed partner, the nearest first."""
    volumes = {one: one.stack.shape[3] for one in series if is_reversed(scan, one) and one.stack}
    # A single reference image beside a longer series is no rival to it.
    fit = [one for one, count in volumes.items() if count > 1] or list(volumes)
    return sorted(fit, key=lambda one: abs((one.number or 0) - (scan.number or 0)))


def is_reversed(scan: Series, other: Series) -> bool:
    """Tell whether both state their phase encoding, and it is opposite."""
    cosine = _phase_cosine(scan, other)
    return cosine < -_PARALLEL and _have_polarity(scan, other)


def may_be_reversed(scan: Series, other: Series) -> bool:
    """Tell whether they share a phase axis, along which one does not state its polarity."""
    return abs(_phase_cosine(scan, other)) > _PARALLEL and not _have_polarity(scan, other)


def anatomies_among(series: Sequence[Series], scan: Series | None) -> list[Series]:
    """Return those that are equally fit as the anatomy, the finest first."""
    fit = [one for one in series if one.kind in ANATOMY]
    if scan is not None:
        fit = [one for one in fit if one.patient == scan.patient]
    elif len({one.patient for one in fit}) > 1:
        return fit
    preferences: list[Callable[[Series], bool]] = [
        lambda one: scan is not None and one.study_uid == scan.study_uid,
        lambda one: one.kind == "T1",
        lambda one: "DERIVED" not in one.image_type,
    ]
    for is_preferred in preferences:
        fit = list(filter(is_preferred, fit)) or fit
    return sorted(fit, key=lambda one: -one.frame_count)


def only(candidates: Sequence[Series], role: str, keyword: str, *, prefix: str = "") -> Series:
    """Return the one candidate, or raise the `question`."""
    if len(candidates) > 1:
        raise question(candidates, role, keyword, prefix=prefix)
    return candidates[0]


def question(
    candidates: Sequence[Series], role: str, keyword: str, *, prefix: str = ""
) -> MissingFact:
    """Ask which series has a role. An answer is ``prefix`` and the key of a series."""
    patients = list(dict.fromkeys(one.patient for one in candidates))
    answers: dict[str, dict[str, str | int]] = {}
    for one in candidates:
        whose = f", {one.identity}" if len(patients) > 1 else ""
        key = int(one.key) if one.key.isdigit() and not prefix else f"{prefix}{one.key}"
        answers[f"{one.key}: {one.description or one.kind}, {one.size}{whose}"] = {keyword: key}
    # The message may reach a study's tables, so it counts the patients and does not name them.
    listed = "; ".join(
        f"{one.key}: {one.description or one.kind}, {one.size}"
        + (f", patient {patients.index(one.patient) + 1}" if len(patients) > 1 else "")
        for one in candidates
    )
    whose = f" of {len(patients)} patients" if len(patients) > 1 else ""
    way_out = f"--{keyword} {prefix}N"
    if keyword in ("reverse", "anatomy") and not prefix:
        answers["None of them"] = {keyword: "none"}
        way_out += f", or --{keyword} none"
    return MissingFact(
        f"{len(candidates)} series{whose} could be {role} ({listed})",
        f"Which series is {role}?",
        answers,
        about=candidates[0].source,
        way_out=f"choose with {way_out}",
    )


def _directions(series: Series) -> int:
    return series.stack.directions if series.stack else 0


def _have_polarity(*series: Series) -> bool:
    return all(one.stack and one.stack.has_polarity for one in series)


def _phase_cosine(scan: Series, other: Series) -> float:
    """Return the cosine between the phase directions of two series of one visit, else 0."""
    is_same_visit = (scan.patient, scan.study_uid) == (other.patient, other.study_uid)
    if other is scan or not is_same_visit or other.kind != "diffusion":
        return 0.0
    if scan.stack is None or other.stack is None:
        return 0.0
    one, another = scan.stack.phase_axis, other.stack.phase_axis
    sizes = [np.sort(stack.image.header.get_zooms()[:3]) for stack in (scan.stack, other.stack)]
    if one is None or another is None or not np.allclose(sizes[0], sizes[1], rtol=0.1):
        return 0.0  # with other voxels it is another protocol, such as the routine stroke scan
    return float(one @ another)
