"""What the viewer draws, as a plain record and one block of arrays. The head stands upright."""

from dataclasses import replace
from typing import Any

import nibabel
import numpy as np

from fibseg._base.progress import report
from fibseg.case import Bundle, Segmentation
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.maps import title_of
from fibseg.data.volume import Grid, Volume
from fibseg.render.anatomy import brain_window, to_bytes
from fibseg.render.marks import Body
from fibseg.render.paths import PATH_COLOR, path_mask
from fibseg.render.strands import Strands, fair_sample
from fibseg.render.surfaces import fiber_density, glass_brain, mesh_of
from fibseg.render.upright import upright_turn
from fibseg.results.exports import Export
from fibseg.tracts.lesion import mask_on
from fibseg.tracts.voxels import density

Record = dict[str, Any]

_MOST_IMAGES = 4
_MOST_VOXELS_A_SIDE = 256
_MOST_FIBERS, _MOST_FIBERS_OF_ONE = 6000, 500
_RIM_MM = 8.0
_LESION_OPACITY, _OEDEMA_OPACITY, _BRAIN_OPACITY = 0.8, 0.25, 0.16


def scene_of(export: Export, voxel_mm: float) -> tuple[Record, bytes]:
    case, plan = export.case, export.plan.bundles
    turn = upright_turn(case.provenance.to_atlas)
    regions = [region for region in case.regions if region.role == "lesion"]
    lesions = [Body.of(region) for region in regions]
    images, brain = _brain_images(case)
    inside = brain.grid.to_world(np.argwhere(brain.data))
    spanned = [inside, *(body.extent for body in lesions)]
    scene = _Scene(case, turn, _upright_grid(np.concatenate(spanned), turn, voxel_mm))
    record: Record = {
        "shape": scene.grid.shape,
        "radiological": export.radiological,
        "sidesKnown": case.fibers.sides_known,
        "images": [scene.image(title, image, inside[::20]) for title, image in images.items()],
        "brain": scene.surface(glass_brain(brain)) | {"opacity": _BRAIN_OPACITY},
    }
    drawn, items = _drawn_fibers(export), []
    for done, bundle in enumerate(plan):
        report("Writing the viewer", done / len(plan))
        items.append(scene.tract(bundle, drawn[case.labels[drawn] == bundle.label]))
    for region, body in zip(regions, lesions, strict=True):
        mask = mask_on(body.shape, scene.grid).data
        items.append(scene.item("lesion", body.color, mask) | scene.surface(body))
        items[-1]["opacity"] = _OEDEMA_OPACITY if region.kind == OEDEMA else _LESION_OPACITY
    for path in case.paths:
        rod = scene.item("path", PATH_COLOR, path_mask(path, scene.grid).data)
        items.append(rod | scene.lines(np.array([path.entry, path.target]), np.array([0, 2])))
        items[-1] |= {"eye": (-turn @ path.direction).tolist(), "place": scene.place(path.target)}
    focus = [item["place"] for kind in ("lesion", "path") for item in items if item["kind"] == kind]
    record |= {"items": items, "start": [*focus, scene.place(inside.mean(axis=0))][0]}
    return record, bytes(scene.arrays)


class _Scene:
    """An array is given to the page as its type, its first byte in ``arrays``, and its length."""

    def __init__(self, case: Segmentation, turn: np.ndarray, grid: Grid) -> None:
        self.grid, self.arrays = grid, bytearray()
        self._case, self._turn = case, turn

    def image(self, title: str, image: Volume, brain: np.ndarray) -> Record:
        grey = to_bytes(image.resampled(self.grid).data, brain_window(image, brain))
        affine = np.diag([*self.grid.voxel_size, 1])
        affine[:3, 3] = self._turn @ self.grid.affine[:3, 3]
        file = nibabel.Nifti1Image(grey, affine).to_bytes()
        return {"title": title, "file": self._stored(np.frombuffer(file, "u1"), "u1")}

    def tract(self, bundle: Bundle, drawn: np.ndarray) -> Record:
        """The slices show every fiber, and the 3D view the ``drawn`` ones."""
        fibers = self._case.fibers
        record = self.item("tract", bundle.color, density(fibers, bundle.fibers, self.grid).data)
        if extent := self._case.extents.get(bundle.label):
            possible = extent.image(fibers.take(bundle.fibers), self.grid)
            record["possible"] = self._runs(possible.data)
        strands = Strands(fibers, drawn)
        return record | self.lines(strands.points, strands.offsets)

    def item(self, kind: str, color: str, mask: np.ndarray) -> Record:
        voxels = np.argwhere(mask)
        if not len(voxels):
            voxels = np.array([self.grid.shape]) // 2
        # The middle of a bent tract lies outside it.
        amid = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
        return {"kind": kind, "color": color, "mask": self._runs(mask), "place": amid.tolist()}

    def lines(self, points: np.ndarray, offsets: np.ndarray) -> Record:
        return {"points": self._points(points), "offsets": self._stored(offsets, "<u4")}

    def surface(self, body: Body) -> Record:
        points, faces, _ = mesh_of(body.shape)
        arrays = {"points": self._points(points), "faces": self._stored(faces, "<u4")}
        return arrays | {"color": body.color}

    def place(self, point: Any) -> list[int]:
        voxel = self.grid.to_voxels(np.array(point)).round()
        return voxel.clip(0, np.subtract(self.grid.shape, 1)).astype(int).tolist()

    def _points(self, points: np.ndarray) -> list[Any]:
        return self._stored(points @ self._turn.T, "<f4")

    def _runs(self, mask: np.ndarray) -> list[Any]:
        """Store the lengths of the runs outside and inside by turns, in NIfTI's order of voxels."""
        edges = np.flatnonzero(np.diff(mask.ravel("F") > 0, prepend=False, append=False))
        return self._stored(np.diff(edges, prepend=0), "<u4")

    def _stored(self, array: np.ndarray, kind: str) -> list[Any]:
        start = len(self.arrays)
        self.arrays += array.astype(kind).tobytes()
        return [kind.lstrip("<"), start, len(self.arrays)]


def _brain_images(case: Segmentation) -> tuple[dict[str, Volume], Volume]:
    """Return images by title, and the brain's mask. No face is in them, since the page travels."""
    faceless = case.copy()
    faceless.make_anonymous()
    present = faceless.image_roles
    roles = dict.fromkeys([faceless.anatomy_role, *faceless.alignments, "fa"])
    images = {title_of(role): faceless.image(role) for role in roles if role in present}
    images = {title: image for title, image in images.items() if image.data.ndim == 3}
    masks = (faceless.image(role) for role in ("mask", "fa") if role in present)
    if (mask := next((mask for mask in masks if (mask.data > 0).any()), None)) is None:
        points = case.fibers.points
        mask = fiber_density(points[np.isfinite(points).all(axis=1)])
        images = images or {"Fibers": mask}
    images = images or {"Brain mask": mask}
    return dict([*images.items()][:_MOST_IMAGES]), replace(mask, data=mask.data > 0)


def _drawn_fibers(export: Export) -> np.ndarray:
    """Return a sample of the plan's fibers, which holds each tract's nearest to each lesion."""
    case, labels = export.case, [bundle.label for bundle in export.plan.bundles]
    most = min(_MOST_FIBERS, _MOST_FIBERS_OF_ONE * len(labels))
    sample = fair_sample(case.labels, case.fibers.usable & np.isin(case.labels, labels), most)
    rows = (row for row in export.measures.bundles if row.label in labels)
    nearest = [near.fiber for row in rows for near in row.approaches if near]
    numbers = np.union1d(sample, nearest).astype(int)
    return numbers[case.fibers.usable[numbers]]


def _upright_grid(points: np.ndarray, turn: np.ndarray, voxel_mm: float) -> Grid:
    upright = points @ turn.T
    low, high = upright.min(axis=0) - _RIM_MM, upright.max(axis=0) + _RIM_MM
    voxel_mm *= max(1, (high - low).max() / _MOST_VOXELS_A_SIDE)
    x, y, z = (int(size) + 1 for size in (high - low) / voxel_mm)
    affine = np.eye(4)
    affine[:3] = turn.T @ np.column_stack([voxel_mm * np.eye(3), low])
    return Grid((x, y, z), affine)
