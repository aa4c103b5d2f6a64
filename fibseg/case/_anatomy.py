"""Adding a case's images, and aligning them to the scan."""

import os
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, MissingFact, pass_on, silenced
from fibseg._base.notes import Kind, Note
from fibseg.case._anonymity import brain_only
from fibseg.case._images import Alignment, ImageStore, role_of
from fibseg.case._masks import alignments_under, following
from fibseg.case._state import Change, State
from fibseg.data.grids import is_same_place
from fibseg.data.maps import ANATOMY_TITLES, MAP_KINDS, SCAN_ROLE, measured_roles, title_of
from fibseg.data.names import numbered_apart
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


def anatomy_role(state: State, images: ImageStore) -> str:
    present = alignments(state, images)
    return (
        state.decisions.anatomy if state.decisions.anatomy in present else next(iter(present), "")
    )


def choose_anatomy(state: State, images: ImageStore, role: str) -> Change | None:
    if role not in (present := alignments(state, images)):
        aligned = ", ".join(present) or "none"
        raise InputError(f"{role!r} is no aligned image of the case; those are {aligned}")
    if role == anatomy_role(state, images):
        return None
    return Change(f"Make the exports for {role}", state.but(anatomy=role))


def unplaced_image(state: State, images: ImageStore, role: str) -> Volume:
    """Return an image in its own millimetres. In an anonymous case it shows the brain alone."""
    if (
        not images.anonymous
        or role in MAP_KINDS
        or images.paths.get(role) in images.anonymous_files
    ):
        return images.original(role)
    return brain_only(state, images, role, matrix_of(state, images, role))


def placed_image(state: State, images: ImageStore, role: str) -> Volume:
    return _moved(unplaced_image(state, images, role), matrix_of(state, images, role))


def placed_map(state: State, images: ImageStore, image: Volume) -> Volume:
    return _moved(image, _matrix_of_grid(state, images, image.grid))


def matrix_of(state: State, images: ImageStore, role: str) -> np.ndarray:
    """Return the way from an image's millimetres to the scan's."""
    if alignment := alignments(state, images).get(role):
        return alignment.matrix
    # A picture of the head is aligned by itself, as the head may have moved between the two.
    if role in MAP_KINDS or role.partition(" (")[0] in ANATOMY_TITLES:
        return np.eye(4)
    return _matrix_of_grid(state, images, images.grid(role))


def _matrix_of_grid(state: State, images: ImageStore, grid: Grid) -> np.ndarray:
    """A map that was made on the grid of an aligned image moves with that, as a mask does."""
    under = {one.role: one for one in alignments_under(grid, alignments(state, images).values())}
    if not under or any(is_same_place(grid, own) for own in _own_grids(state, images)):
        return np.eye(4)
    return under.get(anatomy_role(state, images), next(iter(under.values()))).matrix


def _moved(image: Volume, matrix: np.ndarray) -> Volume:
    return image if np.array_equal(matrix, np.eye(4)) else Volume(image.data, matrix @ image.affine)


def trust_warning(alignment: Alignment) -> Note:
    return Note(
        Kind.OVERRIDDEN,
        f"the image {title_of(alignment.role)} fits the scan no better than another person's head "
        "would, and is this patient's only on the user's word (--trust-anatomy)",
    )


def scan_grids(state: State, images: ImageStore) -> list[Grid]:
    """Return the grids that are known to be the scan's, or else those of the fibers' maps."""
    maps = (role for role in images.map_roles if role in images.roles)
    return _own_grids(state, images) or [images.grid(role) for role in maps]


def _own_grids(state: State, images: ImageStore) -> list[Grid]:
    own = [images.grid(role) for role in ("b0", "fa") if role in images.roles]
    return own + ([state.fibers.grid] if state.fibers.grid else [])


def add_image(
    state: State,
    images: ImageStore,
    image: PathLike | Volume,
    role: str | None,
    *,
    measure: bool = False,
    keep_other: bool = False,
) -> str:
    """Another image is replaced only if its role was given, and it is not aligned."""
    source = image if isinstance(image, Volume) else Path(image)
    keep_other = keep_other or role is None or role in alignments(state, images)
    role = role or _usual_role(images, source)
    if role != SCAN_ROLE:
        volume = source if isinstance(source, Volume) else load_volume(source)
        if (measure or role in measured_roles()) and volume.data.ndim != 3:
            raise InputError(
                f"a map is one 3D volume, not {'×'.join(map(str, volume.data.shape))}",
                about=role if source is volume else source,
                way_out="choose a scalar image such as FA",
            )
        if keep_other:
            others = {other for other in images.roles if _is_another(images, other, role, volume)}
            role = numbered_apart(role, others)
    images.put(role, source)
    if measure and role not in images.measured:
        images.measured.append(role)
    return role


def add_anatomy(
    state: State,
    images: ImageStore,
    image: PathLike | Volume,
    role: str | None,
    *,
    aligned: bool,
    trust: bool,
) -> Change:
    """The new alignment is the state's last."""
    if role is None:
        role = _usual_role(images, image if isinstance(image, Volume) else Path(image))
        role = "anatomy" if role in MAP_KINDS else role
    role = add_image(state, images, image, role, keep_other=role not in MAP_KINDS)
    return align(state, images, role, aligned=aligned, trust=trust)


def align(
    state: State,
    images: ImageStore,
    role: str,
    *,
    matrix: np.ndarray | None = None,
    aligned: bool = False,
    trust: bool = False,
) -> Change:
    """The new alignment is the state's last."""
    alignment, decisions = _fitted(state, images, role, matrix, aligned, trust), state.decisions
    old = next((a for a in decisions.alignments if a.role == role), None)
    state = state.but(
        alignments=(*(a for a in decisions.alignments if a is not old), alignment),
        anatomy=anatomy_role(state, images) or role,
        regions=tuple(following(placed, old, alignment) for placed in decisions.regions),
    )
    description = f"Align {role} to the scan" if alignment.fitted else f"Take {role} as aligned"
    return Change(description, state)


def remove_image(state: State, images: ImageStore, role: str) -> Change | None:
    """Its alignment goes too, or it would pass for that of the next image with this role."""
    images.remove(role)
    decisions = state.decisions
    if all(alignment.role != role for alignment in decisions.alignments):
        return None
    state = state.but(
        alignments=tuple(a for a in decisions.alignments if a.role != role),
        regions=tuple(placed.left_by(role) for placed in decisions.regions),
    )
    return Change(f"Remove {role}", state)


def _usual_role(images: ImageStore, source: Path | Volume) -> str:
    return "anatomy" if isinstance(source, Volume) else images.name_after(role_of(source), "image")


def _is_another(images: ImageStore, other: str, role: str, volume: Volume) -> bool:
    """Tell whether the case holds a different image under this role, or under one numbered so."""
    if other != role and not other.startswith(f"{role} ("):
        return False
    held = images.original(other)
    return not (held.grid.matches(volume.grid) and np.array_equal(held.data, volume.data, True))


def _fitted(
    state: State,
    images: ImageStore,
    role: str,
    matrix: np.ndarray | None,
    aligned: bool,
    trust: bool,
) -> Alignment:
    image = images.original(role)
    if role in MAP_KINDS:
        raise InputError(f"{role} is made from the scan, and lies on it already")
    if aligned:
        return Alignment(role, image.grid, np.eye(4), fitted=False)
    if matrix is not None:
        return Alignment(role, image.grid, _checked_rigid(matrix), trusted=trust)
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
    with silenced() as doubts:
        matrix = align_rigid(image, images.original(target), name, trust=trust)
    alignment = Alignment(role, image.grid, matrix, trusted=bool(doubts))
    pass_on([trust_warning(alignment)] if doubts else [])
    return alignment


def _checked_rigid(matrix: np.ndarray) -> np.ndarray:
    matrix = np.array(matrix, float)
    turn = (
        matrix[:3, :3] if matrix.shape == (4, 4) and np.isfinite(matrix).all() else np.zeros((3, 3))
    )
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) or np.linalg.det(turn) < 0:
        raise InputError("matrix must be 4×4 and rigid: a turn and a shift, with no mirroring")
    return matrix
