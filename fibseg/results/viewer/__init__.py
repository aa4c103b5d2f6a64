"""The viewer: one HTML file with the plan in 3D and on slices, which fetches nothing."""

import base64
import gzip
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.results.exports import Export
from fibseg.results.viewer.captions import captions
from fibseg.results.viewer.scene import scene_of

MOST_BYTES = 24_000_000

_VOXELS_MM = (1.0, 1.5, 2.5)  # each is tried until the page is small enough


def export_viewer(export: Export, folder: Path) -> None:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["packed"] = lambda data: base64.b64encode(gzip.compress(data, 6)).decode()
    fixed = _niivue() | captions(export)
    for voxel_mm in _VOXELS_MM:
        scene, arrays = scene_of(export, voxel_mm)
        text = environment.get_template("viewer.html").render(fixed, scene=scene, arrays=arrays)
        if len(page := text.encode("utf-8", "backslashreplace")) <= MOST_BYTES:
            (folder / f"{export.prefix}viewer.html").write_bytes(page)
            return
    raise InputError(
        f"the viewer would be larger than {MOST_BYTES // 10**6} MB",
        way_out="choose fewer tracts with --plan",
        kind=Kind.TOO_LARGE,
    )


def _niivue() -> dict[str, object]:
    """For pages that stand alone, ipyniivue's widget holds all of NiiVue in one quoted string."""
    package = distribution("ipyniivue")
    widget = Path(str(package.locate_file("ipyniivue/static/widget.js"))).read_text("utf-8")
    (quoted,) = re.findall(r'"([\w%.!~*\'()-]{1000000,})"', widget)
    return {"niivue": unquote(quoted).encode(), "licence": package.read_text("licenses/LICENSE")}
