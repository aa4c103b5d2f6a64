"""The options of the consensus functions, and their description for forms and help texts."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import Field

from fibseg._base.settings import Settings, range_of

_MOST = 10_000
_MINIMISED = "The distance whose sum is minimised"


@dataclass(frozen=True)
class Option:
    """A keyword of one method. It has ``choices``, or is a number from ``low`` to ``high``."""

    name: str
    type: type
    default: Any
    help: str = ""
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None


def options_of(settings: type[Settings]) -> tuple[Option, ...]:
    """Describe each field of a class of settings."""
    return tuple(
        Option(
            name,
            type(field.default),
            field.default,
            field.description or "",
            get_args(field.annotation),
            *range_of(field),
        )
        for name, field in settings.model_fields.items()
    )


class Keywords(Settings):
    """The ranges of the public functions' plain keywords. Each function has its own defaults."""

    n_clusters: int = Field(1, ge=1)
    max_clusters: int = Field(1, ge=1)
    n_init: int = Field(1, ge=1)
    n_segmentations: int = Field(1, ge=1)
    n_must: int = Field(0, ge=0)
    n_cannot: int = Field(0, ge=0)
    min_size: int = Field(1, ge=1)
    random_state: int = Field(0, ge=0)
    epsilon: float = Field(0.0, ge=0)
    kind: Literal["lp", "mirkin", "pairing"] = "lp"
    missing: Literal["refuse", "drop", "fill"] = "refuse"


class SetMedianOptions(Settings):
    metric: Literal["vi", "mirkin", "van-dongen"] = Field("vi", description=_MINIMISED)


class MedianOptions(Settings):
    metric: Literal["auto", "vi", "mirkin"] = Field(
        "auto", description=f"{_MINIMISED}; auto is vi, or mirkin in heavy noise"
    )


class CoolingOptions(Settings):
    sweeps: int = Field(
        60, ge=1, le=_MOST, description="Temperatures, with one pass over the objects at each"
    )
    heat: float = Field(
        1.0, ge=0, le=100, description="First temperature, in typical costs of a move"
    )


class AnnealingOptions(CoolingOptions, MedianOptions):
    pass


class GeneticOptions(MedianOptions):
    population: int = Field(
        20, ge=2, le=_MOST, description="Partitions that survive each generation"
    )
    generations: int = Field(40, ge=1, le=_MOST, description="Most generations")


class LinkageOptions(Settings):
    sample: int = Field(
        4000, ge=2, le=_MOST, description="Most distinct rows in the tree; the rest join a cluster"
    )


class CutOptions(Settings):
    imbalance: float = Field(
        0.05, ge=0.001, le=10, description="Share by which a part may exceed the mean size"
    )


class RestartOptions(Settings):
    starts: int = Field(5, ge=1, le=_MOST, description="Starts, of which the best is kept")


class FactorOptions(Settings):
    rounds: int = Field(300, ge=1, le=_MOST, description="Most multiplicative updates")


class WalkOptions(Settings):
    neighbors: int = Field(
        8, ge=1, le=1000, description="Nearest neighbours of each object in the graph"
    )
    beta: float = Field(30.0, ge=0, le=500, description="How steeply disagreement weakens an edge")


class SolverOptions(Settings):
    tolerance: float = Field(1e-3, ge=1e-9, le=0.1, description="Accuracy of the solver")
