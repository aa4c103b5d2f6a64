"""Plots of profiles. A report has dozens, and Pillow draws one far quicker than matplotlib."""

import io
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from fibseg._base.fonts import font
from fibseg.results.columns import RISK_COLORS, Column
from fibseg.results.report.document import Label, Picture
from fibseg.tracts.lesion import TOUCHES
from fibseg.tracts.measures import BundleMeasures

if TYPE_CHECKING:
    from fibseg.tracts.bands import Band

_INK = "#4a5361"
_BRIGHTEST = 184  # of 255; a lighter line fades on paper
_SMALL, _WIDE = (400, 210), (800, 290)  # printed four, and two, across a page
_LETTERS = 21  # pixels
_FINER = 2  # lines are drawn so much larger and then reduced, which smooths them

Color = str | tuple[int, ...]


class Curve(NamedTuple):
    """A map along a bundle, in the unit of its column."""

    mean: np.ndarray
    sd: np.ndarray
    color: str
    dashed: bool


def curves_of(bundles: Sequence[BundleMeasures], column: Column) -> Iterator[Curve]:
    """Yield the curve of one bundle, or of a left one and its right, mirrored and dashed."""
    first = bundles[0].profile
    for place, bundle in enumerate(bundles):
        if first is not None and bundle.profile is not None:
            along = bundle.profile.mirroring(first) if place else first
            mean, sd = (part[column.map] * column.scale for part in (along.mean, along.sd))
            yield Curve(mean, sd, bundle.color, place > 0)


def ends_of(bundles: Sequence[BundleMeasures]) -> tuple[str, str]:
    """Name the ends of those curves. A left bundle's left end is its lateral one."""
    start, end = bundles[0].profile.ends if bundles[0].profile else ("", "")
    of_pair = {"left": "lateral", "right": "medial"} if len(bundles) > 1 else {}
    return of_pair.get(start, start), of_pair.get(end, end)


def profile_picture(
    bundles: Sequence[BundleMeasures],
    column: Column,
    title: Sequence[Label],
    *,
    band: "Band | None" = None,
    point: np.ndarray | None = None,
    wide: bool = False,
) -> Picture:
    """Plot the mean in a band of one SD, or else over the controls' ``band``.

    A dotted line marks the position that is nearest to ``point``.
    """
    curves = list(curves_of(bundles, column))
    shades = [(c.mean - c.sd, c.mean + c.sd, _darkened(c.color)) for c in curves]
    if band is not None:
        shades = [(band.low * column.scale, band.high * column.scale, ImageColor.getrgb(_INK))]
    values = [*(curve.mean for curve in curves), *(edge for shade in shades for edge in shade[:2])]
    plot = _Plot(_WIDE if wide else _SMALL, np.array(values))
    for low, high, color in shades:
        plot.shade(low, high, (*color, 46))
    for first, last, _ in band.stretches if band else ():
        plot.span(first - 0.5, last + 0.5, f"{RISK_COLORS[TOUCHES]}40")
    if band is not None:
        plot.line(band.mean * column.scale, f"{_INK}99", 1)
    for curve in curves:
        plot.line(curve.mean, _darkened(curve.color), 3.5, dashed=curve.dashed)
    if point is not None and (along := bundles[0].profile):
        gaps = np.nan_to_num(np.linalg.norm(along.path - point, axis=1), nan=np.inf)
        plot.mark(int(gaps.argmin()))
    image, stream = plot.finished(ends_of(bundles)), io.BytesIO()
    image.save(stream, "PNG", compress_level=3)
    return Picture(stream.getvalue(), "png", image.size, f"Profile of {column.title}", title)


class _Plot:
    """Axes that hold these rows of values. Across them run the positions."""

    def __init__(self, size: tuple[int, int], values: np.ndarray) -> None:
        self._image = Image.new("RGB", (_FINER * size[0], _FINER * size[1]), "white")
        self._draw = ImageDraw.Draw(self._image, "RGBA")
        known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = known.min(), known.max()
        room = max(0.05 * (high - low), 0.02 * abs(high)) or 1
        self._range, self._last = (low - room, high + room), values.shape[1] - 1
        self._ticks = {tick: f"{tick:zg}".replace("-", "−") for tick in _ticks(*self._range)}
        widest = max(map(font(_LETTERS).getlength, ["0.00", *self._ticks.values()]))
        box = widest + 12, _LETTERS / 2, size[0] - 16, size[1] - 1.6 * _LETTERS
        self._left, self._top, self._right, self._bottom = (_FINER * edge for edge in box)
        for y in map(self._y, self._ticks):
            self._draw.line((self._left, y, self._right, y), f"{_INK}30", _FINER)

    def shade(self, low: np.ndarray, high: np.ndarray, color: Color) -> None:
        for run in _runs(low + high):
            self._draw.polygon([*self._points(run, low), *self._points(run[::-1], high)], color)

    def line(self, values: np.ndarray, color: Color, width: float, *, dashed: bool = False) -> None:
        for run in _runs(values):
            dashes = [run[first : first + 4] for first in range(0, len(run), 5)]
            for piece in dashes if dashed else [run]:
                self._draw.line(self._points(piece, values), color, round(_FINER * width))

    def span(self, first: float, last: float, color: Color) -> None:
        self._draw.rectangle((self._x(first), self._top, self._x(last), self._bottom), color)

    def mark(self, position: int) -> None:
        x = self._x(position)
        for y in np.arange(self._top, self._bottom - 4 * _FINER, 9 * _FINER):
            self._draw.line((x, y, x, y + 4 * _FINER), _INK, 2 * _FINER)

    def finished(self, ends: tuple[str, str]) -> Image.Image:
        axes = self._left, self._top, self._left, self._bottom, self._right, self._bottom
        self._draw.line(axes, _INK, 2 * _FINER)
        image = self._image.reduce(_FINER)
        texts = [(self._left - 14, self._y(tick), text, "rm") for tick, text in self._ticks.items()]
        texts += [(self._left, self._bottom + 8, ends[0], "la")]
        texts += [(self._right, self._bottom + 8, ends[1], "ra")]
        for x, y, text, anchor in texts:
            ImageDraw.Draw(image).text((x / _FINER, y / _FINER), text, _INK, font(_LETTERS), anchor)
        return image

    def _points(self, positions: np.ndarray, values: np.ndarray) -> list[tuple[float, float]]:
        x = np.interp(positions, (0, self._last), (self._left, self._right))
        y = np.interp(values[positions], self._range, (self._bottom, self._top))
        return list(zip(x.tolist(), y.tolist(), strict=True))

    def _x(self, position: float) -> float:
        return float(np.interp(position, (0, self._last), (self._left, self._right)))

    def _y(self, value: float) -> float:
        return float(np.interp(value, self._range, (self._bottom, self._top)))


def _ticks(low: float, high: float) -> list[float]:
    """Return two to five round values between these."""
    steps = 10 ** np.floor(np.log10((high - low) / 5)) * np.array([1, 2, 5, 10])
    step = steps[steps >= (high - low) / 5][0]
    return (step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)).tolist()


def _runs(values: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each stretch that has values."""
    known = np.flatnonzero(np.isfinite(values))
    return [run for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(run) > 1]


def _darkened(color: str) -> tuple[int, ...]:
    parts = ImageColor.getrgb(color)
    return tuple(part * _BRIGHTEST // max(*parts, _BRIGHTEST) for part in parts)
