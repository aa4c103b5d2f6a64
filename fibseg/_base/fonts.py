"""The font of the report, and of the key in DICOM slices."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont


def font_file(*, bold: bool = False) -> str:
    """Return DejaVu Sans, which matplotlib brings, and which has most alphabets."""
    package = find_spec("matplotlib")  # importing it would take longer than a small report
    assert package is not None and package.origin is not None
    return str(Path(package.origin).parent / f"mpl-data/fonts/ttf/DejaVuSans{'-Bold' * bold}.ttf")


@cache
def font(size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(bold=bold), size)
