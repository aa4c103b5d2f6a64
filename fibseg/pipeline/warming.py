"""Compiling the kernels on other cores, beside the first work after installing.

numba compiles one kernel at a time, so other processes fill its cache. Each runs a stage on a tiny
input.
"""

import gc
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from fibseg._base.jit import awaits_compiling
from fibseg._base.progress import report
from fibseg._base.threads import core_count, one_blas_thread
from fibseg.case import Segmentation
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.pipeline.recipe import Recipe
from fibseg.tracts.clustering.trees import components
from fibseg.tracts.lesion import Lesion
from fibseg.tracts.linear_fit import RIGID, linear_fit
from fibseg.tracts.measures import measure_bundles


@contextmanager
def compiling_meanwhile(recipe: Recipe | None = None, *, finish: bool = False) -> Iterator[None]:
    """Compile what this recipe will need, or else all. With ``finish``, wait for it at the end."""
    wanted = dict.fromkeys(_PARTS, True)
    if recipe is not None:
        wanted |= {"tracts": recipe.tracts, "lesions": bool(recipe.lesion_files)}
    is_due = awaits_compiling(components) and core_count() > 1
    quiet, processes = subprocess.DEVNULL, []
    with ExitStack() as stack:
        for part in (part for part in wanted if is_due and wanted[part]):
            command = [sys.executable, "-P", "-m", __name__, part]
            processes.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
            stack.callback(stack.enter_context(processes[-1]).kill)
        yield
        while finish and not all(ended := [each.poll() is not None for each in processes]):
            report("Compiling for this processor, once", sum(ended) / len(ended))
            time.sleep(0.1)


def warm_bundles() -> None:
    from fibseg_samples.tiny import combs, ramp

    case = Segmentation(combs())
    measure_bundles(case.fibers, case.bundles, (), {"fa": ramp()})


def warm_lesions() -> None:
    from fibseg_samples.tiny import combs, ramp

    mask = ramp().grid.filled(abs(ramp().data + 25) < 8)
    Lesion(combs(), Region(mask, role="lesion"), 5.0).approach(np.arange(len(combs())))


def warm_tracts() -> None:
    """Seek an upright tract in a box of upright fibers."""
    from fibseg.diffusion.orientations import Orientations, harmonics
    from fibseg.diffusion.settings import TrackingSettings
    from fibseg.diffusion.tracker import track_orientations
    from fibseg.tracts.atlas import Atlas
    from fibseg.tracts.atlas.guided import GuidedTracker
    from fibseg.tracts.atlas.placement import AlignedAtlas

    lobe = harmonics(np.eye(3)[2:], 6).astype(np.float32) / 2
    orientations = Orientations(Volume(np.tile(lobe, (4, 4, 14, 1)), np.diag([3.0, 3, 3, 1])))
    fibers = track_orientations(orientations, TrackingSettings(fibers=20))
    atlas = Atlas.of_fibers(fibers, {"upright": np.arange(len(fibers))})
    linear_fit(atlas.curves, atlas.curves, RIGID)
    tracker = GuidedTracker(orientations, AlignedAtlas(atlas, atlas.curves, np.eye(4)))
    tracker.track([atlas.curves], 0, np.random.default_rng(0))


_PARTS = {"bundles": warm_bundles, "tracts": warm_tracts, "lesions": warm_lesions}

if __name__ == "__main__":
    gc.disable()
    with one_blas_thread():
        _PARTS[sys.argv[1]]()
