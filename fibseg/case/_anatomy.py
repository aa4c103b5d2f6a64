"""Adding a case's images, and aligning them to the scan."""

import os
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, MissingFact
from fibseg.case._images import Alignment, ImageStore, role_of
from fibseg.case._masks import following
from fibseg.case._state import Change, State
from fibseg.data.grids import is_same_place
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE, measured_roles
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, load_volume


def alignments(state: State, images: ImageStore) -> dict[str, Alignment]:
    """Return those that still fit the image that has their role."""
    roles = images.roles
    return {
        alignment.role: alignment
        for alignment in state.decisions.alignments
        if alignment.role not in roles or images.grid(alignment.role).matches(alignment.grid)
    }


def placed_image(state: State, images: ImageStore, role: str) -> Volume:
    volume, alignment = images.original(role), alignments(state, images).get(role)
    return Volume(volume.data, alignment.matrix @ volume.affine) if alignment else volume


def scan_grids(state: State, images: ImageStore) -> list[Grid]:
    """Return the grids that are known to be the scan's, or else those of the fibers' maps."""
    present = images.roles
    own = [images.grid(role) for role in ("b0", "fa") if role in present]
    own += [state.fibers.grid] if state.fibers.grid else []
    return own or [images.grid(role) for role in images.map_roles if role in present]


def add_image(
    images: ImageStore, image: PathLike | Volume, role: str | None, *, measure: bool = False
) -> str:
    source = image if isinstance(image, Volume) else Path(image)
    role = role or ("anatomy" if isinstance(source, Volume) else role_of(source))
    if role != SCAN_ROLE:
        volume = source if isinstance(source, Volume) else load_volume(source)
        if (measure or role in measured_roles()) and volume.data.ndim != 3:
            raise InputError(
                f"a map is one 3D volume, not {'×'.join(map(str, volume.data.shape))}",
                about=role if source is volume else source,
                way_out="choose a scalar image such as FA",
            )
    images.put(role, source)
    if measure and role not in images.measured:
        images.measured.append(role)
    return role


def add_anatomy(
    state: State, images: ImageStore, image: PathLike | Volume, role: str | None, *, aligned: bool
) -> Change:
    """The new alignment is the state's last."""
    if role is None and not isinstance(image, Volume):
        role = role_of(Path(image))
        role = "anatomy" if role in MAP_KINDS else role
    return align(state, images, add_image(images, image, role), aligned=aligned)


def align(
    state: State,
    images: ImageStore,
    role: str,
    *,
    matrix: np.ndarray | None = None,
    aligned: bool = False,
) -> Change:
    """The new alignment is the state's last."""
    alignment, decisions = _fitted(state, images, role, matrix, aligned), state.decisions
    old = next((a for a in decisions.alignments if a.role == role), None)
    state = state.but(
        alignments=(*(a for a in decisions.alignments if a is not old), alignment),
        regions=tuple(following(placed, old, alignment) for placed in decisions.regions),
    )
    return Change(
        f"Align {role} to the scan" if alignment.fitted else f"Take {role} as aligned", state
    )


def _fitted(
    state: State, images: ImageStore, role: str, matrix: np.ndarray | None, aligned: bool
) -> Alignment:
    image = images.original(role)
    if role in MAP_KINDS:
        raise InputError(f"{role} is made from the scan, and lies on it already")
    if aligned:
        return Alignment(role, image.grid, np.eye(4), fitted=False)
    if matrix is not None:
        return Alignment(role, image.grid, _checked_rigid(matrix))
    target = next((r for r in ("b0", "fa") if r in images.roles), None)
    if target is None:
        if any(is_same_place(image.grid, grid) for grid in scan_grids(state, images)):
            return Alignment(role, image.grid, np.eye(4), fitted=False)
        raise MissingFact(
            "there is no b0 or FA to align it to",
            "There is no scan to align this image to. Does it lie on the fibers already?",
            {"It is aligned already": {"aligned": True}},
            about=os.fspath(images.paths.get(role, role)),
            way_out="give the scan's FA with --map, or --aligned if it lies on the fibers already",
        )
    from fibseg.diffusion.align import align_rigid  # slow to import

    name = Path(images.paths[role]).name if role in images.paths else f"the {role} image"
    return Alignment(role, image.grid, align_rigid(image, images.original(target), name))


def _checked_rigid(matrix: np.ndarray) -> np.ndarray:
    matrix = np.array(matrix, float)
    turn = (
        matrix[:3, :3] if matrix.shape == (4, 4) and np.isfinite(matrix).all() else np.zeros((3, 3))
    )
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) or np.linalg.det(turn) < 0:
        raise InputError("matrix must be 4×4 and rigid: a turn and a shift, with no mirroring")
    return matrix
