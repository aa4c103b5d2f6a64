"""What a warning or a refusal says: its kind, its facts, and the sentence made from them."""

from enum import StrEnum, auto
from typing import Any, Self


class Kind(StrEnum):
    """Why fibseg warns or stops. Case files store these names, so they stay."""

    # The work stops.
    BAD_VALUE = auto()  # an option or argument that cannot be used
    UNREADABLE = auto()  # a file that is absent, damaged, or holds something else
    UNWRITABLE = auto()
    UNAVAILABLE = auto()  # a display, a library or a server
    TOO_LARGE = auto()
    MISMATCH = auto()  # inputs that do not belong together
    MISSING_FACT = auto()
    LINK_CONFLICT = auto()
    LOCKED = auto()
    WOULD_LOSE_WORK = auto()
    IN_USE = auto()
    FAILED = auto()

    # How the input was taken.
    OVERRIDDEN = auto()  # a check was lifted on the user's word
    INTERPRETED = auto()
    LEFT_OUT = auto()
    IGNORED = auto()  # an option or a row that had no effect
    INCOMPLETE = auto()
    ABSENT_IMAGE = auto()

    # The scan.
    GRADIENT_TABLE = auto()
    MOTION = auto()
    EDDY_CURRENTS = auto()
    DISTORTION = auto()
    POOR_SCAN = auto()
    FEW_FIBERS = auto()

    # The result.
    POOR_FIT = auto()
    SIDES_UNKNOWN = auto()
    WRONG_SIDE = auto()
    OUTSIDE_IMAGE = auto()
    OWN_FRAME = auto()  # DICOM results that share no frame of reference with the study
    TRACT_STATUS = auto()
    UNAWARE_SEARCH = auto()  # a lesion came after the tracts beside it were sought
    FIBERS_MOVED = auto()  # an action changed other bundles than the one in hand
    WEAK_CLUSTERS = auto()
    EARLIER_FILES = auto()

    PLAIN = auto()  # a sentence without facts: the user's own, or one from an older file


class Note(str):
    """One line for the user, "ABOUT: CAUSE; WAY OUT". Code asks for its parts, not for its words.

    ``about`` is the file or thing concerned. ``facts`` are plain values, which JSON can store.
    """

    kind: Kind
    about: str
    cause: str
    way_out: str
    facts: dict[str, Any]

    def __new__(
        cls, kind: Kind, cause: str, *, about: object = "", way_out: str = "", **facts: Any
    ) -> Self:
        about = str(about)
        start, end = f"{about}: " if about else "", f"; {way_out}" if way_out else ""
        note = super().__new__(cls, f"{start}{cause}{end}")
        note.kind, note.about, note.cause = Kind(kind), about, cause
        note.way_out, note.facts = way_out, facts
        return note

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), self.record

    @property
    def record(self) -> dict[str, Any]:
        """Plain values, from which `Note.of` makes it again."""
        words = {"cause": self.cause, "about": self.about, "way_out": self.way_out}
        return {"kind": self.kind.value, **words, **self.facts}

    @property
    def without_way_out(self) -> str:
        """For the app, which asks where the way out names a flag."""
        return self.reworded(way_out="")

    @classmethod
    def of(cls, source: "str | dict[str, Any]") -> "Note":
        """Return the note of a record, or of a plain sentence."""
        if isinstance(source, Note):
            return source
        return cls(Kind.PLAIN, source) if isinstance(source, str) else cls(**source)

    def repeats(self, earlier: "Note") -> bool:
        """Notes of one kind on one of their ``images`` have one cause. A ``grave`` one is news."""
        shared = set(self.facts.get("images", ())) & set(earlier.facts.get("images", ()))
        is_graver = self.facts.get("grave") and not earlier.facts.get("grave")
        return self == earlier or (self.kind == earlier.kind and bool(shared) and not is_graver)

    def reworded(self, **changes: Any) -> "Note":
        return Note(**self.record | changes)
