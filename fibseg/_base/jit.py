"""The one way kernels are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile with numba, releasing the GIL, and cache the code where a cache can be written.

    Never pass ``parallel=True``: it is unsafe beside Qt threads and forks. Use `thread_map`.
    Inside a kernel, a sort or an assignment of one array to another takes seconds to compile, and
    each kind of new array a tenth of one.
    """
    options |= {"nogil": True, "no_cfunc_wrapper": True}  # none is called through a C pointer

    def compile_(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # numba found no writable folder
            return numba.njit(**options)(function)

    return compile_


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile what only kernels call. It needs no way in from Python, which halves the time."""
    return register_jitable(no_cfunc_wrapper=True, **options)


def awaits_compiling(compiled: Any) -> bool:
    """Tell whether a kernel has a cache, and nothing in it yet."""
    folder = compiled.stats.cache_path
    return bool(folder) and not any(Path(folder).glob(f"*.{compiled.__name__}-*.nbi"))
