"""From a tractogram or a scan to a folder of results."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError, collect_warnings, warn
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.data.regions import Region
from fibseg.data.volume import Grid, Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.atomic import staged_folder
from fibseg.io.case import SUFFIX, read_summary
from fibseg.io.images import PathLike, image_stem, load_grid, load_mask
from fibseg.io.links import load_links
from fibseg.io.tables import read_rows
from fibseg.io.tractograms import load_fibers, save_fibers, suffix_of
from fibseg.tracts.segmentation import Segmentation
from fibseg.tracts.voxels import cropped, refuse_outside
from fibseg.workflow.exports import checked_kinds, grouped_fibers, warn_of_results, write_exports
from fibseg.workflow.kinds import CASE
from fibseg.workflow.measuring import Maps, case_maps, named_maps, read_maps

SETTINGS = ("method", "distance", "threshold", "min_size", "n_points", "consensus")

_SCAN_FILES = ("bval", "bvec", "mask", "seed_mask")
_AS_WRITTEN = "history_as_written"


def segment(
    fibers: Fibers | PathLike,
    out: PathLike,
    *,
    space: str | None = None,
    reference: PathLike | None = None,
    sample: int | None = None,
    **options: Any,
) -> Segmentation:
    """Do what ``fibseg segment`` does, for fibers, a tractogram or a case file.

    The further keywords are those of `Segmentation`, and ``links``, ``maps``, ``lesions``,
    ``name``, ``export`` and ``pictures``.
    """
    job, unknown = Job.from_keywords(options)
    if unknown:
        raise InputError(f"segment has no option {next(iter(unknown))!r}")
    loading = {"space": space, "reference": reference, "sample": sample}
    return run_tractogram(fibers, out, job, loading)


def run(dwi: PathLike, out: PathLike, **options: Any) -> Segmentation:
    """Do what ``fibseg run`` does. The keywords are those of `track` and of `segment`."""
    return run_scan(dwi, out, *Job.from_keywords(options))


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to do with the fibers. ``prepare`` may change the case before anything is written."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    links: PathLike | Iterable[tuple[str, int, int]] | None = None
    maps: Maps = ()
    lesions: PathLike | Iterable[PathLike] = ()
    name: str | None = None
    export: Iterable[str] = ()
    pictures: bool = True
    prefix: str = ""
    prepare: Callable[[Segmentation], object] | None = None

    @classmethod
    def from_keywords(cls, options: Mapping[str, Any]) -> tuple["Job", dict[str, Any]]:
        """Return the job that users' keywords describe, and the keywords that are left."""
        rest = dict(options)
        settings = {name: rest.pop(name) for name in SETTINGS if name in rest}
        own = ("links", "maps", "lesions", "name", "export", "pictures")
        return cls(settings=settings, **{key: rest.pop(key) for key in own if key in rest}), rest


def run_tractogram(
    source: Fibers | PathLike, out: PathLike, job: Job, loading: Mapping[str, Any] | None = None
) -> Segmentation:
    """``loading`` holds keywords of `load_fibers`."""
    loading = {key: value for key, value in (loading or {}).items() if value is not None}
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    is_case = path is not None and path.suffix.lower() == SUFFIX
    if loading and (path is None or is_case):
        raise InputError(f"{path or 'fibers'}: {next(iter(loading))} is for tractogram files only")
    with staged_folder(out) as scratch, collect_warnings() as warnings:
        work = _Work(job, scratch, Path(out), warnings)
        if path is not None and is_case:
            return work.finish(work.reopen(path), continues=path)
        if path is None:
            return work.finish(work.start(source, ""))
        fibers = load_fibers(path, **loading)
        work.grid = fibers.grid if "reference" in loading else None
        stem = re.sub(f"(?i){re.escape(suffix_of(path) or '')}$", "", path.name)
        return work.finish(work.start(fibers, _telling_name(path, stem)))


def run_scan(
    dwi: PathLike | None, out: PathLike, job: Job, tracking: Mapping[str, Any] | None = None
) -> Segmentation:
    """``tracking`` holds keywords of `track`. Without a scan, the sample is written and used."""
    from fibseg.workflow.tracking import TRACKS, track_scan, write_tracking

    options = dict(tracking or {})
    files = {name: options.pop(name, None) for name in _SCAN_FILES}
    settings = TrackingSettings(**options)
    with staged_folder(out) as scratch, collect_warnings() as warnings:
        work = _Work(job, scratch, Path(out), warnings)
        scan = work.write_sample() if dwi is None else Path(dwi)
        if work.lesion_files:
            work.check_lesions(load_grid(scan))
        tracked = track_scan(scan, **files, settings=settings)
        images = write_tracking(tracked, scratch, prefix=job.prefix) | {"dwi": scan}
        if len(tracked.fibers):
            segmentation = work.start(tracked.fibers, _telling_name(scan, image_stem(scan)))
            segmentation.details["tracking"] = settings.model_dump()
            segmentation.images = images
            work.finish(segmentation)
    if not len(tracked.fibers):
        (Path(out) / f"{job.prefix}{TRACKS}").unlink(missing_ok=True)  # of other maps, if any
        raise InputError(f"{tracked.warnings[-1]}; only the maps were written to {out}")
    for role, image in segmentation.images.items():
        if image.is_relative_to(scratch):
            segmentation.images[role] = Path(out).resolve() / image.relative_to(scratch)
    return segmentation


def is_corrected(case: Path) -> bool:
    """Tell whether a case file holds more than a command put there, or cannot be read."""
    try:
        summary = read_summary(case)
        steps = [step["description"] for step in summary["history"][1 : summary["position"] + 1]]
        return steps != summary["details"].get(_AS_WRITTEN)
    except (InputError, LookupError, TypeError):
        return True


class _Work:
    """One job under way. It reads its small inputs first, so that a fault in them costs no wait."""

    def __init__(self, job: Job, scratch: Path, out: Path, warnings: list[str]) -> None:
        self.job, self.scratch, self.out, self.warnings = job, scratch, out, warnings
        self.settings = {key: value for key, value in job.settings.items() if value is not None}
        if "n_points" in job.settings:  # here None is a choice
            self.settings["n_points"] = job.settings["n_points"]
        Segmentation([[(0, 0, 0), (1, 0, 0)]], **self.settings)
        if isinstance(job.links, str | os.PathLike):
            read_rows(job.links)
        self.extras = [kind for kind in checked_kinds(job.export) if kind != "case"]
        self.map_sources = named_maps(job.maps)
        self.maps = read_maps(self.map_sources)
        lesions = [job.lesions] if isinstance(job.lesions, str | os.PathLike) else job.lesions
        self.lesion_files = list(lesions)
        self.lesions = [_lesion(path) for path in self.lesion_files]
        self.grid: Grid | None = None  # of masks and density maps, if the user chose one
        if "fa" in self.maps:
            self.check_lesions(self.maps["fa"].grid)

    def check_lesions(self, scan: Grid) -> None:
        for path, lesion in zip(self.lesion_files, self.lesions, strict=False):
            assert isinstance(lesion.shape, Volume)
            refuse_outside(lesion.shape, scan, path)

    def write_sample(self) -> Path:
        from fibseg_samples.phantom import write_phantom

        scan = write_phantom(self.scratch / "sample")
        self.lesions = self.lesions or [_lesion(scan.with_name("lesion.nii.gz"))]
        return scan

    def start(self, fibers: Any, name: str) -> Segmentation:
        links = self._links(len(fibers))
        segmentation = Segmentation(fibers, **self.settings)
        segmentation.add_links(links)
        segmentation.name = name
        return segmentation

    def reopen(self, path: Path) -> Segmentation:
        segmentation = Segmentation.load(path)
        settings = dict(self.settings)
        if settings.pop("n_points", segmentation.n_points) != segmentation.n_points:
            raise InputError(f"{path}: a case keeps its n_points; start from the tractogram")
        for key in ("method", "distance", "consensus", "threshold", "min_size"):
            if key in settings:
                setattr(segmentation, key, settings[key])
        segmentation.add_links(self._links(len(segmentation.fibers)))
        return segmentation

    def finish(self, segmentation: Segmentation, continues: Path | None = None) -> Segmentation:
        job, prefix = self.job, self.job.prefix
        self._attach(segmentation)
        if job.prepare is not None:
            job.prepare(segmentation)
        maps = case_maps(segmentation, self.maps)
        segmentation.warnings += [w for w in self.warnings if w not in segmentation.warnings]
        save_fibers(grouped_fibers(segmentation), self.scratch / f"{prefix}bundles.trx")
        what = ["tables", "report", *self.extras]
        measures = write_exports(
            segmentation,
            self.scratch,
            what,
            maps=maps,
            grid=self.grid,
            pictures=job.pictures,
            prefix=prefix,
        )
        warn_of_results(measures, self.scratch, self.out, prefix)
        if continues is None:
            segmentation.details[_AS_WRITTEN] = segmentation.history
        self._keep_corrected_case(continues)
        segmentation._snapshot().save(self.scratch / f"{prefix}{CASE}", final_folder=self.out)
        if not (self.scratch / (picture := f"{prefix}bundles.png")).exists():
            (self.out / picture).unlink(missing_ok=True)  # it would show other bundles
        return segmentation

    def _links(self, fibers: int) -> Links:
        links = self.job.links
        if isinstance(links, str | os.PathLike):
            return load_links(links, fibers)
        return Links(() if links is None else links)

    def _attach(self, segmentation: Segmentation) -> None:
        segmentation.name = self.job.name or segmentation.name
        replaced = {lesion.name for lesion in self.lesions}
        kept = [r for r in segmentation.regions if r.role != "lesion" or r.name not in replaced]
        segmentation.regions = (*kept, *self.lesions)
        for name, source in self.map_sources.items():
            if not isinstance(source, Volume):
                segmentation.images[name] = Path(source).resolve()
                if name not in segmentation.details.setdefault("maps", []):
                    segmentation.details["maps"].append(name)

    def _keep_corrected_case(self, continues: Path | None) -> None:
        case = self.out / f"{self.job.prefix}{CASE}"
        if case.is_file() and not (continues and case.samefile(continues)) and is_corrected(case):
            names = (f"{case.stem}-earlier-{number}{SUFFIX}" for number in count(1))
            name = next(name for name in names if not (self.out / name).exists())
            shutil.copyfile(case, self.scratch / name)
            warn(f"{case} had been corrected, so it is kept as {name}")


def _lesion(path: PathLike) -> Region:
    return Region(cropped(load_mask(path)), role="lesion", name=image_stem(path))


def _telling_name(path: Path, stem: str) -> str:
    """Files with names such as dwi.nii.gz are told apart by their folder."""
    plain = stem.lower() in ("", "dwi", "dti", "data", "tracks", "fibers", "bundles")
    return path.resolve().parent.name if plain else stem
