"""Aligning an anatomical image to the scan, together with the masks drawn on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from napari.layers import Labels

from fibseg._base.errors import warn
from fibseg.data.regions import Region
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import save_volume
from fibseg.io.tables import safe_file_name
from fibseg_napari._layers import layer_arguments, layer_volume, upright_grid
from fibseg_napari._roles import title_of
from fibseg_napari._workspace import Workspace


def align(
    workspace: Workspace,
    layers: Sequence[Labels],
    regions: Sequence[Region],
    then: Callable[[], object],
) -> None:
    """Move the shown image rigidly onto the b0, and these layers and mask regions with it."""
    role = workspace.anatomy_role or ""
    seg, image, b0 = workspace.segmentation, workspace.volumes[role], workspace.volumes["b0"]
    assert seg is not None

    def work() -> tuple[np.ndarray, Path]:
        from fibseg.diffusion.align import align_rigid

        matrix = align_rigid(image, b0)
        path = workspace.storage.new_folder() / f"{safe_file_name(role)}_aligned.nii.gz"
        save_volume(_moved(image, matrix), path, sides_known=seg.fibers.sides_known)
        return matrix, path

    def done(result: tuple[np.ndarray, Path]) -> None:
        matrix, path = result
        if regions:
            with seg.step(f"Move masks with {title_of(role)}"):
                seg.regions = tuple(
                    _moved_region(region, matrix) if any(region is r for r in regions) else region
                    for region in seg.regions
                )
        for layer in layers:
            layer.data, place = layer_arguments(_moved(layer_volume(layer), matrix), order=0)
            layer.scale, layer.translate = place["scale"], place["translate"]
        _remember(seg.details, image.grid, matrix)
        workspace.add_volumes({role: _moved(image, matrix)}, {role: path})
        then()
        center = image.grid.to_world(np.array(image.grid.shape) / 2)
        shift = np.linalg.norm(matrix[:3, :3] @ center + matrix[:3, 3] - center)
        turn = np.degrees(np.arccos(np.clip((np.trace(matrix[:3, :3]) - 1) / 2, -1, 1)))
        workspace.say(
            f"{title_of(role)} moved by {shift:.1f} mm and {turn:.1f}°, with "
            f"{len(layers) + len(regions)} mask(s). Check that the orange edges follow it."
        )

    workspace.run(f"Aligning {title_of(role)}", work, done)


def placed(workspace: Workspace, mask: Volume) -> Volume:
    """Move a mask that was drawn on an image before that was aligned, as the image was moved."""
    seg, b0 = workspace.segmentation, workspace.volumes.get("b0")
    record = seg.details.get("alignment") if seg is not None else None
    if not record or not same_place(
        mask.grid, Grid(tuple(record["shape"]), np.array(record["from"]))
    ):
        return mask
    if b0 is not None and same_place(mask.grid, b0.grid):
        warn(
            "a mask lies on the grid of both the scan and the aligned image, and was left in "
            "place; if it was drawn on that image, open both again and align them together"
        )
        return mask
    warn("a mask lies on the grid of the aligned image, so it was moved as that image was")
    return _moved(mask, np.array(record["matrix"]))


def same_place(first: Grid, second: Grid) -> bool:
    """Tell whether two grids are the same, in whichever order their axes are stored."""
    return upright_grid(first).matches(upright_grid(second))


def _remember(details: dict, grid: Grid, matrix: np.ndarray) -> None:
    record = details.get("alignment")
    if record and np.allclose(np.array(record["matrix"]) @ record["from"], grid.affine, atol=1e-3):
        record = record | {"matrix": (matrix @ record["matrix"]).tolist()}  # aligned once more
    else:
        record = {
            "shape": list(grid.shape),
            "from": grid.affine.tolist(),
            "matrix": matrix.tolist(),
        }
    details["alignment"] = record


def _moved(volume: Volume, matrix: np.ndarray) -> Volume:
    return Volume(volume.data, matrix @ volume.affine)


def _moved_region(region: Region, matrix: np.ndarray) -> Region:
    assert isinstance(region.shape, Volume)
    return replace(region, shape=_moved(region.shape, matrix))
