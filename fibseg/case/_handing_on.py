"""Writing a case among its results, in a staging folder whose files will be moved."""

from collections.abc import Iterable
from pathlib import Path

from fibseg.case._segmentation import Segmentation
from fibseg.io.checksums import checksum


def save_staged(case: Segmentation, path: Path, final_folder: Path) -> None:
    """Save the case at ``path``, referring to its images as they will lie from ``final_folder``."""
    case._write(path, final_folder.resolve(), path.with_name(f"{path.stem}_images"))


def follow_move(case: Segmentation, staging_folder: Path, final_folder: Path) -> None:
    """Refer to the images that were written with the case at their final place."""
    case._images.relocate(staging_folder, final_folder.resolve())


def save_with_images(
    case: Segmentation,
    path: Path,
    final_folder: Path,
    images: str,
    roles: Iterable[str] | None = None,
) -> None:
    """Save a copy of the case, with images of its own in the folder ``images`` beside it.

    They are written anew, so no text of their headers goes along. Without ``roles``, the copy needs
    nothing outside ``final_folder``, and is without the diffusion scan.
    """
    twin, final_folder = case.copy(), final_folder.resolve()
    if roles is None:
        outside = [
            r for r, p in twin.images.items() if not Path(p).resolve().is_relative_to(final_folder)
        ]
        if "dwi" in outside:
            twin.remove_image("dwi")
        roles = [role for role in outside if role in twin.image_roles]
    for role in roles:
        twin._images.hold_in_memory(role)
    twin.input_files += map(Path, case.images.values())
    twin._write(path, final_folder, path.parent / images)


def descends_from(case: Segmentation, file: Path) -> bool:
    """Tell whether a case was loaded from, or saved to, this file as it is now."""
    return checksum(file) in case._file_sums
