"""Whether two orders would give the same picture, so that the second need not be drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fibseg.render.blending import ShownImage
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Path3D
from fibseg.render.strands import Strands

_BY_FIELDS = (Body, Camera, Path3D, ShownImage)  # a volume goes by its identity


def are_alike(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, _BY_FIELDS):
        return are_alike(vars(a), vars(b))
    if isinstance(a, Strands):
        return are_alike((a.offsets, a.points), (b.offsets, b.points))
    if isinstance(a, Mapping):
        return are_alike(list(a.items()), list(b.items()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(are_alike, a, b))
    return bool(a == b)
