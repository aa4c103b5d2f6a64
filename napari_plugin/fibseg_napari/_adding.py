"""Adding images and masks to the open case."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.case import TRACKED_ROLES, Segmentation, role_of
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.io.images import image_stem, is_dwi, load_mask, load_volume
from fibseg_napari import _dialogs
from fibseg_napari._asking import run_asking
from fibseg_napari._layers import MASK_OF_CASE, layer_arguments
from fibseg_napari._roles import ANATOMY_ROLES, is_shown_role, title_of
from fibseg_napari._workspace import Workspace

_MOST_MASK_VALUES = 8
_REGION_ROLES = {"Fibers pass through it": "through", "Fibers avoid it": "not-through"}


def add_images(workspace: Workspace, paths: Sequence[Path]) -> None:
    """Add images first and masks then, since a mask moves with the image that it was drawn on."""

    def done(volumes: list[Volume]) -> None:
        pairs = list(zip(paths, volumes, strict=True))
        for path, volume in pairs:
            if volume.data.dtype != _LABELS:
                _add_image(workspace, path, volume)
        for path, volume in pairs:
            if volume.data.dtype == _LABELS:
                _add_mask(workspace, path, volume)

    if paths:
        workspace.run(f"Reading {paths[0].name}", lambda: list(map(_read, paths)), done)


_LABELS = np.dtype(np.int8)


def add_lesion(workspace: Workspace, path: Path, *, split: bool = False) -> None:
    if (case := workspace.segmentation) is not None:
        work = partial(case.add_lesion, path, split=split)
        run_asking(workspace, f"Adding {path.name}", work)


def add_region(workspace: Workspace, path: Path, role: str) -> None:
    def work(case: Segmentation) -> None:
        region = Region(load_mask(path), role=role, name=image_stem(path))
        with case.step(f"Add {region.name}"):
            case.regions = (*case.regions, region)

    if workspace.segmentation is not None:
        workspace.run(f"Adding {path.name}", partial(work, workspace.segmentation))


def align(workspace: Workspace, role: str) -> None:
    if (case := workspace.segmentation) is not None:

        def work(aligned: bool = False) -> Any:
            return case.align(role, matrix=np.eye(4) if aligned else None)

        run_asking(workspace, f"Aligning {title_of(role)}", work, partial(show_fit, workspace))


def show_fit(workspace: Workspace, alignment: Any) -> None:
    view = workspace.view
    view.anatomy_role, view.check = alignment.role, "edges" * ("b0" in workspace.volumes)
    check = " Check that the orange edges of the scan follow it." * bool(view.check)
    workspace.say(f"{title_of(alignment.role)} is {alignment}.{check}")


def _read(path: Path) -> Volume:
    """Return an image as it is to be shown. A mask has its labels numbered from 1."""
    volume = load_volume(path)
    if is_dwi(path):
        return Volume(volume.data.mean(axis=3, dtype=np.float32), volume.affine)
    if volume.data.shape[3:] not in ((), (3,)) and is_shown_role(role_of(path)):
        raise InputError(
            f"{path}: {volume.data.shape[3]} volumes are too few for a diffusion scan, which has "
            "7 or more, and too many for an image; choose the whole scan or one volume"
        )
    values = np.nan_to_num(volume.data)
    if values.ndim > 3 or len(distinct := np.unique(values)) > _MOST_MASK_VALUES:
        return volume
    if not values.any():
        warn(f"{path.name}: every voxel is 0")
    numbered = np.searchsorted(distinct[distinct != 0], values) + 1
    return Volume(np.where(values != 0, numbered, 0).astype(_LABELS), volume.affine)


def _add_image(workspace: Workspace, path: Path, volume: Volume) -> None:
    case, role = workspace.segmentation, "dwi mean" if is_dwi(path) else role_of(path)

    def show(role: str) -> None:
        if role in workspace.volumes:
            workspace.view.anatomy_role = role

    if case is None:
        workspace.waiting.append(path)
        workspace.show_without_case(role, volume)
        show(role)
    elif role in ANATOMY_ROLES and "b0" in workspace.volumes:
        work = partial(case.add_anatomy, path, role=role)
        run_asking(workspace, f"Aligning {title_of(role)}", work, partial(show_fit, workspace))
    else:
        own = case.images.get(role) == path.resolve()
        if role in TRACKED_ROLES and role in case.image_roles and not own:
            role = f"{image_stem(path)} (file)"  # the case's own map is what its figures rest on
        source = volume if is_dwi(path) else path
        workspace.run(f"Adding {path.name}", partial(case.add_image, source, role=role), show)


def _add_mask(workspace: Workspace, path: Path, labels: Volume) -> None:
    if workspace.segmentation is None or not workspace.asks:
        data, place = layer_arguments(labels, order=0)
        name, metadata = image_stem(path), {MASK_OF_CASE: True}
        workspace.viewer.add_labels(data, name=name, metadata=metadata, **place)
        return
    lesions = {"A lesion": False}
    if labels.data.max() > 1:
        lesions = {"One lesion": False, "A lesion for each label": True}
    answer = _dialogs.ask(f"{path.name} is a mask. What is it?", "", [*lesions, *_REGION_ROLES])
    if answer in lesions:
        add_lesion(workspace, path, split=lesions[answer])
    elif answer:
        add_region(workspace, path, _REGION_ROLES[answer])
