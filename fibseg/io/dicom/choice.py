"""Which series is the scan, which its reversed partner, and which the anatomy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fibseg._base.errors import MissingFact
from fibseg.data.acquisition import plain_parts
from fibseg.io.dicom.kinds import ANATOMY
from fibseg.io.dicom.series import Series


@dataclass(frozen=True)
class Choice:
    """``parts`` are the series of the scan, ``scan`` among them, and ``reverse_parts`` likewise."""

    scan: Series
    reverse: Series | None
    anatomy: Series | None
    parts: tuple[Series, ...]
    reverse_parts: tuple[Series, ...]


def parts_among(series: Sequence[Series], own: Series) -> tuple[Series, ...]:
    """Return the series of one polarity that plainly make one scan with this one, itself too."""
    # A b0 whose description was removed shows only by its likeness to the scan.
    lacks_b0 = own.kind == "diffusion" and own.acquisition and not own.acquisition.has_b0
    found = {
        one: acquired
        for one in series
        if _is_same_visit(one, own)
        and (one.kind == "diffusion" or (lacks_b0 and one.kind == "other" and one.looks_like(own)))
        and one.stack
        and ((acquired := one.stack.acquisition).is_weighted or one.stack.is_unweighted)
    }
    members, acquisitions = list(found), list(found.values())
    for place, acquired in enumerate(acquisitions):
        # A series of b0s is a part of whichever scan needs it.
        if acquired.is_weighted and (members[place] is own or not own.is_weighted):
            parts = tuple(members[each] for each in plain_parts(acquisitions, place))
            if own in parts:
                return parts
    return (own,)


def lead_of(parts: Sequence[Series]) -> Series:
    """Return the series that stands for a scan: the first of those with the most directions."""
    return max(parts, key=lambda one: directions_in([one]))


def scans_among(series: Sequence[Series]) -> list[Series]:
    """Return a series for each scan. Of two that are each other's partner, the first counts."""
    parts = {one: parts_among(series, one) for one in series if one.kind == "diffusion"}
    leads = [one for one in parts if lead_of(parts[one]) is one]
    directions = {one: directions_in(parts[one]) for one in leads}
    scans: list[Series] = []
    unpaired: list[Series] = []
    for one in leads:
        further = [directions[other] for other in leads if is_reversed(one, other)]
        if not one.is_scan and not (directions[one] and directions[one] + sum(further) >= 6):
            continue
        first = next((other for other in unpaired if is_reversed(other, one)), None)
        if first is None:
            scans.append(one)
            unpaired.append(one)
        else:
            unpaired.remove(first)
            if directions[one] > 2 * directions[first] > 0:  # the first is not a full one
                scans[scans.index(first)] = one
    return scans


def partners_among(series: Sequence[Series], scan: Series) -> list[Series]:
    """Return the series that are equally fit as the scan's reversed partner, the nearest first."""
    leads = (lead_of(parts_among(series, one)) for one in series if is_reversed(scan, one))
    volumes = {one: one.stack.shape[3] for one in leads if one.stack}
    # A single reference image beside a longer series is no rival to it.
    fit = [one for one, count in volumes.items() if count > 1] or list(volumes)
    return sorted(fit, key=lambda one: abs((one.number or 0) - (scan.number or 0)))


def is_reversed(scan: Series, other: Series) -> bool:
    """Tell whether both state their phase encoding, and it is opposite."""
    return _reverses(scan, other) is True


def may_be_reversed(scan: Series, other: Series) -> bool:
    """Tell whether they share a phase axis, along which one does not state its polarity."""
    return _reverses(scan, other) is None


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
    candidates: Sequence[Series],
    role: str,
    keyword: str,
    *,
    prefix: str = "",
    joinable: bool = False,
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
    if joinable:
        keys = ",".join(one.key for one in candidates)
        answers[f"All of them, as one scan: {keys}"] = {keyword: keys}
        way_out += f", or make one scan of several with --{keyword} {keys}"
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


def directions_in(parts: Sequence[Series]) -> int:
    return sum(one.stack.directions for one in parts if one.stack)


def _is_same_visit(one: Series, other: Series) -> bool:
    return (one.patient, one.study_uid) == (other.patient, other.study_uid)


def _reverses(scan: Series, other: Series) -> bool | None:
    if other is scan or not _is_same_visit(scan, other) or other.kind != "diffusion":
        return False
    ours, theirs = scan.acquisition, other.acquisition
    if ours is None or theirs is None or ours.phase is None or theirs.phase is None:
        return False
    # With other voxels it is another protocol, such as the routine stroke scan.
    return ours.has_voxels_of(theirs) and ours.reverses(theirs)
