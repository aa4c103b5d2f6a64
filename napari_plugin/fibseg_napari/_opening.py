"""Opening scans, tractograms, cases and images into a workspace."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io import tractograms
from fibseg.io.dicom import is_dicom
from fibseg.io.images import image_stem, is_dwi, is_image, load_grid, load_volume
from fibseg.io.tractograms.box import check_overlap
from fibseg_napari import _dialogs
from fibseg_napari._alignment import placed
from fibseg_napari._layers import MASK_OF_CASE, layer_arguments
from fibseg_napari._roles import TRACKED, role_of, title_of
from fibseg_napari._workspace import Workspace

CASE_SUFFIX = ".fibseg"

_MOST_MASK_VALUES = 8

Then = Callable[[], object] | None


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() in (CASE_SUFFIX, ".bval", ".bvec"):
        return path.suffix.lower()[1:]
    if tractograms.is_tractogram(path):
        return "tractogram"
    if is_image(path) or is_dicom(path):
        return "scan" if is_dwi(path) else "image"
    return None


def open_paths(
    workspace: Workspace, paths: Sequence[Path], *, space: str | None = None, ask: bool = True
) -> None:
    """Open one case, one scan or several tractograms, and then the images that go with them."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        found.setdefault(kind_of(path) or "tractogram", []).append(
            path
        )  # loading says what is wrong
    cases, scans, tracts, images = (
        found.get(kind, []) for kind in ("fibseg", "scan", "tractogram", "image")
    )
    tables: dict[str, Path] = {kind: found[kind][0] for kind in ("bval", "bvec") if kind in found}
    if len(cases) + bool(tracts) > 1 or len(scans) > 1:
        names = ", ".join(path.name for path in (*cases, *scans, *tracts))
        workspace.refuse(f"{names}: a window holds one case; open one of them")
    elif cases or tracts:
        reference = [] if cases else (scans + images)[:1]
        then = partial(open_images, workspace, scans + images, checked=reference)
        if cases:
            _open_case(workspace, cases[0], then)
        else:
            _open_tractograms(workspace, tracts, space, ask, then, reference)
    elif scans:
        open_scan(workspace, {"dwi": scans[0], **tables}, partial(open_images, workspace, images))
    elif images:
        open_images(workspace, images)
    elif tables:
        workspace.refuse(f"{paths[0]}: a gradient table holds no image; open the scan beside it")


def open_scan(workspace: Workspace, files: Mapping[str, Path], then: Then = None) -> None:
    """Track a scan with the panel's settings. ``files`` are keywords of `track_scan`."""
    if workspace.may_discard():
        workspace.scan_chosen.emit(dict(files))
        track(workspace, lambda: files, then)


def track(
    workspace: Workspace,
    find_files: Callable[[], Mapping[str, Path]],
    then: Then = None,
    name: str = "",
) -> None:
    """Track the scan whose files ``find_files`` gives, off the GUI thread, and open the result."""
    options = dict(workspace.tracking_options)

    def work() -> tuple[Any, ...]:
        from fibseg.workflow.tracking import track_scan, write_tracking

        settings, files = TrackingSettings(**options), find_files()
        tracking = track_scan(**files, settings=settings)
        paths = write_tracking(tracking, workspace.storage.new_folder()) | {"dwi": files["dwi"]}
        seg = Segmentation(tracking.fibers) if len(tracking.fibers) else None
        if seg is not None:
            seg.name = name or _case_name(files["dwi"])
            seg.details["tracking"] = settings.model_dump()
        return seg, files, tracking.maps, paths

    def done(result: tuple[Any, ...]) -> None:
        seg, files, maps, paths = result
        again = workspace.image_paths.get("dwi") == files["dwi"]
        _show(workspace, seg, files["dwi"], maps, paths, keeps_images=again)
        workspace.scan_chosen.emit(dict(files))
        if then:
            then()

    workspace.run("Tracking", work, done)


def open_fibers(workspace: Workspace, name: str, load: Callable[[], Fibers]) -> None:
    def work() -> Segmentation:
        seg = Segmentation(load())
        seg.name = name
        return seg

    if workspace.may_discard():
        workspace.run("Clustering", work, lambda seg: workspace.open_segmentation(seg))


def open_images(workspace: Workspace, paths: Sequence[Path], checked: Sequence[Path] = ()) -> None:
    """Add images and masks. Those in ``checked`` were already compared with the fibers."""
    for path in paths:
        workspace.run(
            f"Reading {path.name}",
            partial(_read_image, workspace, path, path in checked),
            partial(_show_image, workspace, path),
        )


def load_images(images: Mapping[str, Path]) -> dict[str, Volume]:
    return {role: load_volume(path) for role, path in images.items() if role != "dwi"}


def _open_case(workspace: Workspace, path: Path, then: Callable[[], object]) -> None:
    def work() -> tuple[Segmentation, dict[str, Volume]]:
        seg = Segmentation.load(path)
        return seg, load_images(seg.images)

    def done(result: tuple[Segmentation, dict[str, Volume]]) -> None:
        workspace.open_segmentation(result[0], source=path, volumes=result[1])
        then()
        workspace.run("Preparing the fibers", result[0].prepare)

    if workspace.may_discard():
        workspace.run(f"Opening {path.name}", work, done)


def _open_tractograms(
    workspace: Workspace,
    paths: Sequence[Path],
    space: str | None,
    ask: bool,
    then: Callable[[], object],
    reference: Sequence[Path],
) -> None:
    spaces: dict[Path, str | None] = {}
    for path in filter(tractograms.needs_space, paths):
        spaces[path] = space if space or not ask else _dialogs.ask_space(path)
        if spaces[path] == _dialogs.CANCEL:
            return
    waiting = workspace.anatomy if workspace.segmentation is None else None
    too_large: list[tractograms.TooLarge] = []

    def work(sample: int | None) -> tuple[Any, ...]:
        grid = load_grid(reference[0]) if reference else waiting and waiting.grid
        try:
            parts = [
                tractograms.load_fibers(p, space=spaces.get(p), reference=grid, sample=sample)
                for p in paths
            ]
        except tractograms.TooLarge as error:
            too_large.append(error)
            raise
        try:
            seg = Segmentation(reduce(Fibers.extended, parts))
        except InputError as error:
            raise InputError(f"{paths[0]}: {error}") from error
        seg.name = ", ".join(map(_case_name, paths))
        maps = _maps_beside(paths[0])
        return seg, paths[0], load_images(maps), maps

    def done(result: tuple[Any, ...]) -> None:
        _show(workspace, *result)
        then()

    def failed(message: str) -> None:
        if too_large and ask and _dialogs.ask_sample(message, sample := too_large.pop().sample):
            workspace.run(f"Opening a sample of {paths[0].name}", partial(work, sample), done)

    if not all(map(tractograms.is_tractogram, paths)) or workspace.may_discard():
        workspace.run(f"Opening {paths[0].name}", partial(work, None), done, failed)


def _show(
    workspace: Workspace,
    seg: Segmentation | None,
    source: Path,
    volumes: Mapping[str, Volume],
    paths: Mapping[str, Path],
    *,
    keeps_images: bool = False,
) -> None:
    """Open a new case. Images that waited for one stay; those of another case go with it."""
    waited = workspace.segmentation is None and workspace.source is None
    kept = dict(workspace.volumes) if waited or keeps_images else {}
    kept_paths = {role: path for role, path in workspace.image_paths.items() if role in kept}
    earlier = workspace.warnings if waited else []
    if seg is not None:
        seg.images = kept_paths | dict(paths)
        seg.warnings.extend(earlier)
        if keeps_images and (old := workspace.segmentation) and "alignment" in old.details:
            seg.details["alignment"] = old.details["alignment"]
    workspace.open_segmentation(seg, source=source, volumes=kept | dict(volumes))
    if seg is None:
        workspace.add_volumes({}, kept_paths | dict(paths))


def _maps_beside(path: Path) -> dict[str, Path]:
    """Return the maps that `fibseg track` wrote along with this file."""
    if not path.name.endswith("tracks.trx"):
        return {}
    prefix = path.name.removesuffix("tracks.trx")
    places = {role: path.with_name(f"{prefix}{role}.nii.gz") for role in TRACKED}
    return {role: place for role, place in places.items() if place.is_file()}


def _case_name(path: Path) -> str:
    """Return the file's name, or its folder's where every case's file has that name."""
    stem = image_stem(path).removesuffix(tractograms.suffix_of(path) or "")
    common = stem.lower() in ("dwi", "dti", "data", "tracks", "bundles", "fibers")
    return path.resolve().parent.name if common else stem


def _read_image(workspace: Workspace, path: Path, checked: bool) -> tuple[str | None, Volume]:
    """Return the image with its role, or with None if it is a mask."""
    role, volume = role_of(path), load_volume(path)
    report(f"Reading {path.name}", 1.0)
    if is_dwi(path):
        role, volume = "dwi mean", Volume(volume.data.mean(axis=3, dtype=np.float32), volume.affine)
    elif volume.data.shape[3:] not in ((), (3,)) and role != "tensor":
        raise InputError(
            f"{path}: {volume.data.shape[3]} volumes are too few for a diffusion scan, which has "
            "7 or more, and too many for an image; choose the whole scan or one volume"
        )
    elif volume.data.ndim == 3:
        values = np.nan_to_num(volume.data)
        if len(distinct := np.unique(values)) <= _MOST_MASK_VALUES:
            numbered = np.searchsorted(distinct[distinct != 0], values) + 1
            labels = Volume(np.where(values != 0, numbered, 0).astype(np.uint8), volume.affine)
            if not labels.data.any():
                warn(f"{path.name}: every voxel is 0")
            return None, placed(workspace, labels)
    if workspace.segmentation is not None and not checked:
        check_overlap(workspace.segmentation.fibers, volume.grid, path.name)
    taken = role in TRACKED and workspace.image_paths.get(role, path) != path
    return f"{image_stem(path)} (file)" if taken else role, volume


def _show_image(workspace: Workspace, path: Path, result: tuple[str | None, Volume]) -> None:
    role, volume = result
    if role is None:
        data, place = layer_arguments(volume, order=0)
        workspace.viewer.add_labels(
            data, name=image_stem(path), metadata={MASK_OF_CASE: True}, **place
        )
        workspace.say(f"{path.name} is a mask. Under Regions, Mask… makes it a lesion or a region.")
        return
    workspace.add_volumes({role: volume}, {} if role == "dwi mean" else {role: path})
    if role not in ("tensor", "v1", "mask"):
        workspace.show_anatomy(role)
    if role not in TRACKED and role != "dwi mean" and "b0" in workspace.volumes:
        workspace.say(f"Check under Anatomy that {title_of(role)} fits the scan, or align it.")
