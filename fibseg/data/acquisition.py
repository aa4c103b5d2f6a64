"""How a series was acquired, and which series are plainly parts of one scan."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, Self

import numpy as np

from fibseg.data.gradients import Gradients
from fibseg.data.volume import Grid

B0_LIMIT = 100  # s/mm²; a series' volumes up to this can serve as b0s

_PARALLEL = 0.95  # the cosine of 18°
_SAME_ECHO = 0.01  # as a share; a difference of 1% changes the signal by about 1%
_SAME_REPETITION = 0.25


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A series by its grid, its sidecar and its table. What they do not state is None.

    ``weighted`` holds the gradients of its weighted volumes. ``phase`` is the direction of phase
    encoding in RAS+, whose sign means something if ``has_polarity``.
    """

    grid: Grid
    weighted: Gradients
    has_b0: bool
    phase: np.ndarray | None
    has_polarity: bool
    echo_time: float | None
    repetition_time: float | None
    readout_time: float | None

    @classmethod
    def of(
        cls,
        grid: Grid,
        sidecar: Mapping[str, Any],
        table: np.ndarray | None,
        sidecar_axes: np.ndarray | None = None,
    ) -> Self:
        """A row of ``table`` is a b-value and a vector. A series without one is taken for b0s.

        The columns of ``sidecar_axes`` are the sidecar's i, j and k, if they are not the grid's.
        """

        def seconds(*names: str) -> float | None:
            stated = (sidecar.get(name) for name in names)
            return next((t for t in stated if isinstance(t, int | float) and 0 < t < np.inf), None)

        code = str(sidecar.get("PhaseEncodingDirection", sidecar.get("PhaseEncodingAxis")))
        phase = None
        if re.fullmatch("[ijk]-?", code):
            axis = (grid.affine if sidecar_axes is None else sidecar_axes)[:3, "ijk".index(code[0])]
            phase = axis / np.linalg.norm(axis) * (-1 if "-" in code else 1)
        table = np.zeros((1, 4)) if table is None else np.nan_to_num(table)
        is_b0, lengths = table[:, 0] <= B0_LIMIT, np.linalg.norm(table[:, 1:], axis=1)
        weighted = ~is_b0 & (lengths > 0)
        return cls(
            grid,
            Gradients(table[weighted, 0], table[weighted, 1:] / lengths[weighted, None]),
            bool(is_b0.any()),
            phase,
            phase is not None and "PhaseEncodingDirection" in sidecar,
            seconds("EchoTime"),
            seconds("RepetitionTime"),
            seconds("TotalReadoutTime", "EstimatedTotalReadoutTime"),
        )

    @property
    def is_weighted(self) -> bool:
        return bool(len(self.weighted))

    def has_voxels_of(self, other: "Acquisition") -> bool:
        sizes = [np.sort(each.grid.voxel_size) for each in (self, other)]
        return bool(np.allclose(sizes[0], sizes[1], rtol=0.1))

    def has_echo_of(self, other: "Acquisition") -> bool:
        return _agree(self.echo_time, other.echo_time, _SAME_ECHO)

    def has_phase_axis_of(self, other: "Acquisition") -> bool:
        """True also where one does not state its axis."""
        if self.phase is None or other.phase is None:
            return True
        return bool(abs(self.phase @ other.phase) > _PARALLEL)

    def reverses(self, other: "Acquisition") -> bool | None:
        """Tell whether the phase encodings are opposite; None where the sidecars leave it open."""
        if not self.has_phase_axis_of(other):
            return False
        if self.phase is None or other.phase is None:
            return None
        return (
            bool(self.phase @ other.phase < 0) if self.has_polarity & other.has_polarity else None
        )

    def bend_ratio(self, scan: "Acquisition") -> float:
        """Return how many times as far, in millimetres, one field bends this series as the scan.

        A readout time gives the shift in the series' own voxels.
        """
        if self.readout_time is None or scan.readout_time is None:
            return 1.0
        phase = scan.phase if self.phase is None else self.phase
        return (self.readout_time * self._step(phase)) / (scan.readout_time * scan._step(phase))

    def continues(self, other: "Acquisition") -> bool:
        """Tell whether the two were set up alike, in all but their gradients."""
        corners = [
            each.grid.to_world(np.array(list(product(*((0, n - 1) for n in each.grid.shape)))))
            for each in (self, other)
        ]
        apart = np.linalg.norm(corners[0][:, None] - corners[1], axis=2).min(axis=1).max()
        return (
            self.has_voxels_of(other)
            and apart < 2 * self.grid.voxel_size.max()
            and self.has_phase_axis_of(other)
            and not self.reverses(other)
            and self.has_echo_of(other)
            and _agree(self.repetition_time, other.repetition_time, _SAME_REPETITION)
        )

    def _step(self, phase: np.ndarray | None) -> float:
        """Return the voxels' size along the phase axis; if that is unknown, within the slices."""
        sizes = self.grid.voxel_size
        if phase is None:
            return float(sizes[:2].mean())
        return float(sizes[np.abs(phase @ self.grid.affine[:3, :3] / sizes).argmax()])


def plain_parts(series: Sequence[Acquisition], own: int) -> list[int]:
    """Return the places of the series that plainly make one scan with the weighted one at ``own``.

    They are set up alike, and none repeats another's directions. A series of b0s alone is a part
    only where the others have no b0. The series are those of one visit, in their order in time.
    """
    alike = [place for place, one in enumerate(series) if one.continues(series[own])]
    parts = [place for place in alike if series[place].is_weighted]
    pairs = list(combinations([series[place] for place in parts], 2))
    if any(
        one.weighted.repeats(other.weighted) or not one.continues(other) for one, other in pairs
    ):
        parts = [own]
    b0s = [place for place in alike if series[place].has_b0 and not series[place].is_weighted]
    # Of two whose polarity is not stated, one is probably reversed.
    is_open = len(b0s) > 1 and any(series[own].reverses(series[place]) is None for place in b0s)
    if b0s and not is_open and not any(series[place].has_b0 for place in parts):
        parts.append(min(b0s, key=lambda place: abs(place - parts[0])))
    return sorted(parts)


def _agree(first: float | None, second: float | None, share: float) -> bool:
    return first is None or second is None or abs(first - second) <= share * max(first, second)
