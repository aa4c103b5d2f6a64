"""Tracking both ways from random seeds: along tensors (thesis 10.3), or fiber orientations."""

import math
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from dipy.tracking.stopping_criterion import ThresholdStoppingCriterion
from dipy.tracking.tracker import eudx_tracking
from nibabel import orientations as axis_codes

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import core_count, thread_map
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.propagation import Propagator
from fibseg.diffusion.settings import MAX_POINTS, TrackingSettings
from fibseg.diffusion.tensors import Tensors

_PATIENCE = 50_000  # seeds that are tried whatever they yield
_LEAST_YIELD = 0.005  # fibers a seed, below which the search ends


def track_fibers(
    tensors: Tensors, settings: TrackingSettings, region: Sphere | Volume | None = None
) -> Fibers:
    """Return ``settings.fibers`` fibers seeded in the region, or fewer where few seeds succeed."""
    field = _Field(tensors, settings)
    seeds = _Seeds(field.fa, settings, region)
    return _collect(lambda at, _: field.propagate(at), seeds, settings, tensors.inside.grid)


def track_orientations(
    orientations: Orientations,
    settings: TrackingSettings,
    region: Sphere | Volume | None = None,
    *,
    probabilistic: bool = False,
) -> Fibers:
    """Track as `track_fibers` does, but through crossings.

    Each step follows the nearest peak of the orientations or, if ``probabilistic``, is drawn from
    them. Amplitudes stand in for FA, that of a voxel of parallel fibers being 1: seeds lie where
    the highest is above ``settings.fa_stop``, and a fiber stops where its own is below half that.
    """
    propagator = Propagator(
        orientations,
        step=settings.step,
        angle=settings.angle,
        cutoff=settings.fa_stop / 2,
        max_length=settings.max_length + settings.step,
        probabilistic=probabilistic,
    )
    fewest, most = _point_limits(settings)

    def propagate(seeds: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        fibers = propagator.track(seeds, random)
        kept = np.flatnonzero((fewest <= fibers.counts) & (fibers.counts <= most))
        return [fibers.points[fibers.offsets[n] : fibers.offsets[n + 1]] for n in kept.tolist()]

    seeds = _Seeds(_stored_as_ras(orientations.peak), settings, region)
    return _collect(propagate, seeds, settings, orientations.image.grid)


def _collect(
    propagate: Callable[[np.ndarray, np.random.Generator], list[np.ndarray]],
    seeds: "_Seeds",
    settings: TrackingSettings,
    grid: Grid,
) -> Fibers:
    """Each batch of seeds has its own random stream, so the threads do not change the result."""
    points, counts = [np.empty((0, 3), np.float32)], [np.empty(0, np.int64)]
    found = stored = tried = batches = 0

    def wanted() -> bool:
        hopeful = tried < _PATIENCE or found >= _LEAST_YIELD * tried
        return found < settings.fibers and hopeful and seeds.exist

    def run(number: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng([settings.seed, number])
        lines = propagate(seeds.draw(random, _batch_size(number)), random)
        random.shuffle(lines)  # seeds come sorted, and any first part must be a fair sample
        sizes = np.array([len(line) for line in lines], np.int64)
        return np.concatenate([np.empty((0, 3)), *lines], dtype=np.float32), sizes

    while wanted():
        report("Tracking fibers", found / settings.fibers)
        needed = (settings.fibers - found) * (tried + 1) / (found + 1)
        coming = np.cumsum([_batch_size(batches + n) for n in range(4 * core_count())])
        count = 1 + int(np.searchsorted(coming[:-1], needed if tried else min(needed, 2000)))
        for batch in thread_map(run, range(batches, batches + count)):
            if wanted():
                counts.append(batch[1][: settings.fibers - found])
                points.append(batch[0][: counts[-1].sum()])
                found, stored = found + len(counts[-1]), stored + len(points[-1])
                tried, batches = tried + _batch_size(batches), batches + 1
        if found >= 100 and stored / found * settings.fibers > MAX_POINTS:
            raise InputError(
                f"{settings.fibers:,} fibers at a step of {settings.step:g} mm would pass the "
                f"limit of {MAX_POINTS:,} points",
                way_out="ask for fewer fibers or a longer step",
                kind=Kind.TOO_LARGE,
            )
    offsets = offsets_of(np.concatenate(counts))
    return Fibers.from_flat(np.concatenate(points), offsets, grid=grid)


def shortfall(tensors: Tensors, settings: TrackingSettings, region: Sphere | Volume | None) -> str:
    """Name the likely cause of too few fibers, and the way out."""
    if not len(tensors.fa):
        return "no voxel of the brain mask holds signal; check the scan and the mask"
    grid = tensors.inside.grid
    if (across := np.linalg.norm(grid.voxel_size * grid.shape)) < settings.min_length:
        return (
            f"the scan is only {across:.2g} mm across; check the voxel size in its header, or "
            "lower the least length"
        )
    if not (tensors.fa > settings.fa_stop).any():
        return (
            f"FA is at most {tensors.fa.max():.2f}, nowhere above the stop of "
            f"{settings.fa_stop:g}; lower the FA stop, or check that the scan is diffusion-weighted"
        )
    if not _Seeds(tensors.image(tensors.fa), settings, region).exist:
        return (
            f"no voxel of the seed region is in the brain with FA above {settings.fa_stop:g}; "
            "move or widen the region, or lower the FA stop"
        )
    return _few_long_fibers(settings)


def orientation_shortfall(
    orientations: Orientations, settings: TrackingSettings, region: Sphere | Volume | None
) -> str:
    """Name the likely cause of too few fibers from `track_orientations`, and the way out."""
    if not (orientations.peak.data > settings.fa_stop).any():
        return (
            f"no fiber orientation is above the stop of {settings.fa_stop:g}; lower the FA stop, "
            "or check that the scan is diffusion-weighted"
        )
    if not _Seeds(orientations.peak, settings, region).exist:
        return (
            f"the seed region holds no fiber orientation above the stop of {settings.fa_stop:g}; "
            "move or widen the region, or lower the FA stop"
        )
    return _few_long_fibers(settings)


def _few_long_fibers(settings: TrackingSettings) -> str:
    return (
        f"hardly a seed gave a fiber of {settings.min_length:g} to {settings.max_length:g} mm; "
        "lower the least length or the FA stop, and check the mask and the gradient table"
    )


def _point_limits(settings: TrackingSettings) -> tuple[int, int]:
    fewest = max(2, math.ceil(settings.min_length / settings.step - 1e-9) + 1)
    return fewest, math.floor(settings.max_length / settings.step + 1e-9) + 1


def _batch_size(number: int) -> int:
    """Start small for a few fibers, then grow: each call of the tracker has a fixed cost."""
    return min(1000 << number // 2, 8000)


def _stored_as_ras(volume: Volume) -> Volume:
    """Flip and swap the storage axes towards RAS, so that fibers do not depend on them."""
    turn = axis_codes.io_orientation(volume.affine)
    affine = volume.affine @ axis_codes.inv_ornt_aff(turn, volume.grid.shape)
    return Volume(np.ascontiguousarray(axis_codes.apply_orientation(volume.data, turn)), affine)


class _Field:
    """The main directions and FA as dipy's tracker takes them."""

    def __init__(self, tensors: Tensors, settings: TrackingSettings) -> None:
        self._settings = settings
        self.fa = _stored_as_ras(tensors.image(tensors.fa))
        numbers = np.zeros(tensors.inside.data.shape, np.int32)
        numbers[tensors.inside.data] = np.arange(1, len(tensors.fa) + 1)
        numbers = _stored_as_ras(Volume(numbers, tensors.inside.affine)).data
        # dipy steps along the voxel axes. Each voxel gets its own vertex: a sphere would snap it.
        axes = self.fa.affine[:3, :3] / self.fa.grid.voxel_size
        vertices = np.vstack([[1, 0, 0], tensors.main_direction @ np.linalg.inv(axes).T])
        self._peaks = SimpleNamespace(
            peak_indices=numbers[..., None],
            peak_values=(numbers > 0)[..., None].astype(float),
            odf_vertices=vertices / np.linalg.norm(vertices, axis=1, keepdims=True),
        )
        self._stop = ThresholdStoppingCriterion(self.fa.data.astype(float), settings.fa_stop)

    def propagate(self, seeds: np.ndarray) -> list[np.ndarray]:
        """Return the fibers from these seeds that are within the length limits."""
        if not len(seeds):
            return []
        settings, peaks = self._settings, self._peaks
        voxels = np.rint(self.fa.grid.to_voxels(seeds)).astype(int)
        lines = eudx_tracking(
            seeds,
            self._stop,
            self.fa.affine,
            seed_directions=peaks.odf_vertices[peaks.peak_indices[(*voxels.T, 0)]],
            pam=peaks,
            # dipy takes whole millimetres, and counts points in place of steps.
            min_len=math.floor(settings.min_length),
            max_len=math.ceil(settings.max_length + 3 * settings.step),
            step_size=settings.step,
            max_angle=settings.angle,
            nbr_threads=1,
            random_seed=1,
        )
        fewest, most = _point_limits(settings)
        return [line for line in lines if fewest <= len(line) <= most]


class _Seeds:
    """Points drawn evenly from the part of a region where FA is above the stop."""

    def __init__(
        self, fa: Volume, settings: TrackingSettings, region: Sphere | Volume | None
    ) -> None:
        self._fa, self._settings = fa, settings
        self._sphere = region if isinstance(region, Sphere) else None
        white = Volume(fa.data > settings.fa_stop, fa.affine)
        if isinstance(region, Sphere):
            self._grid, reach = fa.grid, region.radius + np.linalg.norm(fa.grid.voxel_size) / 2
            voxels = np.argwhere(white.data)
            near = np.linalg.norm(fa.grid.to_world(voxels) - region.center, axis=1) <= reach
            self._voxels = voxels[near]
        else:
            source = white if region is None else _stored_as_ras(region)
            self._grid, voxels = source.grid, np.argwhere(source.data)
            self._voxels = voxels[white.sample(source.grid.to_world(voxels)) > 0.01]
        self.exist = len(self._voxels) > 0

    def draw(self, random: np.random.Generator, size: int) -> np.ndarray:
        """Return up to ``size`` seeds, sorted by place so that their fibers share the cache."""
        sphere = self._sphere
        if sphere and sphere.radius < 2 * self._grid.voxel_size.max():
            # Most of the voxels around so small a sphere lie outside it.
            points = sphere.center + random.uniform(-1, 1, (size, 3)) * sphere.radius
        else:
            voxels = self._voxels[np.sort(random.integers(len(self._voxels), size=size))]
            points = self._grid.to_world(voxels + random.uniform(-0.5, 0.5, (size, 3)))
        if sphere:
            points = points[np.linalg.norm(points - sphere.center, axis=1) <= sphere.radius]
        return points[self._fa.sample(points) > self._settings.fa_stop]
