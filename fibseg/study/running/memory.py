"""How much memory a scan needs, judged by its header, and how much there is."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.images import load_shape
from fibseg.io.reversed_series import images_of_scan
from fibseg.study.running.records import ScanJob

# In bytes. `python -m benchmarks.batch` compares the estimate with the peak that a scan reaches.
_PROCESS = 1e9
_A_VOXEL = 200  # its maps
_A_VALUE = 5  # the scan, in single precision
_TRACTS, _TRACTS_A_VOXEL = 200e6, 600
_A_FIBER = 4000
_A_BYTE_OF_A_TRACTOGRAM = 4
_SURE_SHARE = 0.7  # of the estimate; a scan is refused only if even so much cannot fit

_CGROUPS = Path("/sys/fs/cgroup")


def needed(job: ScanJob) -> float:
    """Return the bytes that a scan's process takes at its peak."""
    entry = job.entry
    with suppress(InputError, OSError):  # its own run then fails, and says why
        if not entry.is_scan:
            return _PROCESS + _A_BYTE_OF_A_TRACTOGRAM * entry.source.stat().st_size
        if entry.dicom:
            shape = entry.dicom.shape
        else:
            parts = list(map(load_shape, images_of_scan(entry.source, with_partner=False)))
            shape = (*parts[0][:3], sum(math.prod(part[3:]) for part in parts))
        return needed_for(shape, job.settings["tracking"]["fibers"], bool(job.settings["atlas"]))
    return _PROCESS


def needed_for(shape: tuple[int, ...], fibers: int, with_tracts: bool) -> float:
    images = _A_VOXEL * math.prod(shape[:3]) + _A_VALUE * math.prod(shape)
    tracts = _TRACTS + _TRACTS_A_VOXEL * math.prod(shape[:3])
    return _PROCESS + images + _A_FIBER * fibers + tracts * with_tracts


def refuse_what_cannot_fit(job: ScanJob) -> None:
    most = min([psutil.virtual_memory().total + psutil.swap_memory().total, *_limits()])
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        most = min(most, limit)
    if _SURE_SHARE * (need := needed(job)) > most:
        raise InputError(
            f"it needs about {need / 1e9:.1f} GB of memory, and there are {most / 1e9:.1f} GB",
            way_out="run it where there is more",
            kind=Kind.TOO_LARGE,
        )


def free() -> float:
    """Return the bytes that the scans of this run can share."""
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - own for limit in _limits())])


def _limits() -> list[int]:
    """A container or a cluster's job has less than the machine, by its control groups."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
            group = Path(name.lstrip(os.sep))
            for folder in (group, *group.parents) if file else ():
                with suppress(OSError, ValueError):  # it has no limit
                    limits.append(int((_CGROUPS / controllers / folder / str(file)).read_text()))
    return limits
