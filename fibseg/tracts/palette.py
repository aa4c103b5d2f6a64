"""A bundle's colour follows from its id, so an id is chosen to look unlike its neighbours."""

import colorsys

import numpy as np

_GOLDEN = 0.6180339887
_SHADES = ((0.85, 1.0), (0.62, 0.95), (0.95, 0.78))  # saturation and value
# The hue circle without pure red, which marks lesions, and yellow, which marks picked fibers.
_SHARES, _HUES = (0, 0.1, 0.1001, 1), (0.05, 0.1, 0.2, 0.93)
_CHOICES = 13


def color_of(bundle_id: int) -> str:
    hue = float(np.interp(bundle_id * _GOLDEN % 1, _SHARES, _HUES))
    channels = colorsys.hsv_to_rgb(hue, *_SHADES[bundle_id % len(_SHADES)])
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def distinct_id(first_free: int, neighbours: np.ndarray) -> int:
    """Return one of the next free ids, whose hue is far from the neighbours', nearest first."""
    choices = first_free + np.arange(_CHOICES)
    gaps = np.abs(((choices[:, None] - neighbours) * _GOLDEN + 0.5) % 1 - 0.5)
    leeway = 1 + np.arange(len(neighbours)) / 2
    return int(choices[(gaps * leeway).min(axis=1, initial=1).argmax()])
