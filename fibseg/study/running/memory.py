"""How much memory a scan needs, judged by its header, and how much there is."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.images import is_image, load_shape
from fibseg.io.reversed_series import images_of_scan
from fibseg.io.scan_parts import find_parts, volume_count
from fibseg.study.running.records import ScanJob

# In bytes. The benchmarks `batch` and `large` compare the estimate with the peaks that are reached.
_FITTING = 450e6  # the process while it holds the scan
_A_VALUE, _A_VOXEL = 4.1, 150  # the scan in single precision; its masks, tensors and maps
_A_SMOOTHED_VALUE, _MOST_SMOOTHED_VOXELS = 5, 600_000  # for the orientations
_A_VALUE_OF_NRRD = 4  # its library reads a whole file at once
_FINISHING = 1150e6  # the process once the scan is freed, and the one that draws the pictures
_TRACTS = 450e6
_A_FIBER, _A_VOXEL_OF_MAPS, _A_VOXEL_OF_ANATOMY = 2500, 100, 6
_A_BYTE_OF_A_TRACTOGRAM = 4
_SURE_SHARE = 0.7  # of the estimate; a scan is refused only if even so much cannot fit

_CGROUPS = Path("/sys/fs/cgroup")


def needed(job: ScanJob) -> float:
    """Return the bytes that a scan's process takes at its peak."""
    entry = job.entry
    with suppress(InputError, OSError):  # its own run then fails, and says why
        if not entry.is_scan:
            return _FINISHING + _A_BYTE_OF_A_TRACTOGRAM * entry.source.stat().st_size
        shape, anatomy_voxels = (
            (entry.dicom.shape, entry.dicom.anatomy_voxels) if entry.dicom else (_shape_of(job), 0)
        )
        if (anatomy := job.files.get("anatomy")) and is_image(anatomy):
            anatomy_voxels = math.prod(load_shape(anatomy))
        tracking = job.settings["tracking"]
        return needed_for(
            shape,
            tracking["fibers"],
            with_tracts=bool(job.settings["atlas"]) or tracking["model"] == "csd",
            anatomy_voxels=anatomy_voxels,
            is_nrrd=entry.source.suffix.lower() in (".nrrd", ".nhdr"),
        )
    return _FINISHING


def _shape_of(job: ScanJob) -> tuple[int, ...]:
    """The volumes of all parts count, and those of a reversed series, which join them."""
    given = job.files.get("reverse")
    images = images_of_scan(
        job.entry.source, with_partner=not given and job.settings["reverse"] == "auto"
    )
    images += find_parts(given) if given and is_image(given) else []
    return *load_shape(images[0])[:3], sum(map(volume_count, images))


def needed_for(
    shape: tuple[int, ...],
    fibers: int,
    with_tracts: bool,
    anatomy_voxels: int = 0,
    is_nrrd: bool = False,
) -> float:
    """The peak is reached while the scan is fitted, or else while the results are written."""
    voxels, volumes = math.prod(shape[:3]), math.prod(shape[3:])
    smoothed = _A_SMOOTHED_VALUE * min(voxels, _MOST_SMOOTHED_VOXELS) * volumes * with_tracts
    fitting = (_A_VALUE + _A_VALUE_OF_NRRD * is_nrrd) * voxels * volumes + _A_VOXEL * voxels
    images = _A_VOXEL_OF_MAPS * voxels + _A_VOXEL_OF_ANATOMY * anatomy_voxels
    finishing = _FINISHING + _TRACTS * with_tracts + images
    return max(_FITTING + fitting + smoothed, finishing) + _A_FIBER * fibers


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
