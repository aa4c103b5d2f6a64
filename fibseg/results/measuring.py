"""Measuring a case by the maps that it refers to."""

from collections.abc import Mapping

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.data.volume import Volume
from fibseg.pipeline.further_maps import Maps, named_maps, read_maps
from fibseg.tracts.measures import Measures, measure_bundles


def measure(segmentation: Segmentation, *, maps: Maps = ()) -> Measures:
    """Measure each bundle by the case's own maps and lesions.

    Parameters
    ----------
    segmentation
        The case.
    maps
        Further image files, or a dictionary from names to files or volumes.

    Returns
    -------
    Measures
        Its ``rows()`` are those of bundles.csv.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs, ramp
    >>> rows = fibseg.measure(fibseg.Segmentation(combs()), maps={"x": ramp()}).rows()
    >>> rows[0]["fibers"], rows[0]["length_mm"], round(rows[0]["x_mean"], 1)
    (10, 30.0, -35.5)
    """
    measures = measure_case(segmentation, read_maps(named_maps(maps)))
    warn_of_absent_maps(segmentation, measures)
    return measures


def measure_case(case: Segmentation, more: Mapping[str, Volume] = {}) -> Measures:
    more = {name: case.placed_map(image) for name, image in more.items()}
    present = [role for role in case.map_roles if role in case.image_roles or role in more]
    maps = {role: more.get(role) or case.image(role) for role in present} | dict(more)
    near_misses = [n for t in case.tracts if t.near_misses for n in t.near_misses.numbers.tolist()]
    return measure_bundles(
        case.fibers, case.bundles, case.regions, maps, case.margin, case.extents, near_misses
    )


def warn_of_absent_maps(case: Segmentation, measures: Measures) -> None:
    """Say why figures are missing, where the case's own warnings are not shown."""
    if absent := [role for role in case.map_roles if role not in measures.maps]:
        files = ", ".join(case.absent_images[role].name for role in absent)
        warn(
            Kind.ABSENT_IMAGE,
            f"there are no figures for {', '.join(absent)}",
            way_out=f"put back {files} as saved with the case",
        )
