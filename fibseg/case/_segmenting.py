"""A lesion from strokes on one of the case's images. It keeps them, so that more can mend it."""

from collections.abc import Sequence
from dataclasses import replace

from fibseg._base.errors import InputError
from fibseg.case import _anatomy as anatomy
from fibseg.case._images import ImageStore
from fibseg.case._lesions import placed_on
from fibseg.case._state import Change, State
from fibseg.data.lesion_kinds import kind_named
from fibseg.data.regions import Region
from fibseg.data.strokes import Stroke


def add_strokes(
    state: State,
    images: ImageStore,
    strokes: Sequence[Stroke],
    name: str,
    role: str | None,
    kind: str | None,
) -> tuple[Change, Region]:
    from fibseg.tracts.segmenting import segmented  # slow to import

    regions = state.decisions.regions
    old = next((placed for placed in regions if placed.region.name == name), None)
    if old and not old.strokes:
        raise InputError(f"{name!r} was not made from strokes", way_out="choose another name")
    role = role or (old.stroked_on if old else anatomy.anatomy_role(state, images))
    if role not in images.roles:
        raise InputError(
            f"the case has no image {role!r}" if role else "the case has no aligned anatomy",
            way_out=f"name the image to segment: {', '.join(images.roles) or 'add one first'}",
        )
    if kind is None:
        kind = old.region.kind if old else kind_named(name)
    strokes = (*(old.strokes if old else ()), *strokes)
    mask = segmented(anatomy.placed_image(state, images, role), strokes)
    region = Region(mask, role="lesion", name=name, kind=kind)
    new = replace(placed_on(state, images, region, role), strokes=strokes, stroked_on=role)
    regions = tuple(new if placed is old else placed for placed in regions) + (new,) * (not old)
    return Change(f"{'Mend' if old else 'Segment'} {name}", state.but(regions=regions)), region
