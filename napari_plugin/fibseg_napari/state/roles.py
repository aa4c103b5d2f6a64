"""The images of a case as the app shows them. A role is the case's name for one, such as "fa"."""

from collections.abc import Mapping

from fibseg.data.maps import ANATOMY_TITLES, MAP_KINDS, SCAN_ROLE, title_of
from fibseg.data.volume import Volume

__all__ = ["ANATOMY_ROLES", "best_image", "is_shown_role", "shown_images", "title_of"]

ANATOMY_ROLES = tuple(ANATOMY_TITLES)

_OFFERED = ("fa", "color_fa", *ANATOMY_ROLES, *MAP_KINDS)


def is_shown_role(role: str) -> bool:
    return MAP_KINDS[role].shown if role in MAP_KINDS else role != SCAN_ROLE


def shown_images(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """Return the images worth looking at, in the order in which they are offered."""
    roles = [role for role in dict.fromkeys([*_OFFERED, *volumes]) if role in volumes]
    return {
        role: volumes[role]
        for role in roles
        if is_shown_role(role) and volumes[role].data.shape[3:] in ((), (3,))
    }


def best_image(volumes: Mapping[str, Volume]) -> str | None:
    """Return the role of the image to show first."""
    roles = [role for role in ("fa", "t1", "b0", *volumes) if role in volumes]
    return next((role for role in roles if volumes[role].data.ndim == 3), None)
