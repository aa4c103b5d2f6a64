"""How figures are titled and printed, alike in the report and in the app."""

from dataclasses import dataclass

import numpy as np

from fibseg.data.maps import MAP_KINDS, title_of
from fibseg.tracts.lesion import (
    IN_MARGIN,
    IN_OEDEMA,
    NEAR_OEDEMA,
    TOUCHES,
    Approach,
    risk_of,
    rounded_down,
)
from fibseg.tracts.measures import BundleMeasures, Measures

__all__ = [
    "RISK_COLORS",
    "Column",
    "asymmetry_text",
    "columns_of",
    "distance_text",
    "risk_of",
    "robust_text",
]

RISK_COLORS = {
    TOUCHES: "#b3152b",
    IN_MARGIN: "#a85400",
    IN_OEDEMA: "#756200",
    NEAR_OEDEMA: "#756200",
}


@dataclass(frozen=True)
class Column:
    """``key`` names a figure, and ``map`` the map that it is the mean of, if any."""

    key: str
    title: str
    unit: str = ""
    scale: float = 1
    form: str = ",.0f"
    map: str = ""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def text(self, bundle: BundleMeasures, *, spread: bool = True) -> str:
        value = bundle.figures[self.key]
        if np.isnan(value):
            covered = bundle.figures.get(f"{self.map}_covered", np.nan)
            return "–" if np.isnan(covered) else f"{int(100 * covered)}% covered"
        values = [value, bundle.figures[f"{self.map}_sd"]] if self.map and spread else [value]
        return " ± ".join(format(part * self.scale, self.form) for part in values)


def columns_of(measures: Measures) -> list[Column]:
    return [
        Column("fibers", "Fibers"),
        Column("length_mm", "Length", "mm"),
        Column("volume_mm3", "Volume", "mL", 1e-3, ".1f"),
        *(_map_column(measures, name) for name in measures.maps),
    ]


def distance_text(near: Approach | None) -> str:
    """Round down, so that a printed margin is never wider than the measured one."""
    return "–" if near is None else f"{rounded_down(near.distance):.1f}"


def possible_text(near: Approach | None) -> str:
    distance = np.nan if near is None else near.possible_distance
    return "–" if np.isnan(distance) else f"{rounded_down(distance):.1f}"


def robust_text(near: Approach | None) -> str:
    distance = np.nan if near is None else near.robust_distance
    return "–" if np.isnan(distance) else f"{rounded_down(distance):.1f}"


def asymmetry_text(asymmetry: float) -> str:
    if np.isnan(asymmetry):
        return "–"
    return f"{asymmetry:+z.2f}".replace("-", "−").replace("+0.00", "0.00")


def _map_column(measures: Measures, name: str) -> Column:
    key, title = f"{name}_mean", title_of(name)
    largest = np.nan_to_num(np.abs([bundle.figures[key] for bundle in measures.bundles])).max()
    kind = MAP_KINDS.get(name)
    if kind and kind.unit and 0.01 < largest * kind.scale < 10:  # other tools may use other units
        return Column(key, title, kind.unit, kind.scale, ".2f", name)
    return Column(key, title, "", 1, ".2f" if 0.1 <= largest < 100 else ".4g", name)
