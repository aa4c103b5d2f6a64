"""How the fibers of named tracts step. Light to import: the report's methods read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stepping:
    """The ``step`` in mm, the widest turn at each in degrees, and any FA at which fibers stop.

    A cone much wider than the default reaches into the lobes of crossing fibers, and FA is low
    where fibers cross and in oedema.
    """

    step: float = 1.25
    angle: float = 30.0
    fa_stop: float | None = None
