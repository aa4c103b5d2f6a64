"""A report as one HTML file that holds its own pictures and fetches nothing."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from fibseg.results.report.document import FOOTER, Document


def as_html(document: Document) -> bytes:
    return _template().render(document=document, footer=FOOTER).encode("utf-8", "backslashreplace")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("fibseg.results.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("report.html")
