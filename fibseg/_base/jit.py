"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile with numba, releasing the GIL, and cache the code where a cache can be written.

    Never pass ``parallel=True``: it is unsafe beside Qt threads and forks. Use `thread_map`.
    """

    def compile_(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # numba found no writable folder
            return numba.njit(nogil=True, **options)(function)

    return compile_
