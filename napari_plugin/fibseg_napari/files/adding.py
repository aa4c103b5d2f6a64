"""Adding images, lesions and regions to the open case."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation, role_of
from fibseg.data.maps import MAP_KINDS, names_activation
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.io.images import image_stem, load_segments, load_volume
from fibseg.io.scans import is_scan
from fibseg.pipeline import dicom_input
from fibseg.pipeline.dicom_lesions import add_dicom_lesions
from fibseg_napari.files.asking import run_asking
from fibseg_napari.files.functional import open_activation
from fibseg_napari.layers.geometry import MASK_OF_CASE, layer_arguments
from fibseg_napari.state.roles import ANATOMY_ROLES, is_shown_role, title_of
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs

ONE_LESION, LESION_FOR_EACH = "lesion", "lesions"

_MOST_MASK_VALUES = 16
_LESION_USES = {"One lesion": ONE_LESION, "A lesion for each label": LESION_FOR_EACH}
_REGION_USES = {"Fibers pass through it": "through", "Fibers avoid it": "not-through"}


class ImageFile(NamedTuple):
    """An image as it is to be shown. That of a mask has its ``labels`` numbered from 1."""

    path: Path
    role: str
    volume: Volume
    labels: int = 0
    is_named: bool = False  # then each label is a lesion of its own name

    @classmethod
    def read(cls, path: Path) -> "ImageFile":
        volume, role = load_volume(path), role_of(path)
        if is_scan(path):
            mean = volume.data.mean(axis=3, dtype=np.float32)
            return cls(path, "dwi mean", Volume(mean, volume.affine))
        if volume.data.shape[3:] not in ((), (3,)) and is_shown_role(role):
            raise InputError(
                f"{volume.data.shape[3]} volumes are too few for a diffusion scan, which has 7 or "
                "more, and too many for an image",
                about=path,
                way_out="choose the whole scan or one volume",
                kind=Kind.UNREADABLE,
            )
        values = np.nan_to_num(volume.data)
        if values.ndim > 3 or len(distinct := np.unique(values)) > _MOST_MASK_VALUES:
            return cls(path, role, volume)
        if not len(labels := distinct[distinct != 0]):
            warn(Kind.INTERPRETED, "every voxel is 0", about=path.name)
        numbered = np.where(values != 0, np.searchsorted(labels, values) + 1, 0).astype(np.uint8)
        return cls(
            path, role, Volume(numbered, volume.affine), len(labels), bool(load_segments(path))
        )


def add_images(workspace: Workspace, paths: Sequence[Path]) -> None:
    """Add images first and masks then, since a mask moves with the image that it was drawn on."""

    def done(files: list[ImageFile]) -> None:
        for file in sorted(files, key=lambda f: (f.labels > 0, names_activation(f.role))):
            if not file.labels:
                _add_image(workspace, file)
            elif workspace.segmentation is None or not workspace.asks:
                data, place = layer_arguments(file.volume, order=0)
                name, metadata = image_stem(file.path), {MASK_OF_CASE: True}
                workspace.viewer.add_labels(data, name=name, metadata=metadata, **place)
            else:
                add_mask(workspace, file.path, ask_use(file))

    if paths:
        workspace.run(f"Reading {paths[0].name}", lambda: list(map(ImageFile.read, paths)), done)


def ask_use(mask: ImageFile) -> str | None:
    uses = (
        _LESION_USES if mask.labels > 1 and not mask.is_named else {"A lesion": ONE_LESION}
    ) | _REGION_USES
    return uses.get(dialogs.ask(f"{mask.path.name} is a mask. What is it?", "", list(uses)) or "")


def add_lesion(workspace: Workspace, path: Path) -> None:
    """Add a mask as a lesion, asking whether several labels are its compartments."""

    def done(mask: ImageFile) -> None:
        answer: str | None = "One lesion"
        if mask.labels > 1 and not mask.is_named:
            text = f"{path.name} has {mask.labels} labels, such as a tumour and its oedema."
            answer = dialogs.ask(text, "", list(_LESION_USES))
        add_mask(workspace, path, _LESION_USES.get(answer or ""))

    workspace.run(f"Reading {path.name}", partial(ImageFile.read, path), done)


def add_mask(workspace: Workspace, path: Path, use: str | None) -> None:
    """``use`` is `ONE_LESION`, `LESION_FOR_EACH` or a region's role."""
    if (case := workspace.segmentation) is None or use is None:
        return

    if use in (ONE_LESION, LESION_FOR_EACH):
        work = partial(case.add_lesion, path, split=use == LESION_FOR_EACH)
    else:
        work = partial(case.add_lesion, path, role=use)
    run_asking(workspace, f"Adding {path.name}", work, _lesion_shower(workspace, case))


def add_series(workspace: Workspace, anatomy: Sequence[str], lesions: Sequence[str]) -> None:
    """Add DICOM series, each given as ``STUDY#N``."""
    if (case := workspace.segmentation) is None:
        return

    def add_anatomy(anatomy: str, **keywords: Any) -> Alignment:
        return dicom_input.add_dicom_anatomy(case, anatomy, **keywords)

    def add_lesions(lesion: str, **keywords: Any) -> list[Region]:
        return add_dicom_lesions(case, lesion, **keywords)

    for series in anatomy:
        done = partial(show_fit, workspace)
        run_asking(workspace, "Aligning the image", add_anatomy, done, {"anatomy": series})
    for series in lesions:
        show = _lesion_shower(workspace, case)
        run_asking(workspace, "Adding the lesion", add_lesions, show, {"lesion": series})


def align(workspace: Workspace, role: str) -> None:
    def work(aligned: bool = False, **answers: Any) -> Alignment:
        assert case is not None
        return case.align(role, matrix=np.eye(4) if aligned else None, **answers)

    if (case := workspace.segmentation) is not None:
        run_asking(workspace, f"Aligning {title_of(role)}", work, partial(show_fit, workspace))


def show_fit(workspace: Workspace, alignment: Alignment) -> None:
    workspace.say(_show_edges(workspace, alignment))


def _show_edges(workspace: Workspace, alignment: Alignment) -> str:
    """Lay the scan's edges over an aligned image, and return what to say of it."""
    view, has_edges = workspace.view, "b0" in workspace.volumes
    view.show_image(alignment.role)
    view.check = "edges" if has_edges else ""
    advice = " Check that the scan's edges follow it." if has_edges else ""
    return f"The {title_of(alignment.role)} is {alignment}.{advice}"


def centre_of(region: Region) -> np.ndarray:
    shape = region.shape
    if not isinstance(shape, Volume):
        return np.array(shape.center)
    voxels = np.argwhere(shape.data)
    return shape.grid.to_world(voxels.mean(axis=0) if len(voxels) else np.zeros(3))


def _lesion_shower(workspace: Workspace, case: Segmentation) -> Callable[[Sequence[Region]], None]:
    """Return what shows new lesions, and the fit of any image that was aligned for them."""
    known = set(case.alignments)

    def show(lesions: Sequence[Region]) -> None:
        text = f"Added {', '.join(one.name for one in lesions)}. Check its place on the slices."
        for role, alignment in case.alignments.items():
            if role not in known and alignment.fitted:
                text += f" {_show_edges(workspace, alignment)}"
        workspace.view.move_cursor(centre_of(lesions[0]))
        workspace.say(text)

    return show


def _add_image(workspace: Workspace, file: ImageFile) -> None:
    case, (path, role, volume, *_) = workspace.segmentation, file

    def show(role: str) -> None:
        if role in workspace.volumes:
            workspace.view.show_image(role)

    if case is None:
        workspace.waiting.append(path)
        workspace.show_without_case(role, volume)
        show(role)
    elif names_activation(role):
        open_activation(workspace, path)
    elif role in ANATOMY_ROLES and "b0" in workspace.volumes:
        work = partial(case.add_anatomy, path, role=role)
        run_asking(workspace, f"Aligning {title_of(role)}", work, partial(show_fit, workspace))
    else:
        source = volume if role == "dwi mean" else path
        if _is_taken(case, role, path):
            role = f"{image_stem(path)} (file)"
        workspace.run(f"Adding {path.name}", partial(case.add_image, source, role=role), show)


def _is_taken(case: Segmentation, role: str, path: Path) -> bool:
    """The case's own maps are what its figures rest on, so no other file takes their place."""
    is_own = case.images.get(role) == path.resolve()
    return role in MAP_KINDS and role in case.image_roles and not is_own
