"""Segmentations of one image, as NIfTI or PNG files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_file
from fibseg.io.images import is_image, load_volume, save_volume, states_sides

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class LabelImages:
    """``grid`` is None for PNG files, whose colours are in a ``palette`` or in ``channels``."""

    images: list[np.ndarray]
    names: list[str]
    grid: Grid | None = None
    sides_known: bool = True
    palette: list[int] | None = None
    channels: int = 1
    transparent: bool = False  # then 0 is no colour, and a colour's label is one higher


def is_label_image(path: PathLike) -> bool:
    return is_image(path) or Path(path).suffix.lower() == ".png"


def load_label_images(paths: Sequence[PathLike], like: LabelImages | None = None) -> LabelImages:
    """Read segmentations onto the grid of ``like``, else of the first. A 4D file holds several."""
    images, names = (like.images[:1], like.names[:1]) if like else ([], [])
    grid = like.grid if like else None
    first_png = None
    sides_known = like.sides_known if like else not is_image(paths[0]) or states_sides(paths[0])
    for done, path in enumerate(map(Path, paths)):
        report("Reading segmentations", done / len(paths))
        if not is_label_image(path) or (images and is_image(path) != (grid is not None)):
            raise InputError(
                "segmentations must be all NIfTI or all PNG files", about=path, kind=Kind.MISMATCH
            )
        if is_image(path):
            if grid and states_sides(path) != sides_known:
                raise InputError(
                    f"of this and {names[0]}, only one has an orientation, so left and right may "
                    "differ",
                    about=path,
                    way_out="save both with the header of the image that they segment",
                    kind=Kind.MISMATCH,
                )
            volume = _whole_numbers(path, load_volume(path, orientation="unknown"))
            grid = grid or volume.grid
            if not sides_known and not grid.matches(volume.grid):
                raise InputError(
                    f"has no orientation and another grid than {names[0]}",
                    about=path,
                    way_out="save both with the header of the image that they segment",
                    kind=Kind.MISMATCH,
                )
            data = _on_grid(path, volume, grid)
            found = list(np.moveaxis(data, 3, 0)) if data.ndim == 4 else [data]
        else:
            png = _load_png(path)
            found, first_png = png.images, first_png or png
            if images and found[0].shape != images[0].shape:
                raise InputError(
                    f"has {found[0].shape} pixels and {names[0]} has {images[0].shape}",
                    about=path,
                    way_out="give segmentations of one image",
                    kind=Kind.MISMATCH,
                )
        images += found
        names += [path.name + f" #{n + 1}" * (len(found) > 1) for n in range(len(found))]
    first = int(like is not None)
    stored = first_png or LabelImages([], [], grid, sides_known)
    return replace(stored, images=images[first:], names=names[first:])


def save_label_image(labels: np.ndarray, like: LabelImages, path: PathLike) -> None:
    check_output(like, path)
    if like.grid:
        save_volume(Volume(labels, like.grid.affine), path, sides_known=like.sides_known)
        return
    # A value that stands for a colour of the inputs is written as that colour.
    in_colour = like.channels > 1 and (
        labels.max() >= 2**16 or np.isin(np.unique(labels), like.images).all()
    )
    if in_colour:
        codes = (labels - like.transparent).clip(min=0)
        planes = [codes >> 8 * channel & 255 for channel in range(like.channels)]
        planes += [255 * (labels > 0)] * like.transparent
        image = Image.fromarray(np.dstack(planes).astype(np.uint8))
    elif labels.max() < 2**16:
        image = Image.fromarray(labels.astype(np.uint8 if labels.max() < 256 else np.uint16))
        if like.palette and labels.max() < len(like.palette) // 3:
            image.putpalette(like.palette)
    else:
        raise InputError(
            f"PNG cannot hold {labels.max():,} regions",
            about=path,
            way_out="ask for fewer",
            kind=Kind.TOO_LARGE,
        )
    with staged_file(path) as scratch:
        image.save(scratch, "PNG")


def check_output(like: LabelImages, path: PathLike) -> None:
    if not is_label_image(path) or is_image(path) != (like.grid is not None):
        suffix = ".nii.gz" if like.grid else ".png"
        raise InputError(
            "the result is an image like the inputs", about=path, way_out=f"name it *{suffix}"
        )


def _whole_numbers(path: Path, volume: Volume) -> Volume:
    if volume.data.dtype.kind != "f":
        return volume
    values = np.nan_to_num(volume.data, nan=-1)
    # Labels that a tool stored as scaled integers come back slightly off.
    if np.abs(values).max() >= 2**31 or np.abs(values - np.rint(values)).max() > 0.01:
        raise InputError(
            "holds values that are no labels",
            about=path,
            way_out="give a segmentation",
            kind=Kind.UNREADABLE,
        )
    return Volume(np.rint(values).astype(np.int32), volume.affine)


def _on_grid(path: Path, volume: Volume, grid: Grid) -> np.ndarray:
    if grid.matches(volume.grid):
        return volume.data
    covered = Volume(np.ones(volume.grid.shape, np.uint8), volume.affine).resampled(grid, order=0)
    if not covered.data.any():
        raise InputError(
            "does not overlap the first segmentation",
            about=path,
            way_out="align them first",
            kind=Kind.MISMATCH,
        )
    moved = Volume(volume.data.astype(np.int32), volume.affine).resampled(grid, order=0).data
    moved[covered.data == 0] = -1
    to_source = (np.linalg.inv(volume.affine) @ grid.affine)[:3]
    only_turned = np.allclose(to_source, np.rint(to_source), atol=1e-3) and covered.data.all()
    if not only_turned or moved.size != volume.data.size:
        warn(
            Kind.INTERPRETED, "was resampled to the grid of the first segmentation", about=path.name
        )
    return moved


def _load_png(path: Path) -> LabelImages:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            pixels = np.asarray(image).astype(np.int32)  # a palette's numbers are the labels
            palette = image.getpalette()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot be read as PNG ({cause})",
            about=path,
            way_out="check the file",
            kind=Kind.UNREADABLE,
        ) from error
    if pixels.ndim == 2:
        return LabelImages([pixels], [path.name], palette=palette)
    has_alpha = pixels.shape[2] in (2, 4)
    colors = pixels[..., : pixels.shape[2] - has_alpha]
    labels = colors @ 256 ** np.arange(colors.shape[2], dtype=np.int32)
    transparent = has_alpha and not pixels[..., -1].all()
    if transparent:
        labels = np.where(pixels[..., -1] > 0, labels + 1, 0)
    return LabelImages([labels], [path.name], channels=colors.shape[2], transparent=transparent)
