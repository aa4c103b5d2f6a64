"""Text on the report's pictures."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from fibseg._base.fonts import font
from fibseg.results.report.document import Label

_LIGHT = "#dfe4ec"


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
    """Write on black, or if bold with a black rim. The place and size are shares of the image's."""
    draw, text = ImageDraw.Draw(image), " ".join(text.split())
    at = place[0] * image.width, place[1] * image.height
    letters, rim = font(round(size * image.height), bold=bold), max(2, image.height // 200)
    if text and not bold:
        left, top, right, bottom = draw.textbbox(at, text, letters, anchor)
        draw.rectangle((left - rim, top - rim, right + rim, bottom + rim), "black")
    draw.text(at, text, color, letters, anchor, stroke_width=rim * bold, stroke_fill="black")


def with_key(image: Image.Image, labels: Sequence[Label], remark: str) -> Image.Image:
    """Return a wide picture with a key to its colours beneath it."""
    size, across = image.width // 110, 4
    line = round(1.45 * size)
    down = -(-len(labels) // across)
    whole = Image.new("RGB", (image.width, image.height + line * (down + 1 + bool(remark))))
    whole.paste(image)
    draw = ImageDraw.Draw(whole)
    for place, label in enumerate(labels):
        x, y = size + place // down * image.width / across, image.height + line * (place % down + 1)
        draw.rectangle((x, y - size / 2, x + size, y + size / 2), label.swatch)
        # The end is kept, since it names the side and any doubt.
        text = label.text if len(label.text) < 52 else f"{label.text[:22]}…{label.text[-28:]}"
        draw.text((x + 1.5 * size, y), text, _LIGHT, font(size), "lm")
    draw.text((size, image.height + line * (down + 1)), remark, _LIGHT, font(size), "lm")
    return whole
