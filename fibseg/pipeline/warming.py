"""Compiling the later stages' kernels on another core, during the first run after installing."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fibseg._base.jit import awaits_compiling
from fibseg._base.threads import core_count
from fibseg.case import Segmentation
from fibseg.tracts.clustering.trees import components
from fibseg.tracts.measures import measure_bundles


@contextmanager
def compiling_meanwhile() -> Iterator[None]:
    """numba compiles one kernel at a time, so another process fills its cache."""
    if not awaits_compiling(components) or core_count() == 1:
        yield
        return
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    from fibseg_samples.tiny import combs, ramp

    case = Segmentation(combs())
    measure_bundles(case.fibers, case.bundles, (), {"fa": ramp()})
