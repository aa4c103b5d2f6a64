"""The part of a case that holds its images, and aligns them to the scan."""

import os
from pathlib import Path

import numpy as np
from psygnal import Signal

from fibseg._base.errors import InputError, MissingFact
from fibseg.case._images import MEASURED_ROLES, TRACKED_ROLES, Alignment, ImageStore, role_of
from fibseg.case._masks import following
from fibseg.case._steps import Steps
from fibseg.data.grids import is_same_place
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, load_volume


class Anatomy(Steps):
    images_changed = Signal()
    """Emitted when `add_image` or `remove_image` has changed the images. Neither is a step."""

    _images: ImageStore

    @property
    def images(self) -> dict[str, Path]:
        """The image files by role, such as ``fa`` or ``t1``. Set them freely; it is not undone."""
        return self._images.paths

    @images.setter
    def images(self, paths: dict[str, Path]) -> None:
        self._images.paths = paths

    @property
    def image_roles(self) -> list[str]:
        """The images that `image` can return, also those that have no file until the next save."""
        return [role for role in self._images.roles if role != "dwi"]

    @property
    def absent_images(self) -> dict[str, Path]:
        """The files that the case refers to, and that are missing or have changed."""
        return self._images.away

    @property
    def map_roles(self) -> list[str]:
        """The images that are measured in each bundle, also those that are absent."""
        known = {*self._images.roles, *self._images.away}
        return [r for r in dict.fromkeys([*MEASURED_ROLES, *self._images.measured]) if r in known]

    @property
    def alignments(self) -> dict[str, Alignment]:
        """How each aligned image lies on the scan, by role. The anatomy that came last is last."""
        roles = self._images.roles
        return {
            alignment.role: alignment
            for alignment in self._decisions.alignments
            if alignment.role not in roles
            or self._images.grid(alignment.role).matches(alignment.grid)
        }

    def image(self, role: str) -> Volume:
        """Return an image as it lies in the scan's millimetres. Only its matrix is ever changed.

        Parameters
        ----------
        role
            One of `image_roles`.

        Returns
        -------
        Volume

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> role = seg.add_image(ramp(), role="fa")
        >>> seg.image("fa").data.ndim
        3
        """
        volume, alignment = self._images.original(role), self.alignments.get(role)
        return Volume(volume.data, alignment.matrix @ volume.affine) if alignment else volume

    def add_image(
        self, image: PathLike | Volume, *, role: str | None = None, measure: bool = False
    ) -> str:
        """Add an image as it lies, in place of any that has its role.

        Parameters
        ----------
        image
            A file, to which the case then refers, or a volume, which is written on saving.
        role
            What the case calls it. The default comes from the file's name, or is ``anatomy``.
        measure
            Give its mean in each bundle, as for FA.

        Returns
        -------
        str
            The role.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_image(ramp(), role="x", measure=True)
        'x'
        >>> round(fibseg.measure(seg).rows()[0]["x_mean"])
        -36
        """
        role = self._put(image, role, measure=measure)
        self.images_changed.emit()
        return role

    def remove_image(self, role: str) -> None:
        """Forget an image, also one that is absent. Its file stays.

        Parameters
        ----------
        role
            The image's role.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.remove_image(seg.add_image(ramp()))
        >>> seg.image_roles
        []
        """
        self._images.remove(role)
        self.images_changed.emit()

    def add_anatomy(
        self, image: PathLike | Volume, *, role: str | None = None, aligned: bool = False
    ) -> Alignment:
        """Add a T1, T2, FLAIR or CT, and align it to the scan. Undo takes the alignment back.

        Parameters
        ----------
        image, role
            As for `add_image`.
        aligned
            The image lies on the scan already, and is to be taken as it is.

        Returns
        -------
        Alignment

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> print(seg.add_anatomy(ramp(), role="t1", aligned=True))
        taken as aligned already, on the user's word
        """
        if role is None and not isinstance(image, Volume):
            role = role_of(Path(image))
            role = "anatomy" if role in TRACKED_ROLES else role
        before = self._images
        self._images = before.copy()
        try:
            alignment = self._fitted(self._put(image, role), None, aligned)
        finally:
            self._images = before
        self.add_image(image, role=alignment.role)
        return self._apply(alignment)

    def align(self, role: str = "t1", *, matrix: np.ndarray | None = None) -> Alignment:
        """Align an image rigidly to the scan. The masks that were drawn on it move with it.

        Parameters
        ----------
        role
            The image's role.
        matrix
            A 4×4 rigid matrix from the image's millimetres to the scan's, to use instead of a fit.

        Returns
        -------
        Alignment

        Examples
        --------
        >>> import fibseg, numpy
        >>> from fibseg_samples.tiny import combs, ramp
        >>> seg = fibseg.Segmentation(combs())
        >>> role = seg.add_image(ramp(), role="t1")
        >>> seg.align("t1", matrix=numpy.eye(4) + 10 * numpy.eye(4, k=3)).shift_mm
        10.0
        """
        return self._apply(self._fitted(role, matrix, False))

    def _put(self, image: PathLike | Volume, role: str | None, *, measure: bool = False) -> str:
        source = image if isinstance(image, Volume) else Path(image)
        role = role or ("anatomy" if isinstance(source, Volume) else role_of(source))
        if role != "dwi":
            volume = source if isinstance(source, Volume) else load_volume(source)
            if (measure or role in MEASURED_ROLES) and volume.data.ndim != 3:
                raise InputError(
                    f"a map is one 3D volume, not {'×'.join(map(str, volume.data.shape))}",
                    about=role if source is volume else source,
                    way_out="choose a scalar image such as FA",
                )
        self._images.put(role, source)
        if measure and role not in self._images.measured:
            self._images.measured.append(role)
        return role

    def _fitted(self, role: str, matrix: np.ndarray | None, aligned: bool) -> Alignment:
        image = self._images.original(role)
        if role in TRACKED_ROLES:
            raise InputError(f"{role} is made from the scan, and lies on it already")
        if aligned:
            return Alignment(role, image.grid, np.eye(4), fitted=False)
        if matrix is not None:
            return Alignment(role, image.grid, _checked_rigid(matrix))
        target = next((r for r in ("b0", "fa") if r in self._images.roles), None)
        if target is None:
            if any(is_same_place(image.grid, grid) for grid in self._scan_grids()):
                return Alignment(role, image.grid, np.eye(4), fitted=False)
            raise MissingFact(
                "there is no b0 or FA to align it to",
                "There is no scan to align this image to. Does it lie on the fibers already?",
                {"It is aligned already": {"aligned": True}},
                about=os.fspath(self.images.get(role, role)),
                way_out="give the scan's FA with --map, or --aligned if it lies on the fibers "
                "already",
            )
        from fibseg.diffusion.align import align_rigid  # slow to import

        name = Path(self.images[role]).name if role in self.images else f"the {role} image"
        return Alignment(role, image.grid, align_rigid(image, self.image(target), name))

    def _apply(self, alignment: Alignment) -> Alignment:
        decisions = self._decisions
        old = next((a for a in decisions.alignments if a.role == alignment.role), None)
        state = self._state.but(
            alignments=(*(a for a in decisions.alignments if a is not old), alignment),
            regions=tuple(following(placed, old, alignment) for placed in decisions.regions),
        )
        verb = "Align {} to the scan" if alignment.fitted else "Take {} as aligned"
        self._commit(verb.format(alignment.role), state)
        return alignment

    def _scan_grids(self) -> list[Grid]:
        """Return the grids that are known to be the scan's, or else those of the fibers' maps."""
        present = self._images.roles
        own = [self._images.grid(role) for role in ("b0", "fa") if role in present]
        own += [self.fibers.grid] if self.fibers.grid else []
        return own or [self._images.grid(role) for role in self.map_roles if role in present]


def _checked_rigid(matrix: np.ndarray) -> np.ndarray:
    matrix = np.array(matrix, float)
    turn = (
        matrix[:3, :3] if matrix.shape == (4, 4) and np.isfinite(matrix).all() else np.zeros((3, 3))
    )
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) or np.linalg.det(turn) < 0:
        raise InputError("matrix must be 4×4 and rigid: a turn and a shift, with no mirroring")
    return matrix
