"""report.html: one printable file that holds its own pictures and fetches nothing."""

import platform
import tempfile
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fibseg import __version__
from fibseg._base.errors import collect_warnings
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.case import Bundle, Segmentation
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.render.marks import Path3D
from fibseg.render.pictures import render_pictures
from fibseg.tracts.measures import OUTLIERS, BundleMeasures, Measures, Pair
from fibseg.workflow.columns import asymmetry_text, columns_of, distance_text
from fibseg.workflow.report.figures import photos, profile_row, slices

_LIBRARIES = ("dipy", "nibabel", "numpy", "scipy", "numba", "scikit-learn", "pyvista")
_LARGEST = 4  # bundles whose profiles are plotted when none is named
_NEAREST = 5  # further bundles listed for a lesion
_NEAR_MM = 2  # and all that are nearer than this
_VIEWS = ("left", "front", "top")
_MOST_LISTED = 300


def write_report(
    segmentation: Segmentation,
    measures: Measures,
    folder: Path,
    *,
    featured: Sequence[Bundle] | None = None,
    anatomy: Volume | None = None,
    radiological: bool = True,
    pictures: bool = True,
    prefix: str = "",
) -> None:
    """Write report.html and bundles.png. The ``featured`` bundles, or the named ones, lead."""
    if featured is None:
        featured = [bundle for bundle in segmentation.bundles if bundle.name or bundle.candidate]
    labels = {bundle.label for bundle in featured}
    leading = [bundle for bundle in measures.bundles if bundle.label in labels]
    leading.sort(key=lambda bundle: (not bundle.name, bundle.name.casefold()))
    others = [b for b in measures.bundles if b.label not in labels and b.label != OUTLIERS]
    outliers = [bundle for bundle in measures.bundles if bundle.label == OUTLIERS]
    with collect_warnings() as troubles:
        path = folder / f"{prefix}bundles.png"
        drawn = _pictures(segmentation, measures, leading, anatomy, path) if pictures else {}
    report("Writing the report")
    columns = columns_of(measures)
    pairs = [pair for pair in measures.pairs if {pair.left.label, pair.right.label} <= labels]
    paired = {bundle.label for pair in pairs for bundle in (pair.left, pair.right)}
    alone = [[b] for b in leading or others[:_LARGEST] if b.label not in paired and b.profile]
    plotted = [[pair.left, pair.right] for pair in pairs] + alone if measures.maps else []
    maps = [column for column in columns if column.map]
    rows = [maps[span] for span in spans(len(maps), 3)]

    def cut_at(point: np.ndarray) -> str | None:
        shown = labels or {bundle.label for bundle in others}
        if anatomy is None:
            return None
        return slices(segmentation, shown, anatomy, point, radiological=radiological)

    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=segmentation.name or "Unnamed case",
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        segmentation=segmentation,
        warnings=dict.fromkeys([*segmentation.warnings, *measures.warnings, *troubles]),
        pictures=drawn,
        leading=leading,
        others=others[:_MOST_LISTED],
        unlisted=len(others[_MOST_LISTED:]),
        outliers=outliers,
        columns=columns,
        voxel="×".join(f"{size:.3g}" for size in measures.grid.voxel_size),
        radiological=radiological,
        lesions=[
            _lesion(measures, number, leading, others, outliers) | {"slices": cut_at(lesion.center)}
            for number, lesion in enumerate(measures.lesions)
        ],
        slices=None if measures.lesions else cut_at(_middle(leading or others, anatomy)),
        pairs=[(pair, _asymmetries(pair)) for pair in pairs],
        profiles=[
            (bundles, [(row, profile_row(bundles, row)) for row in rows]) for bundles in plotted
        ],
        settings=_settings(segmentation),
        regions=list(map(_region, segmentation.regions, segmentation.region_bases)),
        history=[(step, len(list(run))) for step, run in groupby(segmentation.history)],
        versions={"fibseg": __version__, "Python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES},
        distance_text=distance_text,
    )
    (folder / f"{prefix}report.html").write_text(page, "utf-8", "backslashreplace")


def _pictures(
    segmentation: Segmentation,
    measures: Measures,
    leading: list[BundleMeasures],
    anatomy: Volume | None,
    path: Path,
) -> dict[str, Any]:
    """Return the views of "all" bundles and of the "leading" ones, and what is "marked" there."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draw = partial(render_pictures, segmentation, scratch, anatomy=anatomy)
        if not (files := draw(views=["overview"])):
            return {}
        whole = photos(files["overview"].replace(path), len(_VIEWS))
        pictures: dict[str, Any] = {"all": dict(zip(_VIEWS, whole, strict=True)), "marked": None}
        if not leading:
            return pictures
        nears = [(bundle, near) for bundle in leading for near in bundle.approaches if near]
        views, marks = list(_VIEWS), []
        if nears:
            _, near = pictures["marked"] = min(nears, key=lambda pair: pair[1].distance)
            ends = np.array([near.on_fiber, near.on_lesion])
            marks.append(Path3D(ends, label=f"{distance_text(near)} mm"))
            if near.on_lesion[0] > _middle(list(measures.bundles), anatomy)[0]:
                views[0] = "right"
        files = draw(views=views, bundles=[bundle.label for bundle in leading], marks=marks)
        return pictures | {"leading": {view: photos(file, 1)[0] for view, file in files.items()}}


def _lesion(
    measures: Measures,
    number: int,
    leading: list[BundleMeasures],
    others: list[BundleMeasures],
    outliers: list[BundleMeasures],
) -> dict[str, Any]:
    def by_distance(bundles: list[BundleMeasures]) -> list[tuple[BundleMeasures, Any]]:
        rows = [(bundle, near) for bundle in bundles if (near := bundle.approaches[number])]
        return sorted(rows, key=lambda row: (row[1].distance, -len(row[1].through)))

    rest = by_distance(others)
    listed = max(_NEAREST, sum(near.distance < _NEAR_MM for _, near in rest))
    return {
        "lesion": measures.lesions[number],
        "leading": by_distance(leading),
        "rest": rest[:listed] + by_distance(outliers),
        "beyond": rest[listed:],
    }


def _middle(bundles: list[BundleMeasures], anatomy: Volume | None) -> np.ndarray:
    paths = [bundle.profile.course for bundle in bundles if bundle.profile]
    if paths or anatomy is None:
        return np.median(np.concatenate(paths or [np.zeros((1, 3))]), axis=0)
    return anatomy.grid.to_world(np.array(anatomy.grid.shape) / 2)


def _asymmetries(pair: Pair) -> dict[str, str]:
    return {key: asymmetry_text(asymmetry) for key, _, _, asymmetry in pair.figures()}


def _settings(segmentation: Segmentation) -> dict[str, dict[str, Any]]:
    clustering = segmentation.settings
    clustering["threshold"] = f"{segmentation.threshold:g} mm"
    clustering["n_points"] = clustering["n_points"] or "original"
    groups = {"Clustering": clustering, "Tracking": segmentation.provenance.tracking or {}}
    return {
        title: {key: _plain(value) for key, value in values.items() if value is not None}
        for title, values in groups.items()
        if values
    }


def _plain(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else value


def _region(region: Region, basis: str) -> str:
    shape = region.shape
    if isinstance(shape, Sphere):
        center = ", ".join(f"{part:z.0f}" for part in shape.center)
        where = f"sphere of radius {shape.radius:g} mm at {center}"
    else:
        where = f"mask of {np.count_nonzero(shape.data):,} voxels, {basis}"
    return f"{region.name or 'Region'}: {where}; {region.role.replace('-', ' ')}"
