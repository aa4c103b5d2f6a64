"""A report as a PDF on A4 pages, with its font embedded."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from reportlab import platypus, rl_config
from reportlab.lib.colors import HexColor
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Spacer

from fibseg._base.fonts import font_file
from fibseg.results.report import document as parts

_FONT, _BOLD = "fibseg-DejaVuSans", "fibseg-DejaVuSans-Bold"
_INK, _GREY, _BLUE = "#1b2230", "#566070", "#1f4e79"
_SIDE, _TOP, _GAP = 14 * mm, 14 * mm, 1 * mm
_WIDTH, _HEIGHT = A4[0] - 2 * _SIDE, A4[1] - 2 * _TOP
_TOTAL_AT = _SIDE + _WIDTH - 7 * mm
_MOST_PAGES = 8  # unless the plan itself needs more
_SCALES = (1, 0.95, 0.9, 0.86, 0.82, 0.77)  # tried in turn, for what should fit on one page
_BOXES = {"notice": ("#eef3f9", _BLUE), "alert": ("#fff5dc", "#c98a00")}
# DejaVu lacks these scripts. PDF readers bring their own fonts for them.
_READERS_FONTS = {
    "[\uac00-\ud7af]+": "HYGothic-Medium",
    "[\u3000-\u30ff\uff00-\uffef]+": "HeiseiKakuGo-W5",
    "[\u4e00-\u9fff]+": "STSong-Light",
}


def _style(size: float, color: str = _INK, font: str = _FONT, **more: Any) -> ParagraphStyle:
    return ParagraphStyle(
        "", fontName=font, fontSize=size, leading=1.28 * size, textColor=HexColor(color), **more
    )


_PLAIN, _NOTE, _CELL = _style(8), _style(6.8, _GREY), _style(7.4)


class Paragraph(platypus.Paragraph):
    """It keeps its lines for one width. A page is measured several times before it is drawn."""

    def wrap(self, width: float, height: float) -> tuple[float, float]:
        if hasattr(self, "blPara") and getattr(self, "width", None) == width:
            return width, self.height
        return super().wrap(width, height)


def as_pdf(document: parts.Document) -> bytes:
    _prepare_reportlab()
    stream, (sections, is_whole) = io.BytesIO(), _fitting(document.sections)
    footer = parts.FOOTER + " · report.html has more" * (not is_whole)

    def decorate(canvas: Canvas, _: object) -> None:
        identity = Paragraph(_markup(document.identity[:130]), _style(7, _GREY, alignment=TA_RIGHT))
        identity.wrapOn(canvas, _WIDTH, _TOP)
        identity.drawOn(canvas, _SIDE, A4[1] - _TOP + 2 * mm)
        canvas.setFont(_FONT, 7)
        canvas.setFillColor(_GREY)
        canvas.drawString(_SIDE, 8 * mm, footer)
        canvas.drawRightString(_TOTAL_AT, 8 * mm, f"Page {canvas.getPageNumber()}")
        canvas.doForm("total")

    frame = platypus.Frame(_SIDE, _TOP, _WIDTH, _HEIGHT, 0, 0, 0, 0)
    pdf = platypus.BaseDocTemplate(
        stream,
        pagesize=A4,
        pageTemplates=[platypus.PageTemplate(frames=[frame], onPage=decorate)],
        title=_encodable(document.title),
        author="",
        subject="",
        creator="fibseg",
        initialFontName=_FONT,
    )
    story = [flowable for section in sections for flowable in section]
    pdf.build(story[1:], canvasmaker=_CountingCanvas)
    return stream.getvalue()


@cache
def _prepare_reportlab() -> None:
    rl_config.useA85 = 0  # spelling the pictures out in ASCII would take most of the time
    pdfmetrics.registerFont(TTFont(_FONT, font_file()))
    pdfmetrics.registerFont(TTFont(_BOLD, font_file(bold=True)))
    pdfmetrics.registerFontFamily(_FONT, normal=_FONT, bold=_BOLD)
    for name in _READERS_FONTS.values():
        pdfmetrics.registerFont(UnicodeCIDFont(name))


class _CountingCanvas(Canvas):
    """Each page refers to the number of pages, which is drawn once it is known."""

    def save(self) -> None:
        total = self.getPageNumber() - 1
        self.beginForm("total")
        self.setFont(_FONT, 7)
        self.setFillColor(_GREY)
        self.drawString(_TOTAL_AT, 8 * mm, f" of {total}")
        self.endForm()
        super().save()


class _Shrunk(Flowable):
    """A page that was laid out larger by 1 / ``scale``."""

    def __init__(self, content: list[Flowable], scale: float) -> None:
        super().__init__()
        self.content, self.scale, self.width, self.height = content, scale, _WIDTH, _HEIGHT

    def draw(self) -> None:
        self.canv.scale(self.scale, self.scale)
        frame = platypus.Frame(0, 0, _WIDTH / self.scale, _HEIGHT / self.scale, 0, 0, 0, 0)
        frame.addFromList(self.content, self.canv)
        assert not self.content, "what was measured to fit did not"


def _fitting(sections: Sequence[parts.Section]) -> tuple[list[list[Flowable]], bool]:
    """Lay out what must be printed, and what else there is room for. Tell whether that is all."""
    laid = {n: _section(s) for n, s in enumerate(sections) if not (s.spare or s.html_only)}
    room, is_whole = _MOST_PAGES - sum(map(_pages, laid.values())), True
    for place, section in enumerate(sections):
        if section.spare and room > 0 and (pages := _pages(content := _section(section))) <= room:
            laid[place], room = content, room - pages
        elif section.tail and room < 0 and _pages(laid[place]) > 1:
            laid[place], is_whole = _section(replace(section, tail=())), False
    return [laid[place] for place in sorted(laid)], is_whole and len(laid) == len(sections)


def _pages(content: list[Flowable]) -> int:
    """Count generously, since a page may end early before a picture."""
    pages = _height(content[1:], _WIDTH, _HEIGHT) / _HEIGHT
    return 1 if pages <= 1 else math.ceil(1.15 * pages)


def _height(content: list[Flowable], width: float, height: float) -> float:
    canvas = Canvas(io.BytesIO())
    return sum(
        each.wrapOn(canvas, width, height)[1] + each.getSpaceBefore() + each.getSpaceAfter()
        for each in content
    )


def _section(section: parts.Section) -> list[Flowable]:
    def content_at(width: float) -> list[Flowable]:
        blocks = *section.blocks, *section.tail
        return [flowable for block in blocks for flowable in _laid_out(block, width)]

    for scale in _SCALES if section.single else ():
        width, height = _WIDTH / scale, _HEIGHT / scale
        if _height(content := content_at(width), width, height) <= height:
            return [platypus.PageBreak(), *(content if scale == 1 else [_Shrunk(content, scale)])]
    return [platypus.PageBreak(), *content_at(_WIDTH)]


def _laid_out(block: parts.Block, width: float) -> list[Flowable]:
    match block:
        case parts.Title(label, above):
            return [
                Paragraph(_markup(above), _style(8, _BLUE, _BOLD)),
                Paragraph(_labelled(label), _style(15, font=_BOLD)),
                platypus.HRFlowable("100%", 1.2, color=_BLUE, spaceBefore=2, spaceAfter=0),
            ]
        case parts.Heading(text):
            return [
                Paragraph(_markup(text), _style(10.5, _BLUE, _BOLD, spaceBefore=8, keepWithNext=1))
            ]
        case parts.Text():
            return [_text(block, width)]
        case parts.Facts(pairs):
            rows = [
                [Paragraph(f"<b>{_markup(name)}</b>", _PLAIN), Paragraph(_markup(text), _PLAIN)]
                for name, text in pairs
            ]
            return [_grid(rows, [29 * mm, width - 29 * mm], ("BOTTOMPADDING", *_ALL, 1.2))]
        case parts.Table():
            return [_table(block, width)]
        case parts.Pictures():
            return list(_pictures(block, width))


_ALL = (0, 0), (-1, -1)


def _grid(rows: list[list[Any]], widths: Sequence[float], *style: tuple, **more: Any) -> Flowable:
    """Return a table without padding. A cell that is higher than a page is split."""
    bare = [(f"{side}PADDING", *_ALL, 0) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")]
    return platypus.Table(
        rows,
        list(widths),
        style=[*bare, ("VALIGN", *_ALL, "TOP"), ("FONT", *_ALL, _FONT, 7.4, 9.5), *style],
        **{"spaceBefore": 4, "splitInRow": 30, **more},
    )


def _text(block: parts.Text, width: float) -> Flowable:
    style = _NOTE if block.style == "note" else _CELL if block.style in _BOXES else _PLAIN
    lead = f"<b>{_markup(block.lead)}</b> " if block.lead else ""
    listed = ParagraphStyle("", style, leftIndent=8, bulletFontName=_FONT, bulletFontSize=7)
    lines = [Paragraph(lead + _markup(block.text), style)] if lead or block.text else []
    lines += [Paragraph(_markup(item), listed, bulletText="•") for item in block.items]
    box: list[tuple] = []
    if block.style in _BOXES:
        paper, bar = _BOXES[block.style]
        box = [("BACKGROUND", *_ALL, paper), ("LINEBEFORE", *_ALL, 2, bar)]
        box += [("LEFTPADDING", *_ALL, 6), ("RIGHTPADDING", *_ALL, 4)]
        box += [("TOPPADDING", (0, 0), (0, 0), 2.5), ("BOTTOMPADDING", (0, -1), (0, -1), 3.5)]
    return _grid([[line] for line in lines], [width], *box)


def _table(block: parts.Table, width: float) -> Flowable:
    words, right = block.words, ParagraphStyle("", _CELL, alignment=TA_RIGHT)
    rows: list[list[Any]] = [
        [
            Paragraph(
                f'<b>{_markup(title)}</b><br/><font color="{_GREY}">{_markup(unit)}</font>',
                _CELL if place < words else right,
            )
            for place, (title, unit) in enumerate(block.headings)
        ]
    ]
    ink = HexColor(_INK)  # as text it would be parsed for each cell
    style: list[tuple] = [("ALIGN", (words, 0), (-1, -1), "RIGHT"), ("TEXTCOLOR", *_ALL, ink)]
    style += [("TOPPADDING", *_ALL, 1), ("BOTTOMPADDING", *_ALL, 1.6)]
    style.append(("RIGHTPADDING", (0, 0), (0, -1), 4))
    for row in block.rows:
        line = len(rows)
        style.append(("LINEABOVE", (0, line), (-1, line), 0.4, "#d5dae1" if line > 1 else _INK))
        rows.append(
            [
                Paragraph(_labelled(label), _CELL if place < words else right)
                if place < words or label.ink
                else label.text  # far quicker than a paragraph
                for place, label in enumerate(row.labels)
            ]
        )
        if row.note:
            rows.append([Paragraph(_markup(row.note), _NOTE), *[""] * (len(row.cells) - 1)])
            span = (0, line + 1), (-1, line + 1)
            style += [("SPAN", *span), ("LEFTPADDING", *span, 9), ("TOPPADDING", *span, 0)]
            style.append(("NOSPLIT", (0, line), span[1]))
    return _grid(rows, _column_widths(block, width), *style, repeatRows=1, splitInRow=0)


def _column_widths(block: parts.Table, width: float) -> list[float]:
    """Give each column what its cells need, and the first what is left."""
    widths = []
    for place, (title, unit) in list(enumerate(block.headings))[1:]:
        labels = [parts.Label(title, ink=_INK), parts.Label(unit)]
        labels += [row.labels[place] for row in block.rows]
        needs = (pdfmetrics.stringWidth(x.text, _BOLD if x.ink else _FONT, 7.4) for x in labels)
        widths.append(min(max(needs) + 9, 36 * mm))
    squeeze = min(1, 0.8 * width / max(sum(widths), 1))
    return [width - squeeze * sum(widths), *(squeeze * each for each in widths)]


def _pictures(block: parts.Pictures, width: float) -> Iterator[Flowable]:
    step = (width + _GAP) / block.across
    cells: list[Any] = []
    for picture in block.pictures:
        height = (step - _GAP) * picture.size[1] / picture.size[0]
        image = platypus.Image(io.BytesIO(picture.content), step - _GAP, height, hAlign="LEFT")
        cells.append([_key(picture.title), Spacer(0, 1), image] if picture.title else image)
    cells += [""] * (-len(cells) % block.across)
    rows = [cells[first : first + block.across] for first in range(0, len(cells), block.across)]
    style = ("BOTTOMPADDING", *_ALL, _GAP), ("VALIGN", *_ALL, "BOTTOM")
    yield _grid(rows, [*[step] * (block.across - 1), step - _GAP], *style, splitInRow=0)
    if block.key:
        unbroken = (label._replace(text=label.text.replace(" ", "\xa0")) for label in block.key)
        yield _key(list(unbroken))
    if block.caption:
        yield Paragraph(_markup(block.caption), _NOTE)


def _key(labels: Sequence[parts.Label]) -> Flowable:
    return Paragraph(" &nbsp;&nbsp;".join(map(_labelled, labels)), _style(6.8))


def _labelled(label: parts.Label) -> str:
    text = _markup(label.text[:300])
    text = f'<font color="{label.ink}"><b>{text}</b></font>' if label.ink else text
    return f'<font color="{label.swatch}">■</font>&nbsp;{text}' if label.swatch else text


def _markup(text: str) -> str:
    text = escape(_encodable(text)).replace("\n", "<br/>")
    for letters, font in _READERS_FONTS.items():
        text = re.sub(letters, rf'<font name="{font}">\g<0></font>', text)
    return text


def _encodable(text: str) -> str:
    """A file's name may hold bytes that are no letters."""
    return text.encode("utf-8", "backslashreplace").decode()
