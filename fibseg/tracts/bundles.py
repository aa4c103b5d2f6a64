"""Tracts, which hold their own fibers, and bundles as the user sees them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibseg.data.links import Link
from fibseg.data.volume import Volume

FOUND, DOUBTFUL, INTERRUPTED, MISSING = "found", "doubtful", "interrupted", "missing"
OUTLIERS_NAME = "outliers"


class NearMisses(NamedTuple):
    """What a tract's `Extent` is made of, with its near misses as numbers of the case's fibers."""

    numbers: np.ndarray
    support: np.ndarray
    leeway: Volume


@dataclass(frozen=True, eq=False)
class Tract:
    """The one record of a name, a colour or a lock. Its fibers change only by an action on it.

    Attributes
    ----------
    id
        That of its bundle.
    fibers
        The fibers' numbers, sorted. A tract that was sought and is missing has none.
    name, color, locked
        The name may be empty. The colour is written ``#rrggbb``.
    code
        The atlas's short name, such as ``CST_L``; empty for a tract that a person made.
    status
        ``found``, ``doubtful``, ``interrupted`` or ``missing``; empty if it was never sought.
    confidence, reason
        How sure the search was, from 0 to 1, and why the status is what it is.
    course
        The centre line of the atlas's or the example's tract, as aligned to this case.
    found, near_misses
        The fibers as the search gave them, and those that it nearly did; None if it could not tell.
    confirmed, withheld
        Whether it is `found` on the user's word, or missing only for a limit on the confidence.
    from_scan, unaware_of_lesion
        Whether the search tracked it in the scan, and whether a lesion has come beside it since.
    origin, seed
        The fibers that it was made of, from which links grow it, and the one it was started at.
    inner_links
        The links that correct its sub-bundles, each ``(kind, a, b)``.
    part_of
        For a named part, the id of the tract that it was taken from.
    """

    id: int
    fibers: np.ndarray = field(repr=False)
    name: str
    color: str
    locked: bool = False
    code: str = ""
    status: str = ""
    confidence: float | None = None
    reason: str = ""
    course: np.ndarray | None = field(default=None, repr=False)
    found: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32), repr=False)
    near_misses: NearMisses | None = field(default=None, repr=False)
    confirmed: bool = field(default=False, repr=False)
    withheld: bool = field(default=False, repr=False)
    from_scan: bool = field(default=False, repr=False)
    unaware_of_lesion: bool = field(default=False, repr=False)
    origin: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32), repr=False)
    seed: int | None = None
    inner_links: tuple[Link, ...] = field(default=(), repr=False)
    part_of: int | None = None

    @property
    def doubt(self) -> str:
        """The status where it must stand beside the name, and else empty."""
        return self.status if self.status in (DOUBTFUL, INTERRUPTED) else ""

    @cached_property
    def edited(self) -> bool:
        """Whether someone has changed the fibers that the search gave it."""
        return self.confidence is not None and not np.array_equal(self.fibers, self.found)

    @property
    def taken_out(self) -> np.ndarray:
        """The fibers that it was found or made with, and has no more."""
        earlier = np.concatenate([self.found, self.origin])
        return np.unique(earlier[~np.isin(earlier, self.fibers)])  # far quicker than setdiff1d

    @property
    def remark(self) -> str:
        """What must stand beside the name: any doubt, and that it was edited."""
        return ", ".join(filter(None, (self.doubt, "edited" * self.edited)))

    @property
    def title(self) -> str:
        """The name, and any remark on it."""
        remark = f" ({self.remark})" if self.remark else ""
        return f"{self.name}{remark}" if self.name else "the unnamed tract"


@dataclass(frozen=True, eq=False)
class Bundle:
    """A tract, or a loose bundle that follows T and the cutoff, at one moment.

    Attributes
    ----------
    label
        Its rank by size at this moment, as in ``Segmentation.labels``.
    id
        Outlasts changes of T and links.
    number
        What people call it. It starts out as the label, and then stays with the id.
    fibers
        The fibers' numbers, sorted.
    color
        Written ``#rrggbb``.
    tract
        Its record, if it is a tract.
    """

    label: int
    id: int
    number: int
    fibers: np.ndarray = field(repr=False)
    color: str
    tract: Tract | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        """Empty for a loose bundle, and for a doubtful tract until it is confirmed."""
        return self.tract.name if self.tract and self.status != DOUBTFUL else ""

    @property
    def candidate(self) -> str:
        """The name that a doubtful tract gets once it is confirmed."""
        return self.tract.name if self.tract and self.status == DOUBTFUL else ""

    @property
    def status(self) -> str:
        """That of its tract, or empty."""
        return self.tract.status if self.tract else ""

    @property
    def locked(self) -> bool:
        """Whether it refuses links and edits that would change its fibers."""
        return bool(self.tract and self.tract.locked)

    @property
    def colour(self) -> str:
        """The same as ``color``."""
        return self.color

    @property
    def title(self) -> str:
        """The name with any doubt about it, or else the number."""
        return self.tract.title if self.tract and self.tract.name else f"Bundle {self.number}"


@dataclass(frozen=True, eq=False)
class SubBundle:
    """Fibers that run together inside a tract, at one T and one moment.

    Attributes
    ----------
    number
        From 1 for the largest. It outlasts links and dropping. The strays together have 0.
    fibers
        The fibers' numbers, sorted.
    color
        Written ``#rrggbb``.
    bundle
        That of its tract.
    """

    number: int
    fibers: np.ndarray = field(repr=False)
    color: str
    bundle: Bundle = field(repr=False)

    @property
    def title(self) -> str:
        """What the app and the history call it."""
        return f"Sub-bundle {self.number}" if self.number else "Strays"
