"""Which DICOM visits are one patient's, and names for them that tell no identity."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.study.finding.entries import StudyEntry, entities_of
from fibseg.study.finding.identifying import words_of

PSEUDONYM_LENGTH = 10

_SESSION_LENGTH = 6
# What anonymisers write for everyone alike.
_PLACEHOLDER = re.compile(
    r"(anon[a-z]*|unknown|none|null|na|removed|redacted|deidentified|dummy|no|patient|subject"
    r"|name|id|x|0)*"
)


@dataclass(frozen=True)
class Patient:
    id: str
    name: str
    birth: str
    sex: str

    def is_same(self, other: "Patient") -> bool:
        """An id decides, unless all else speaks against it. A name may change by marriage."""
        facts = (self.birth, other.birth), (self.sex, other.sex)
        if any(one and another and one != another for one, another in facts):
            return False
        names = [set(_telling_words(patient.name)) for patient in (self, other)]
        if _telling_words(self.id) and _telling_words(other.id):
            return self.id == other.id and (not all(names) or not names[0].isdisjoint(names[1]))
        return bool(names[0] and names[0] == names[1] and self.birth and other.birth)


@dataclass(frozen=True)
class Visit:
    """One scan's entry, named as if it were alone, and what links it to its patient's others.

    ``pseudonym`` is a digest with the study's UID in it, so trying ids does not reverse it.
    ``label`` is the name of its folder, if the results may show that, and ``is_coded`` says that
    the study chose it, as in ``sub-07``.
    """

    entry: StudyEntry
    patient: Patient
    pseudonym: str
    time: str
    label: str
    is_coded: bool

    @property
    def subject(self) -> str:
        return (self.label or self.entry.name).partition("_")[0]

    @property
    def session(self) -> str:
        return self.pseudonym[:_SESSION_LENGTH]


def as_sessions(visits: Sequence[Visit], out: Path | None) -> list[StudyEntry]:
    """Give each patient one name. They keep a pseudonym that they have in the results ``out``."""
    people = _people(sorted(visits, key=lambda visit: (visit.time, visit.pseudonym)))
    owners = {visit.subject: number for number, own in enumerate(people) for visit in own}
    entries = {}
    for number, own in enumerate(people):
        known = [place for visit in own if out for place in _results_of(visit, out)]
        known = [place for place in known if owners.setdefault(place.parts[0], number) == number]
        codes = [visit.subject for visit in own if visit.is_coded]
        subject = [*codes, *(place.parts[0] for place in known), own[0].subject][0]
        order = list(dict.fromkeys(visit.pseudonym for visit in own))
        has_sessions = len(order) > 1 or any(len(place.parts) > 1 for place in known)
        for visit in own:
            entries[visit] = _renamed(visit, own, subject, has_sessions)
            if len(order) > 1 and (dicom := visit.entry.dicom):
                place = order.index(visit.pseudonym) + 1
                entries[visit] = replace(entries[visit], dicom=replace(dicom, visit=place))
    return [entries[visit] for visit in visits]


def _people(visits: Sequence[Visit]) -> list[list[Visit]]:
    """The study's own codes are believed, since an anonymiser may give two people one id."""
    people: list[list[Visit]] = []
    for visit in visits:
        for own in people:
            if not all(visit.patient.is_same(other.patient) for other in own):
                continue
            codes = {other.subject for other in (*own, visit) if other.is_coded}
            if len(codes) < 2:
                own.append(visit)
                break
            warn(
                Kind.INTERPRETED,
                f"{' and '.join(sorted(codes))} have one patient's id, and count as two people",
                way_out="if they are one, put both visits under one code",
            )
        else:
            people.append([visit])
    return people


def _results_of(visit: Visit, out: Path) -> list[Path]:
    pseudonym = f"sub-{'[0-9a-f]' * PSEUDONYM_LENGTH}"
    found = [*out.glob(f"{pseudonym}/ses-{visit.session}"), *out.glob(f"sub-{visit.pseudonym}")]
    return [place.relative_to(out) for place in found]


def _renamed(visit: Visit, own: Sequence[Visit], subject: str, has_sessions: bool) -> StudyEntry:
    stated = {other.pseudonym: entities_of(other.label).get("ses") for other in own}
    session = entities_of(visit.label).get("ses")
    if has_sessions and (not session or Counter(stated.values())[session] > 1):
        session = visit.session
    others = [f"{k}-{v}" for k, v in visit.entry.entities.items() if k not in ("sub", "ses")]
    name = "_".join([subject, *[f"ses-{session}"] * bool(session), *others])
    return replace(visit.entry, name=name, alone=visit.entry.name)


def _telling_words(text: str) -> list[str]:
    words = words_of(text)
    return [] if _PLACEHOLDER.fullmatch("".join(words)) else words
