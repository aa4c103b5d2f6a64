"""The report's plots and slices, as data URIs. They hold no text of the user's."""

import base64
import io
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from fibseg.case import Segmentation
from fibseg.data.volume import Volume
from fibseg.render.anatomy import PLANES, cut, to_bytes, window
from fibseg.render.camera import side_letters
from fibseg.render.marks import Body
from fibseg.render.sections import fiber_lines, mark_lines
from fibseg.render.strands import Strands, bundle_colors, fair_sample
from fibseg.tracts.measures import BundleMeasures
from fibseg.workflow.columns import Column

_REACH_MM = 1.5
_INK = "#4a5361"


def draw_profiles(
    axes: Axes, bundles: Sequence[BundleMeasures], column: Column, *, ink: str, shade: float = 1
) -> None:
    """Plot one bundle, or a left and its dashed right: the mean, in a band of one SD."""
    first = bundles[0].profile
    for bundle, style in zip(bundles, ("-", "--"), strict=False):
        if first is None or bundle.profile is None:
            continue
        along = first if bundle is bundles[0] else bundle.profile.mirroring(first)
        mean, sd = (part[column.map] * column.scale for part in (along.mean, along.sd))
        x, color = np.linspace(0, 100, len(mean)), tuple(shade * np.array(to_rgb(bundle.color)))
        axes.fill_between(x, mean - sd, mean + sd, color=color, alpha=0.16, linewidth=0)
        axes.plot(x, mean, style, color=color, linewidth=1.4)
    start, end = first.ends if first else ("", "")
    if len(bundles) > 1 and start == "left":  # the left bundle's left end is its lateral one
        start, end = "lateral", "medial"
    axes.set_xlim(0, 100)
    axes.set_xticks((0, 50, 100), (start, "50%", end))
    for label, side in zip(axes.get_xticklabels(), ("left", "center", "right"), strict=True):
        label.set_horizontalalignment(side)  # type: ignore[arg-type]
    axes.locator_params(axis="y", nbins=4)
    axes.tick_params(colors=ink, labelsize=7.5, length=2)
    axes.grid(axis="y", color=ink, alpha=0.15, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(ink)


def profile_row(bundles: Sequence[BundleMeasures], columns: Sequence[Column]) -> str:
    """Plot up to three maps side by side, each in a third of the width."""
    figure = Figure((7.5, 1.35))
    for place, column in enumerate(columns):
        axes = figure.add_axes(((place + 0.16) / 3, 0.16, 0.8 / 3, 0.8))
        draw_profiles(axes, bundles, column, ink=_INK, shade=0.75)
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return _uri("svg+xml", stream)


def slices(
    segmentation: Segmentation,
    labels: Collection[int],
    anatomy: Volume,
    point: np.ndarray,
    *,
    radiological: bool,
) -> str:
    """Draw three planes through a point, with the lesions and the nearby steps of these bundles."""
    figure = slice_figure(segmentation, labels, anatomy, point, radiological=radiological)
    stream = io.BytesIO()
    figure.savefig(stream, format="jpeg", dpi=200, pil_kwargs={"quality": 92, "subsampling": 0})
    return _uri("jpeg", stream)


def slice_figure(
    segmentation: Segmentation,
    labels: Collection[int],
    anatomy: Volume,
    point: np.ndarray,
    *,
    radiological: bool,
) -> Figure:
    fibers, own = segmentation.fibers, segmentation.labels
    strands = Strands(fibers, fair_sample(own, fibers.usable & np.isin(own, list(labels))))
    colors = bundle_colors(own[strands.numbers], segmentation.bundles)
    rgba = strands.paint(colors, np.ones(len(colors), bool))
    lesions = [Body.of(region) for region in segmentation.regions if region.role == "lesion"]
    limits = window(anatomy.data)
    center, span = _field(anatomy, limits)
    figure = Figure((9, 9 * 0.328))
    for place, axis in enumerate((2, 1, 0)):
        axes = figure.add_axes((place * 0.336, 0, 0.328, 1), facecolor="black")
        shown = [other for other in range(3) if other != axis]
        values, points = cut(anatomy, axis, point[axis])
        pixels = np.broadcast_to(to_bytes(values, limits), (*values.shape[:2], 3)).swapaxes(0, 1)
        half = anatomy.grid.voxel_size.min() / 2
        (left, bottom), (right, top) = points[0, 0, shown] - half, points[-1, -1, shown] + half
        axes.imshow(
            pixels, origin="lower", extent=(left, right, bottom, top), interpolation="bilinear"
        )
        for (ends, inks), width, alpha in (
            (fiber_lines(strands, rgba, axis, point[axis], _REACH_MM), 0.6, 0.8),
            (mark_lines(lesions, axis, point[axis], _REACH_MM), 1.2, 1.0),
        ):
            lines = LineCollection(list(ends[..., shown]), colors=inks / 255, linewidths=width)
            lines.set(alpha=alpha, capstyle="round")
            axes.add_collection(lines)
        sign = -1 if radiological or axis == 0 else 1  # a sagittal slice faces left
        axes.set_xlim(*(center[shown[0]] + sign * span * np.array([-0.5, 0.5])))
        axes.set_ylim(*(center[shown[1]] + span * np.array([-0.5, 0.5])))
        axes.set(xticks=(), yticks=())
        across, up = sign * np.eye(3)[shown[0]], np.eye(3)[shown[1]]
        edges = {(0.04, 0.5): -across, (0.96, 0.5): across, (0.5, 0.96): up, (0.5, 0.04): -up}
        for (x, y), direction in edges.items():
            letter = side_letters(direction, sides_known=fibers.sides_known)
            _write(axes, x, y, letter, color="#e8d98a", size=10, weight="bold", ha="center")
        where = f"{PLANES[axis].capitalize()}, {'xyz'[axis]} = {point[axis]:z.0f} mm".replace(
            "-", "−"
        )
        _write(axes, 0.03, 0.04, where, color="#aab2bf", size=7.5)
    return figure


def photos(path: Path, parts: int) -> list[str]:
    """Return the views that a picture holds side by side."""
    with Image.open(path) as image:
        views = np.array_split(np.asarray(image.convert("RGB")), parts, axis=1)
    streams = [io.BytesIO() for _ in views]
    for view, stream in zip(views, streams, strict=True):
        Image.fromarray(view).save(stream, "JPEG", quality=90, subsampling=0)
    return [_uri("jpeg", stream) for stream in streams]


def _field(anatomy: Volume, limits: tuple[float, float]) -> tuple[np.ndarray, float]:
    """Return the centre and the side of a cube around what is not dark."""
    bright = to_bytes(anatomy.data[::2, ::2, ::2], limits) > 25
    voxels = 2 * np.argwhere(bright.reshape(*bright.shape[:3], -1).any(axis=-1))
    points = anatomy.grid.to_world(
        voxels if len(voxels) else np.array([(0, 0, 0), anatomy.grid.shape])
    )
    low, high = points.min(axis=0), points.max(axis=0)
    return (low + high) / 2, 1.16 * float((high - low).max()) + 4


def _write(axes: Axes, x: float, y: float, text: str, **style: object) -> None:
    axes.text(x, y, text, transform=axes.transAxes, va="center", **style)  # type: ignore[arg-type]


def _uri(kind: str, stream: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
