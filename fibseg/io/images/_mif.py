"""MRtrix3's images, with the gradient table that they may hold."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from nibabel.orientations import inv_ornt_aff

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.gradients import GradientTable
from fibseg.io.images._header import Header, StatedAffine, opened, read_values, scaled, spans_space

SUFFIXES = (".mif", ".mif.gz")

_MAX_HEADER_BYTES = 1 << 20


def read_header(path: Path) -> Header:
    fields = _fields(path)

    def numbers(key: str) -> np.ndarray:
        return np.loadtxt(fields[key], delimiter=",", ndmin=2)

    sizes = tuple(int(size) for size in numbers("dim")[0])
    layout = [word.strip() for word in fields["layout"][0].split(",")]
    if len(sizes) < 3:
        raise InputError(
            f"the image has {len(sizes)} axes",
            about=path,
            way_out="choose a 3D or 4D one",
            kind=Kind.UNREADABLE,
        )
    ranks = np.array([abs(int(word)) for word in layout])
    backwards = np.array([word.startswith("-") for word in layout])
    stored = np.argsort(ranks)  # the axes as they lie in the file, the fastest first
    # The spatial axes keep the file's order and direction, as in mrconvert's NIfTI of it.
    axes = [*stored[stored < 3], *range(3, len(sizes))]
    voxel_size = numbers("vox")[0, :3]
    affines = {}
    if "transform" in fields:
        affine = np.vstack([numbers("transform")[:3] * [*voxel_size, 1], [0, 0, 0, 1]])
        change = np.c_[np.argsort(axes[:3]), np.where(backwards[:3], -1, 1)]
        if spans_space(affine):
            affines["transform"] = StatedAffine(affine @ inv_ornt_aff(change, sizes[:3]))
    table = None
    if "dw_scheme" in fields:
        scheme = numbers("dw_scheme")
        table = GradientTable(scheme[:, 3], scheme[:, :3], np.eye(3))
    data_file, offset = fields["file"][0].split()
    if data_file != ".":
        raise InputError(
            "its values lie in another file",
            about=path,
            way_out="join them with mrconvert",
            kind=Kind.UNREADABLE,
        )

    def read(into: np.ndarray | None) -> np.ndarray:
        shape, kind = tuple(sizes[axis] for axis in stored), fields["datatype"][0].lower()
        order = np.argsort(stored)[axes]
        flipped = tuple(axis for axis in range(3, len(sizes)) if backwards[axis])
        if kind == "bit":
            count = int(np.prod(shape))
            packed = read_values(path, int(offset), np.dtype(np.uint8), ((count + 7) // 8,))
            values = np.unpackbits(packed, count=count).reshape(shape, order="F")
        else:
            into = None if into is None else np.flip(into, flipped).transpose(np.argsort(order))
            values = read_values(path, int(offset), _dtype(kind, path), shape, into)
        values = np.flip(values.transpose(order), flipped)
        intercept, slope = numbers("scaling")[0] if "scaling" in fields else (0, 1)
        return scaled(values, slope, intercept)

    return Header(tuple(sizes[a] for a in axes), voxel_size[axes[:3]], affines, read, table)


def _fields(path: Path) -> dict[str, list[str]]:
    with opened(path) as stream:
        text, end, _ = stream.read(_MAX_HEADER_BYTES).partition(b"\nEND")
    if not (text.startswith(b"mrtrix image") and end):
        raise InputError(
            "not an MRtrix image, despite its name",
            about=path,
            way_out="copy or convert it again",
            kind=Kind.UNREADABLE,
        )
    fields = defaultdict(list)
    for line in text.decode("latin-1").splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()].append(value.strip())
    return dict(fields)


def _dtype(kind: str, path: Path) -> np.dtype:
    if not (match := re.fullmatch(r"(u?int(?:8|16|32|64)|float(?:32|64))(le|be)?", kind)):
        raise InputError(
            f"values of type {kind[:20]!r} are not read",
            about=path,
            way_out="save real numbers",
            kind=Kind.UNREADABLE,
        )
    return np.dtype(match[1]).newbyteorder(">" if match[2] == "be" else "<")
