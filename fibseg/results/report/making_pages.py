"""How the result was made: the alignments for checking, the methods, the settings and the steps."""

import platform
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from itertools import groupby

import numpy as np

from fibseg import __version__
from fibseg._base.paths import without_paths
from fibseg.case import Segmentation
from fibseg.data.maps import title_of
from fibseg.data.regions import Region, Sphere
from fibseg.results.report.document import Block, Facts, Heading, Pictures, Text
from fibseg.results.report.methods import methods
from fibseg.results.report.subject import Subject

_LIBRARIES = ("dipy", "nibabel", "numpy", "scipy", "numba", "scikit-learn", "pyvista")
_MOST_STEPS = 100


def alignment_checks(subject: Subject) -> Iterator[Block]:
    case, draw = subject.case, subject.illustrator
    roles = [role for role in ("b0", "fa") if role in case.image_roles]
    for role, alignment in case.alignments.items():
        if roles and role in case.image_roles:
            yield Heading(f"Check the fit of the image “{title_of(role)}”")
            yield Pictures(
                draw.fit_check(case.image(role), case.image(roles[0]), "edges of the scan"),
                3,
                f"It was {alignment}. The orange edges of the scan’s {roles[0]} should follow the "
                f"ventricles and the brain’s surface. {subject.sides()}",
            )
    image = case.image("fa") if "fa" in roles else draw.anatomy
    if case.atlas_overlay is not None and image is not None:
        yield Heading("Check the alignment of the atlas")
        colors = {tract.code: tract.color for tract in case.tracts}
        yield Pictures(
            draw.atlas_check(case.atlas_overlay, colors, image),
            3,
            "These are the atlas’s fibers, not the patient’s. They should lie in the white matter; "
            f"where they do not, mistrust the names. {subject.sides()}",
            subject.key(),
        )


def making(subject: Subject) -> Iterator[Block]:
    case = subject.case
    text, references = methods(subject)
    yield Heading("Methods")
    yield Text(text)
    yield Text("\n".join(references), style="note")
    yield Heading("Settings and steps")
    yield Facts([(name, text) for name, text in _record(case) if text])


def _record(case: Segmentation) -> Iterator[tuple[str, str]]:
    yield "Tracking", _listed(case.provenance.tracking or {})
    points = case.settings["n_points"] or "original"
    yield "Clustering", _listed(case.settings | {"threshold": case.threshold, "n_points": points})
    # A file's name may hold the patient's.
    files = {} if case.provenance.anonymous else case.images
    images = (
        f"{r} ({files[r].name})" if r in files and files[r].name != f"{r}.nii.gz" else r
        for r in dict.fromkeys([*case.images, *case.image_roles])
    )
    yield "Images", " · ".join(images)
    yield "Regions", "\n".join(map(_region, case.regions, case.region_bases))
    steps = [(step, len(list(run))) for step, run in groupby(case.history)]
    texts = [without_paths(step) + f" ({times} times)" * (times > 1) for step, times in steps]
    earlier = [f"{len(texts) - _MOST_STEPS:,} earlier steps"] * (len(texts) > _MOST_STEPS)
    yield "Steps", " · ".join(earlier + texts[-_MOST_STEPS:])
    yield "Versions", _versions()


@cache
def _versions() -> str:
    own = {"fibseg": __version__, "Python": platform.python_version()}
    return _listed(own | {library: version(library) for library in _LIBRARIES})


def _listed(values: Mapping[str, object]) -> str:
    return " · ".join(
        f"{key} {_plain(value)}" for key, value in values.items() if value is not None
    )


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
