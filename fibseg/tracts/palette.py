"""Colours that tell bundles apart, also for people who are red-green blind.

A loose bundle's colour follows from its id, so an id is chosen to look unlike its neighbours.
"""

import colorsys
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from itertools import product
from typing import TypeVar

import numpy as np

from fibseg.data.lesion_kinds import OEDEMA, TUMOUR

Key = TypeVar("Key")

CLEAR_DIFFERENCE = 8.0  # in hundredths of Oklab; about 2 is just visible
LESION_COLOR = "#ff3c44"
LESION_COLORS = {TUMOUR: LESION_COLOR, OEDEMA: "#ffe000", "": LESION_COLOR}
OUTLIER_COLOR = "#7b8088"

_GOLDEN = 0.6180339887
_SHADES = ((0.85, 1.0), (0.62, 0.95), (0.95, 0.78))  # saturation and value
# The hue circle without pure red and yellow, which mark lesions, oedema and picked fibers.
_SHARES, _HUES = (0, 0.1, 0.1001, 1), (0.05, 0.1, 0.2, 0.93)
_CHOICES = 13
_BLOCK = 64  # ids whose looks are worked out together

# Normal sight, protanopia and deuteranopia in linear RGB (Machado, Oliveira and Fernandes, 2009).
_SIGHTS = np.array(
    [
        np.eye(3),
        [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
        [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    ]
)
# The two matrices of Oklab (Ottosson, 2020).
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_LAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def color_of(bundle_id: int) -> str:
    """Return a loose bundle's colour. Saved cases hold only the id, so this must not change."""
    hue = float(np.interp(bundle_id * _GOLDEN % 1, _SHARES, _HUES))
    return _hex(colorsys.hsv_to_rgb(hue, *_SHADES[bundle_id % len(_SHADES)]))


def distinct_id(first_free: int, neighbours: np.ndarray) -> int:
    """Return one of the next free ids, whose colour is far from the neighbours', nearest first."""
    ids = [*range(first_free, first_free + _CHOICES), *neighbours.tolist()]
    looks = np.array([_block_looks(id_ // _BLOCK)[id_ % _BLOCK] for id_ in ids])
    leeway = 1 + np.arange(len(neighbours)) / 2
    gaps = _gaps(looks[:_CHOICES], looks[_CHOICES:]) * leeway
    return first_free + int(gaps.min(axis=1, initial=np.inf).argmax())


def differences(colors: Iterable[str]) -> np.ndarray:
    """Return how much each two colours differ, for the sight to which they differ least."""
    looks = _looks(colors)
    return _gaps(looks, looks)


def distinct_colors(colors: Mapping[Key, str], fixed: Collection[Key] = ()) -> dict[Key, str]:
    """Return colours that all differ clearly, and that are the given ones wherever possible.

    Of two that are too alike, the later gives way to the most similar colour that is free, unless
    its key is ``fixed``. Equal colours stay equal, as those of a left and a right tract are. The
    colours of lesions count as taken, so that marking one changes no other.
    """
    own = list(dict.fromkeys([*LESION_COLORS.values(), *colors.values()]))
    taken = [*LESION_COLORS.values(), *(colors[key] for key in fixed)]
    looks, kept = _looks(own), list({own.index(color) for color in taken})
    gaps = _gaps(looks, looks)
    for number in range(len(own)):
        if gaps[number, kept].min(initial=np.inf) >= CLEAR_DIFFERENCE:
            kept.append(number)
    spare, spare_looks = _spare_colors()
    room, stand_ins = _gaps(spare_looks, looks[kept]).min(axis=1, initial=np.inf), {}
    for number in (number for number in range(len(own)) if number not in kept):
        change = np.linalg.norm(spare_looks[:, 0] - looks[number, 0], axis=1)
        best = int(np.lexsort((change, -room.clip(0, CLEAR_DIFFERENCE)))[0])
        if room[best] > gaps[number, kept].min():
            stand_ins[own[number]] = spare[best]
            room = np.minimum(room, _gaps(spare_looks, spare_looks[[best]])[:, 0])
    return {key: stand_ins.get(color, color) for key, color in colors.items()}


def _hex(channels: Iterable[float]) -> str:
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _looks(colors: Iterable[str]) -> np.ndarray:
    """Return each colour as each sight sees it, in Oklab."""
    channels = bytes.fromhex("".join(color[1:] for color in colors))
    srgb = np.frombuffer(channels, np.uint8).reshape(-1, 3) / 255
    linear = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    seen = np.einsum("sij,cj->csi", _SIGHTS, linear).clip(0, 1)
    return 100 * np.cbrt(seen @ _TO_CONES.T) @ _TO_LAB.T


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first[:, None] - second, axis=-1).min(axis=-1)


@lru_cache(256)
def _block_looks(block: int) -> np.ndarray:
    return _looks(map(color_of, range(block * _BLOCK, (block + 1) * _BLOCK)))


@cache
def _spare_colors() -> tuple[list[str], np.ndarray]:
    """Return colours that show on black, and are no lesion's red, no yellow and no grey."""
    hues = np.interp(np.linspace(0, 0.9, 28), _SHARES, _HUES)
    shades = product(hues, (0.3, 0.5, 0.75, 1.0), (0.55, 0.7, 0.85, 1.0))
    colors = [_hex(colorsys.hsv_to_rgb(*shade)) for shade in shades]
    colors = [color for color, look in zip(colors, _looks(colors), strict=True) if look[0, 0] > 47]
    return colors, _looks(colors)
