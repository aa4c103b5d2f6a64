"""Draws a slice's layers with Pillow."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from fibseg.render.slice_layers import SliceContents, SliceLayers

Lines = list[list[tuple[float, float]]]


def slice_image(shown: SliceContents) -> Image.Image:
    """Return the picture at its fine size. Pillow smooths no line, so the caller reduces it."""
    canvas = _Canvas(shown)
    SliceLayers[Lines]().draw(canvas, shown)
    return canvas.image


class _Canvas:
    def __init__(self, shown: SliceContents) -> None:
        self.image, self._ratio = Image.new("RGB", shown.fine_size), shown.ratio
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def picture(self, pixels: np.ndarray) -> Image.Image:
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] < 3 else pixels)
        return picture.resize(self.image.size, Image.Resampling.BICUBIC)

    def outline(self, lines: Sequence[np.ndarray]) -> Lines:
        return [[(x, y) for x, y in (line * self._ratio).tolist()] for line in lines]

    def cover(self, picture: Image.Image, opacity: float) -> None:
        alpha = picture.convert("RGBA").getchannel("A")
        self.image.paste(picture, mask=alpha.point(lambda value: round(value * opacity)))

    def fill(self, outline: Lines, color: str, opacity: float) -> None:
        for line in outline:
            self._draw.polygon(line, _ink(color, opacity))

    def line(self, outline: Lines, color: str, opacity: float, width: float, dashed: bool) -> None:
        for line in outline:
            dashes = [line[first : first + 4] for first in range(0, len(line) - 1, 6)]
            for piece in dashes if dashed else [line]:
                self._draw.line(piece, _ink(color, opacity), round(width * self._ratio), "curve")


def _ink(color: str, opacity: float) -> tuple[int, ...]:
    return *ImageColor.getrgb(color)[:3], round(255 * opacity)
