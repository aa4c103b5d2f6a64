"""The diffusion weighting of each volume of a scan."""

from dataclasses import dataclass

import numpy as np

B0_MAX = 50  # s/mm²; volumes up to this count as unweighted
FAINT_B = 4500  # s/mm²; above, a volume shows little but noise and a few tracts
_TENSOR_B_MAX = 1600  # s/mm²: 1500, and the scatter of real b-values around it
_SAME_DIRECTION = 0.999  # the cosine of 2.6°
_REPEATED_DIRECTION = 0.996  # 5°, as the head may have turned between two repeats
_POOR_PRECISION = 1400  # that of ten directions at b = 1000
_WORTH_A_SHELL = 1.5  # times the precision
_ENOUGH_ALONE = 3


def brain_diffusivity(b: np.ndarray | float) -> np.ndarray:
    """Return about the median diffusivity, in mm²/s, that a living brain shows at a b-value."""
    return 0.00095 / (1 + np.asarray(b) / 6000)


def name_volumes(numbers: np.ndarray) -> str:
    """List volumes for a message. In a long list, each run is given by its ends."""
    parts = list(map(str, numbers))
    if len(parts) > 12:
        runs = np.split(numbers, 1 + np.flatnonzero(np.diff(numbers) != 1))
        parts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"volume{'s' * (len(numbers) > 1)} {', '.join(parts)} (counted from 0)"


@dataclass(frozen=True, eq=False)
class GradientTable:
    """A table as its file states it. The columns of ``axes`` are its x, y and z in RAS+."""

    bvals: np.ndarray
    vectors: np.ndarray
    axes: np.ndarray


@dataclass(frozen=True, eq=False)
class Gradients:
    """b-values in s/mm², and unit vectors in RAS+ axes. A b0 volume has b = 0 and a zero vector."""

    bvals: np.ndarray
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.bvals)

    @property
    def is_b0(self) -> np.ndarray:
        return self.bvals == 0

    @property
    def shells(self) -> np.ndarray:
        """The shell of each volume, named by its median b-value. A shell spans a tenth of its b."""
        shells = np.zeros(len(self), int)
        left = ~self.is_b0
        while left.any():
            members = left & (self.bvals <= 1.1 * self.bvals[left].min() + 20)
            shells[members] = round(float(np.median(self.bvals[members])))
            left &= ~members
        return shells

    @property
    def like_contrasts(self) -> list[np.ndarray]:
        """The volumes in groups that look alike: the b0s, then b-values within a factor of 1.6."""
        groups, left = [], np.ones(len(self), bool)
        while left.any():
            members = left & (self.bvals <= 1.6 * self.bvals[left].min())
            groups.append(np.flatnonzero(members))
            left &= ~members
        return groups

    @property
    def independent_directions(self) -> int:
        """How many of a tensor's six unknowns the vectors determine."""
        return int(np.linalg.matrix_rank(self.dyads, rtol=0.01)) if len(self) else 0

    @property
    def distinct_directions(self) -> int:
        """The number of weighted volumes, without those that repeat a direction."""
        vectors = self.vectors[~self.is_b0]
        same = np.abs(vectors @ vectors.T) > _REPEATED_DIRECTION
        return int((~np.tril(same, -1).any(axis=1)).sum())

    @property
    def dyads(self) -> np.ndarray:
        """For each volume, what each of a tensor's six values adds to its diffusivity."""
        x, y, z = self.vectors.T
        return np.column_stack([x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z])

    @property
    def for_tensors(self) -> np.ndarray:
        """Mark the b0s and the shells up to about b = 1500, and higher ones if they tell far more.

        The tensor model fits a high shell less well, but noise ruins the tensor of a weak low one.
        Low shells that tell next to nothing are then left out: the model cannot fit both, and
        would take the misfit of their few directions for anisotropy.
        """
        shells = self.shells
        chosen = low = shells <= _TENSOR_B_MAX
        for highest in np.unique(shells[~low]):
            precision, more = self.take(chosen)._precision, shells <= highest
            if precision >= _POOR_PRECISION:
                break
            if not precision or self.take(more)._precision > _WORTH_A_SHELL * precision:
                chosen = more
        high = chosen & (self.is_b0 | ~low)
        return (
            high
            if self.take(high)._precision > _ENOUGH_ALONE * self.take(low)._precision
            else chosen
        )

    @property
    def _precision(self) -> float:
        """How well the volumes tell a brain's anisotropy. It is 0 if they give no tensor."""
        if self.independent_directions < 6:
            return 0.0
        slopes = self.bvals * np.exp(-self.bvals * brain_diffusivity(self.bvals))
        return float(np.linalg.norm(slopes))

    def repeats(self, other: "Gradients") -> bool:
        """Tell whether most weighted volumes of the shorter table are in the other too."""
        few, many = sorted((each.take(~each.is_b0) for each in (self, other)), key=len)
        same = np.abs(few.vectors @ many.vectors.T) > _SAME_DIRECTION
        same &= np.abs(few.bvals[:, None] - many.bvals) < 0.1 * few.bvals[:, None]
        return bool(same.any(axis=1).sum() > len(few) / 2)

    def then(self, later: "Gradients") -> "Gradients":
        return Gradients(np.r_[self.bvals, later.bvals], np.vstack([self.vectors, later.vectors]))

    def take(self, volumes: np.ndarray | slice) -> "Gradients":
        return Gradients(self.bvals[volumes], self.vectors[volumes])

    def turned(self, matrices: np.ndarray) -> "Gradients":
        """Apply one orthogonal matrix to all vectors, or one to each."""
        return Gradients(self.bvals, (matrices @ self.vectors[..., None])[..., 0])
