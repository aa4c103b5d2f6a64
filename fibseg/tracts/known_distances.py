"""Distances that were measured before. After an edit, only the bundles that changed are new."""

import hashlib
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.tracts.extent import Extent

Distance = TypeVar("Distance")

_TARGETS_KEPT = 16

_known: WeakKeyDictionary[Fibers, dict[Hashable, dict[bytes, Any]]] = WeakKeyDictionary()
_lock = Lock()


def measured_once(
    measure: Callable[[], Distance],
    fibers: Fibers,
    numbers: np.ndarray,
    extent: Extent | None,
    target: Hashable,
) -> Distance:
    """Return what ``measure`` gives for some fibers and their extent, beside a lesion or a path."""
    parts = [numbers]
    if extent is not None:
        misses, leeway = extent.near_misses, extent.leeway
        parts += [misses.points, misses.offsets, extent.support, leeway.data, leeway.affine]
    with _lock:
        targets = _known.setdefault(fibers, {})
        targets[target] = known = targets.pop(target, {})  # the latest last
        for old in list(targets)[:-_TARGETS_KEPT]:
            del targets[old]
    if (key := digest(*parts)) not in known:
        known[key] = measure()
    return known[key]


def digest(*arrays: np.ndarray) -> bytes:
    """Tell arrays apart by their content, which a caller may have changed in place."""
    summed = hashlib.sha256()
    for array in arrays:
        summed.update(f"{array.dtype}{array.shape}".encode())
        summed.update(np.ascontiguousarray(array).data)
    return summed.digest()
