"""The key on burned slices. It covers no voxel of the anatomy."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset
from scipy import ndimage

from fibseg._base.fonts import font
from fibseg.io.dicom.writing.items import MARGIN, PATH, Item

_LEAST_WIDTH = 256  # pixels, in which a tract's name can be read
_LETTERS_ACROSS = 26  # the image's width, in heights of a letter
_MOST_ALWAYS_LISTED = 12
_OVERLAY = 0x6000


def with_colour_key(
    items: Sequence[Item], drawn: np.ndarray
) -> Callable[[np.ndarray, int], np.ndarray]:
    """Return a function that adds rows with the key below a slice, given with its number.

    ``drawn`` numbers each voxel's item from 1. Of many items, a slice lists those that it cuts.
    """
    listed = [_listed(items, rows) for rows in drawn.T]
    width = max(drawn.shape[0], _LEAST_WIDTH)
    size = round(width / _LETTERS_ACROSS)
    line = round(1.25 * size)

    @lru_cache(1)
    def key(numbers: tuple[int, ...]) -> np.ndarray:
        image = Image.new("RGB", (width, line * max(map(len, listed)) + size // 2))
        draw = ImageDraw.Draw(image)
        for row, number in enumerate(numbers):
            item, top = items[number - 1], row * line + size // 2
            # The swatch is off by one, so that the exact colour still finds the item alone.
            colour = item.colour[0] ^ 1, *item.colour[1:3]
            fill = colour if item.fibers is not None or item.kind == PATH else None
            draw.rectangle((2, top, size, top + size - 2), fill, colour)
            text = _shortened(_title(item), size, width - 2 * size)
            draw.bitmap((round(1.5 * size), top - size // 2), _lettered(text, size, "L"), "#dddddd")
        return np.asarray(image)

    def keyed(pixels: np.ndarray, index: int) -> np.ndarray:
        widened = np.pad(pixels, ((0, 0), (0, width - pixels.shape[1]), (0, 0)))
        return np.vstack([widened, key(listed[index])])

    return keyed


def overlay_key(items: Sequence[Item], drawn: np.ndarray) -> np.ndarray:
    """Return the bits that number each tract in these rows of a slice, and list the numbers."""
    image = Image.new("1", drawn.shape[::-1])
    draw, size = ImageDraw.Draw(image), max(round(drawn.shape[1] / _LETTERS_ACROSS), 8)
    tracts = [n for n in _numbers_in(drawn) if items[n - 1].fibers is not None]
    if not tracts:
        return np.asarray(image)
    # A number on a white tract would not show, so it stands beside it, at the end of a line.
    clear = ~ndimage.binary_dilation(drawn > 0, iterations=size)
    line = round(1.25 * size)
    height = min(line * len(tracts), image.height)
    is_top_freer = np.count_nonzero(drawn[:height]) < np.count_nonzero(drawn[-height:])
    top = 0 if is_top_freer else image.height - height
    clear[top : top + height] = False
    boxes = ndimage.find_objects(drawn)
    for row, number in enumerate(tracts):
        item = items[number - 1]
        text = _shortened(_title(item), size, image.width - 4)
        draw.bitmap((2, top + row * line - size * 2 // 5), _lettered(text, size, "1"), 1)
        if item.number and clear.any():
            amid = _thickest(drawn, number, boxes[number - 1], size)
            place = _nearest(clear, amid, 2 * size)
            end = place + (amid - place) * 0.6 * size / np.linalg.norm(amid - place)
            draw.line([*amid[::-1].tolist(), *end[::-1].tolist()], 1)
            draw.text(place[::-1].tolist(), str(item.number), 1, font(size), "mm")
            reach = np.array([size, 2 * size])  # two numbers side by side would read as one
            clear[tuple(map(slice, (place - reach).clip(0), place + reach))] = False
    return np.asarray(image)


def _thickest(drawn: np.ndarray, number: int, box: tuple[slice, ...], size: int) -> np.ndarray:
    """Return the pixel of an item that has the most of it around."""
    own = drawn[box] == number
    around = ndimage.uniform_filter(own, size, np.float32, mode="constant")
    place = np.unravel_index((around * own).argmax(), own.shape)
    return np.add(place, [span.start for span in box])


def _nearest(clear: np.ndarray, pixel: np.ndarray, reach: int) -> np.ndarray:
    """Return the nearest clear pixel, of which there must be one. It is sought nearby first."""
    low = (pixel - reach).clip(0)
    free = np.array(np.nonzero(clear[tuple(map(slice, low, pixel + reach + 1))])) + low[:, None]
    squares = ((free - pixel[:, None]) ** 2).sum(axis=0)
    if (squares <= reach**2).any():
        return free[:, squares.argmin()]
    return _nearest(clear, pixel, reach * 3 // 2)


@lru_cache(256)
def _lettered(text: str, size: int, mode: str) -> Image.Image:
    """Return a line of text, amid rows of twice its size. Hundreds of slices show the same."""
    image = Image.new(mode, (round(font(size).getlength(text)) + size, 2 * size))
    ImageDraw.Draw(image).text((0, size), text, "white", font(size), "lm")
    return image


def add_overlay(dataset: Dataset, bits: np.ndarray) -> None:
    """An overlay plane leaves the pixels as they are, as navigation needs them."""
    packed = np.packbits(bits, bitorder="little").tobytes()
    for element, representation, value in (
        (0x0010, "US", bits.shape[0]),
        (0x0011, "US", bits.shape[1]),
        (0x0040, "CS", "G"),
        (0x0050, "SS", [1, 1]),
        (0x0100, "US", 1),
        (0x0102, "US", 0),
        (0x1500, "LO", "Key"),
        (0x3000, "OW", packed + b"\0" * (len(packed) % 2)),
    ):
        dataset.add_new((_OVERLAY, element), representation, value)


def _listed(items: Sequence[Item], drawn: np.ndarray) -> tuple[int, ...]:
    if len(items) <= _MOST_ALWAYS_LISTED:
        return tuple(range(1, len(items) + 1))
    return tuple(_numbers_in(drawn))


def _numbers_in(drawn: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(drawn[drawn > 0])).tolist()


def _title(item: Item) -> str:
    name = " ".join(item.name.split()) + " (dotted)" * (item.kind == MARGIN)
    return f"{item.number}. " * bool(item.number) + name


@lru_cache(256)
def _shortened(text: str, size: int, width: int) -> str:
    """Take letters out of the middle, since the end names the side and any doubt."""
    short, kept = text, min(len(text), 120)
    while font(size).getlength(short) > width and (kept := kept - 1) > 2:
        short = f"{text[: kept // 3]}…{text[kept // 3 - kept :]}"
    return short
