"""What a report consists of. Its HTML and its PDF are both laid out from these plain values."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from PIL import Image

FOOTER = "fibseg · research software, not a medical device"

Style = Literal["plain", "note", "notice", "alert"]


class Label(NamedTuple):
    """A short text, after a square of colour ``swatch``. With an ``ink``, it is bold."""

    text: str
    swatch: str = ""
    ink: str = ""


class Row(NamedTuple):
    """``note`` runs beneath the cells, across the table."""

    cells: Sequence[Label | str]
    note: str = ""

    @property
    def labels(self) -> list[Label]:
        return [Label(cell) if isinstance(cell, str) else cell for cell in self.cells]


class Picture(NamedTuple):
    content: bytes
    format: str
    size: tuple[int, int]
    description: str  # for those who cannot see it
    title: Sequence[Label] = ()

    @classmethod
    def of(cls, image: Image.Image, description: str) -> "Picture":
        stream = io.BytesIO()
        image.save(stream, "JPEG", quality=88, subsampling=0)
        return cls(stream.getvalue(), "jpeg", image.size, description)


@dataclass(frozen=True)
class Title:
    label: Label
    above: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph that starts with a bold ``lead``, and may go on as a list."""

    text: str = ""
    lead: str = ""
    style: Style = "plain"
    items: Sequence[str] = ()


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """The first ``words`` columns hold text, and the others figures. A heading may have a unit."""

    headings: Sequence[tuple[str, str]]
    rows: Sequence[Row]
    words: int = 1


@dataclass(frozen=True)
class Pictures:
    """Pictures in rows of ``across``, then a key to their colours, then the caption."""

    pictures: Sequence[Picture]
    across: int
    caption: str = ""
    key: Sequence[Label] = ()


Block = Title | Heading | Text | Facts | Table | Pictures


@dataclass(frozen=True)
class Section:
    """It starts a page. One that is ``single`` is shrunk a little if it then fits on that page.

    The HTML has all sections. The PDF has a ``spare`` one only where it has room, and never one
    that is ``html_only``. It leaves out the ``tail`` if it would else be too long.
    """

    blocks: Sequence[Block]
    single: bool = False
    spare: bool = False
    html_only: bool = False
    tail: Sequence[Block] = ()


@dataclass(frozen=True)
class Document:
    """``identity`` heads every page, so that loose sheets are not mixed up."""

    title: str
    identity: str
    sections: Sequence[Section]
    study_page: str = ""  # the address of the study that it belongs to
