"""The images of a case as the app shows them. A role is the case's name for one, such as "fa"."""

from collections.abc import Mapping

from fibseg.data.volume import Volume

ANATOMY_ROLES = ("t1", "t2", "flair", "ct", "anatomy")

_TITLES = {
    "fa": "FA",
    "color_fa": "Colour FA",
    "t1": "T1",
    "t2": "T2",
    "flair": "FLAIR",
    "ct": "CT",
    "anatomy": "Anatomy",
    "b0": "b0",
    "md": "MD",
    "ra": "RA",
}
_UNSHOWN = ("dwi", "mask", "tensor", "v1", "fod")


def title_of(role: str) -> str:
    return _TITLES.get(role, role)


def is_shown_role(role: str) -> bool:
    return role not in _UNSHOWN


def shown_images(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """Return the images worth looking at, in the order in which they are offered."""
    roles = [role for role in dict.fromkeys([*_TITLES, *volumes]) if role in volumes]
    return {
        role: volumes[role]
        for role in roles
        if is_shown_role(role) and volumes[role].data.shape[3:] in ((), (3,))
    }


def best_image(volumes: Mapping[str, Volume]) -> str | None:
    """Return the role of the image to show first."""
    roles = [role for role in ("fa", "t1", "b0", *volumes) if role in volumes]
    return next((role for role in roles if volumes[role].data.ndim == 3), None)
