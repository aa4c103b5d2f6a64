"""The report's font, and text on its pictures."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from fibseg.workflow.report.document import Label

_LIGHT = "#dfe4ec"


def font_file(*, bold: bool = False) -> str:
    """Return DejaVu Sans, which matplotlib brings, and which has most alphabets."""
    return str(Path(matplotlib.get_data_path(), "fonts/ttf", f"DejaVuSans{'-Bold' * bold}.ttf"))


def write_on(
    image: Image.Image,
    place: tuple[float, float],
    text: str,
    anchor: str,
    *,
    color: str = _LIGHT,
    size: float = 0.036,
    bold: bool = False,
) -> None:
    """Write with a black rim. The place and the size are shares of the picture's."""
    ImageDraw.Draw(image).text(
        (place[0] * image.width, place[1] * image.height),
        " ".join(text.split()),
        color,
        _font(round(size * image.height), bold),
        anchor,
        stroke_width=2,
        stroke_fill="black",
    )


def with_key(image: Image.Image, labels: Sequence[Label], remark: str) -> Image.Image:
    """Return a wide picture with a key to its colours beneath it."""
    size, across = image.width // 110, 4
    line, font = round(1.45 * size), _font(size, False)
    down = -(-len(labels) // across)
    whole = Image.new("RGB", (image.width, image.height + line * (down + 1 + bool(remark))))
    whole.paste(image)
    draw = ImageDraw.Draw(whole)
    for place, label in enumerate(labels):
        x, y = size + place // down * image.width / across, image.height + line * (place % down + 1)
        draw.rectangle((x, y - size / 2, x + size, y + size / 2), label.swatch)
        # The end is kept, since it names the side and any doubt.
        text = label.text if len(label.text) < 52 else f"{label.text[:22]}…{label.text[-28:]}"
        draw.text((x + 1.5 * size, y), text, _LIGHT, font, "lm")
    draw.text((size, image.height + line * (down + 1)), remark, _LIGHT, font, "lm")
    return whole


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(bold=bold), size)
