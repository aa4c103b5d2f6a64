"""A diffusion scan that is ready for the tensor fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fibseg.data.gradients import Gradients
from fibseg.data.volume import Volume


@dataclass(frozen=True, eq=False)
class Scan:
    """A 4D image and its gradients.

    The columns of ``table_axes`` are the x, y and z of the gradient file in RAS+ axes, so that a
    fault can be named in the file's own terms.
    """

    image: Volume
    gradients: Gradients
    table_axes: np.ndarray
    name: str = "scan"
    sides_known: bool = True

    def mean(self, volumes: np.ndarray) -> Volume:
        """Average the volumes marked true, passing over values that are not finite and positive."""
        total = np.zeros(self.image.grid.shape, np.float32, order="F")
        count = np.zeros_like(total)
        for number in np.flatnonzero(volumes):
            values = self.image.data[..., number]
            usable = is_signal(values)
            np.add(total, values, out=total, where=usable)
            count += usable
        return Volume(total / np.maximum(count, 1), self.image.affine)

    @cached_property
    def b0(self) -> Volume:
        return self.mean(self.gradients.is_b0)


def is_signal(values: np.ndarray) -> np.ndarray:
    return (values > 0) & (values < np.inf)
