"""The settings of each clustering method. Light to import: the command line reads it."""

import math
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator

from fibseg._base.errors import InputError
from fibseg._base.options import Option, declared_in, setting
from fibseg._base.settings import Settings
from fibseg.tracts.distance_kinds import Distance

DEFAULT_METHOD = "ensemble"
USUAL_CONSENSUS = "eac-al"
MAX_POINTS = 500


class ClusteringSettings(Settings):
    """What every method takes. A method's own subclass gives its defaults and further settings."""

    noun: ClassVar[str] = "clustering setting"
    method: ClassVar[str]
    title: ClassVar[str]  # as a sentence names the method
    threshold_scale: ClassVar[str] = "between bundles"  # a T carries over only within one scale

    distance: Distance = setting(
        "mean",
        "How the two directions of MCPD are combined.",
        stage="cluster",
        usual="mean; min for single",
    )
    threshold: float | None = setting(
        None,
        "T in mm: lower gives finer bundles.",
        stage="cluster",
        ge=0,
        metavar="MM",
        usual="the method's own",
    )
    min_size: int | float = setting(
        0.005,
        "Smaller clusters are outliers. Below 1 a share, else a count.",
        stage="cluster",
        ge=0,
        metavar="N",
        usual="0.005",
    )
    n_points: int | None = setting(
        20,
        "Points a fiber for comparing; 0, or None in Python, keeps the original ones.",
        stage="cluster",
        ge=2,
        le=MAX_POINTS,
        metavar="N",
    )

    @field_validator("min_size")
    @classmethod
    def _count_as_int(cls, size: float) -> int | float:
        return int(size) if size >= 1 and size == int(size) else float(size)

    def keywords(self) -> dict[str, Any]:
        """Return these settings as keywords of `Segmentation`; another method's are None."""
        return dict.fromkeys(SETTING_NAMES) | {"method": self.method} | dict(self)

    def changed(self, **changes: Any) -> Self:
        """Return the settings with these changes, in which None stands for the default."""
        return type(self)(**_given(type(self), dict(self) | changes))

    def for_method(self, method: str | None) -> "ClusteringSettings":
        """Return another method's settings, keeping the choices that mean the same to it."""
        other, fields = _declared_by(method), type(self).model_fields
        kept = {
            name: value
            for name, value in self
            if name in other.model_fields and value != fields[name].default
        }
        if other.threshold_scale != self.threshold_scale:
            kept.pop("threshold", None)
        return other(**kept)

    def smallest_bundle(self, fibers: int) -> int:
        """Return the cutoff as a number of fibers."""
        size = self.min_size * fibers if self.min_size < 1 else self.min_size
        return max(math.ceil(round(size, 6)), 1)  # 0.07 * 100 is a hair above 7


class AverageSettings(ClusteringSettings):
    method: ClassVar[str] = "average"
    title: ClassVar[str] = "average linkage"

    threshold: float = Field(12.0, ge=0)


class SingleSettings(ClusteringSettings):
    """The threshold is None until the method has chosen one from the fibers."""

    method: ClassVar[str] = "single"
    title: ClassVar[str] = "single linkage"
    threshold_scale: ClassVar[str] = "between neighbours"

    distance: Distance = "min"


class EnsembleSettings(ClusteringSettings):
    method: ClassVar[str] = "ensemble"
    title: ClassVar[str] = "ensemble clustering"

    threshold: float = Field(14.0, ge=0)
    consensus: str = setting(
        USUAL_CONSENSUS,
        "The function that combines the members of the method ensemble.",
        stage="cluster",
        metavar="NAME",
        usual=USUAL_CONSENSUS,
    )


METHODS: dict[str, type[ClusteringSettings]] = {
    declared.method: declared for declared in (AverageSettings, SingleSettings, EnsembleSettings)
}
_METHOD = Option(
    name="method",
    annotation=str,
    default=None,
    help="How fibers are clustered.",
    stage="cluster",
    takes=tuple(METHODS),
    usual=DEFAULT_METHOD,
)
CLUSTERING_OPTIONS = {"method": _METHOD} | declared_in(ClusteringSettings, *METHODS.values())
SETTING_NAMES = tuple(CLUSTERING_OPTIONS)


def clustering_settings(method: str | None = None, **values: Any) -> ClusteringSettings:
    """Return a method's settings, in which None stands for the default.

    Without a method, a setting that only one method takes selects that method.
    """
    if method is None:
        given = {name for name, value in values.items() if value is not None}
        takers = (m for m in (DEFAULT_METHOD, *METHODS) if given <= METHODS[m].model_fields.keys())
        method = next(takers, None)
    declared = _declared_by(method)
    return declared(**_given(declared, values))


def _declared_by(method: str | None) -> type[ClusteringSettings]:
    if method is not None and method not in tuple(METHODS):
        raise InputError(f"method is one of {', '.join(METHODS)}, not {method!r}")
    return METHODS[method or DEFAULT_METHOD]


def _given(declared: type[ClusteringSettings], values: dict[str, Any]) -> dict[str, Any]:
    # For n_points, None is a choice: it keeps each fiber's own points.
    given = {k: value for k, value in values.items() if value is not None or k == "n_points"}
    for name in given.keys() - declared.model_fields.keys():
        if takers := [method for method in METHODS if name in METHODS[method].model_fields]:
            raise InputError(f"{name} belongs to the method {takers[0]!r}, not {declared.method!r}")
    return given
