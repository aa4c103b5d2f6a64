"""A case's slices and 3D views. All of them show the head upright, and agree on where left is."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from fibseg._base.threads import thread_map
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Volume
from fibseg.render.anatomy import PLANES, brain_window, to_bytes, window
from fibseg.render.blending import ShownImage
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Mark, Path3D, region_bodies
from fibseg.render.nearness import margin_body
from fibseg.render.paths import along_path, path_mark
from fibseg.render.pictures import SIZE, Order, Shot, render_pictures
from fibseg.render.slice_layers import PRINT, SliceContents
from fibseg.render.slicing import REACH_MM, through
from fibseg.render.strands import MAX_DRAWN, Drawn, Strands, fair_sample, rgb
from fibseg.render.surfaces import extent_body, glass_brain
from fibseg.render.upright import upright_turn
from fibseg.results.columns import distance_text
from fibseg.results.report.canvas import slice_image
from fibseg.results.report.document import Picture
from fibseg.results.report.entries import Entry
from fibseg.results.report.lettering import write_on
from fibseg.results.report.numbering import foremost_labels, write_numbers
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.lesion import Approach
from fibseg.tracts.measures import BundleMeasures

_LETTER_COLOR = "#e8d98a"
_STRIPE_MM = 12.0
_BAR_MM = 20
_CELL_MM = 3.0  # a picture is searched for each tract in cells of this size
_CHECK_SIZE = (480, 420)
_CLOSEST_MM = 50.0  # from the middle to the top of a slice at a lesion
_AROUND_MM = 25.0  # shown beyond a large lesion's margin


class Illustrator:
    """``views`` names where the head is seen from: its side, its front or back, below or above.

    The side is that of ``lesion_center``. The other two both have the patient's right on the left
    if ``radiological``, and else both on the right.
    """

    def __init__(
        self,
        case: Segmentation,
        anatomy: Volume | None,
        lesion_center: np.ndarray | None,
        *,
        radiological: bool,
    ) -> None:
        self.anatomy, self.turn = anatomy, upright_turn(case.provenance.to_atlas)
        self._case = case
        roles = [role for role in ("mask", "fa") if role in case.image_roles]
        self._brain = case.image(roles[0]) if roles else None
        # Oedema comes first, as its inner outline would cover the tumour's.
        lesions = (region for region in case.regions if region.role == "lesion")
        self._lesions = region_bodies(sorted(lesions, key=lambda region: region.kind != OEDEMA))
        self._paths = [path_mark(path) for path in case.paths]
        self._head = self._head_points()
        self.middle = (self._head.min(axis=0) + self._head.max(axis=0)) / 2
        on_right = lesion_center is not None and (lesion_center - self.middle) @ self.turn[0] > 0
        others = ("front", "bottom") if radiological else ("back", "top")
        self.views = ("right" if on_right else "left", *others)
        self._extents: dict[int, Body] = {}
        self._windows: dict[Volume, tuple[float, float]] = {}

    @cached_property
    def bodies(self) -> list[Body]:
        """The lesions, and then any safety margin."""
        margin = margin_body(self._case.regions, self._case.margin)
        return [*self._lesions, *([margin] if margin else [])]

    def extents(self, entries: Iterable[Entry]) -> list[Body]:
        """Return the possible extents of those of these tracts that have one."""
        case = self._case
        bundles = [e.bundle for e in entries if e.bundle and e.bundle.label in case.extents]

        def body(bundle: BundleMeasures) -> Body:
            drawn = case.fibers.take(case.bundles[bundle.label].fibers)
            return extent_body(case.extents[bundle.label], drawn, bundle.color)

        new = [bundle for bundle in bundles if bundle.label not in self._extents]
        made = thread_map(body, new, "Drawing the extents")
        self._extents.update(zip((bundle.label for bundle in new), made, strict=True))
        return [self._extents[bundle.label] for bundle in bundles]

    def painted(
        self, entries: Iterable[Entry], only: np.ndarray | None = None, most: int = MAX_DRAWN
    ) -> Drawn:
        """Return these bundles' fibers, or only some. Those of a doubtful tract are striped."""
        case = self._case
        bundles = [(entry, entry.bundle.label) for entry in entries if entry.bundle]
        wanted = case.fibers.usable & np.isin(case.labels, [label for _, label in bundles])
        wanted[case.discarded] = False
        wanted &= True if only is None else np.isin(np.arange(len(wanted)), only)
        strands = Strands(case.fibers, fair_sample(case.labels, wanted, most))
        colors, labels = (
            np.zeros((len(case.bundles) + 1, 3), np.uint8),
            case.labels[strands.numbers],
        )
        for entry, label in bundles:
            colors[label] = rgb(entry.color)
        rgba = strands.paint(colors[labels], np.ones(len(labels), bool))
        doubtful = np.isin(labels, [label for entry, label in bundles if entry.status == DOUBTFUL])
        across = strands.points @ (np.ones(3) / np.sqrt(3))
        striped = doubtful[strands.owner] & (across / _STRIPE_MM % 1 < 0.45)
        is_dark = (colors @ (0.3, 0.6, 0.1) < 128)[labels[strands.owner]]  # darker would vanish
        rgba[striped, :3] //= 3
        rgba[striped & is_dark, :3] += 160
        return Drawn(strands, rgba)

    def shot(
        self, painted: Drawn, axis: int, near: Approach | None = None, extents: Sequence[Body] = ()
    ) -> Shot:
        """Describe the view along an axis, with the least distance marked."""
        marks: list[Mark] = [*self._glass, *extents, *self.bodies, *self._paths]
        if near is not None:
            ends = np.array([near.on_fiber, near.on_lesion])
            marks.append(Path3D(ends, label=f"{distance_text(near)} mm"))
        return Shot(painted, self._framed[axis], marks)

    def shot_along(self, painted: Drawn, path: SurgicalPath) -> Shot:
        """Describe the view from the entry towards the target."""
        camera = along_path(path, path.length, self.turn).framing(self._head, SIZE[0] / SIZE[1])
        return Shot(painted, camera, [*self._glass, *self.bodies, path_mark(path)])

    def render(self, shots: Sequence[Shot]) -> list[Image.Image]:
        return render_pictures(Order(shots, self.turn, self._case.fibers.sides_known))

    def view_name(self, axis: int) -> str:
        view = self.views[axis]
        if axis < 2 and not self._case.fibers.sides_known:
            return "From one side"
        return {"top": "From above", "bottom": "From below"}.get(view, f"From the {view}")

    def slices(
        self,
        painted: Drawn,
        point: np.ndarray,
        *,
        near: Approach | None = None,
        width: int = 480,
        title: str = "",
        axes: Sequence[int] = (2, 1, 0),
        numbered: Sequence[Entry] = (),
        extents: Sequence[Body] = (),
    ) -> list[Picture]:
        """Cut the anatomy, the fibers and the lesions through a point, and ring ``near``."""
        if self.anatomy is None:
            return []
        anatomy, size = self.anatomy, (width, width * SIZE[1] // SIZE[0])
        bodies = [*extents, *self.bodies]

        def picture(axis: int) -> Picture:
            camera = self._close_to(point, axis)
            image = self._slice(
                anatomy, camera, size, fibers=[painted], bodies=bodies, paths=self._paths
            )
            if near is not None:
                _ring(image, camera, near.on_fiber, near.on_lesion)
            self._number(image := image.reduce(2), camera, painted, numbered, is_slice=True)
            return self._finished(image, camera, PLANES[axis], title)

        return thread_map(picture, axes)

    def path_slices(
        self,
        painted: Drawn,
        path: SurgicalPath,
        depths: Sequence[float],
        *,
        width: int,
        extents: Sequence[Body] = (),
    ) -> list[Picture]:
        """Cut in the plane of a path that is most like a coronal or axial one, and across it."""
        if self.anatomy is None:
            return []
        usual = min(self._framed[1:], key=lambda camera: abs(camera.axes[2] @ path.direction))
        eye = usual.axes[2] - (usual.axes[2] @ path.direction) * path.direction
        half_height = max(path.length / 2 + _AROUND_MM, _CLOSEST_MM)
        lengthwise = Camera(path.at(path.length / 2), usual.axes, half_height)
        views = [("in line with the path", lengthwise.turned_to(eye, usual.axes[1]))]
        for depth in depths:
            camera = replace(along_path(path, depth, self.turn), half_height=_CLOSEST_MM)
            where = "at the target" if depth == path.length else f"{depth:.0f} mm deep"
            views.append((f"across, {where}", camera))
        pictures, size = [], (width, width * SIZE[1] // SIZE[0])
        over = {"fibers": [painted], "bodies": [*extents, *self.bodies], "paths": [path_mark(path)]}
        for place, (name, camera) in enumerate(views):
            image = self._slice(self.anatomy, camera, size, **over)
            end = camera.focus if place else np.array(path.target)
            _ring(image, camera, end, end)
            pictures.append(self._finished(image.reduce(2), camera, name, ""))
        return pictures

    def number_view(
        self, image: Image.Image, axis: int, painted: Drawn, entries: Sequence[Entry]
    ) -> None:
        """Write on a 3D view where each of these tracts stands in their list."""
        self._number(image, self._framed[axis], painted, entries, is_slice=False)

    def atlas_check(self, overlay: Fibers, colors: dict[str, str], image: Volume) -> list[Picture]:
        """Draw the atlas's fibers, as they were laid on the case, over an image of the scan."""
        strands = Strands(overlay, np.flatnonzero(overlay.usable))
        own = np.tile(rgb("#ffffff"), (len(overlay), 1))
        for code, numbers in overlay.groups.items():
            own[numbers] = rgb(colors.get(code, "#ffbe00"))
        shown = np.ones(len(strands.numbers), bool)
        painted = Drawn(strands, strands.paint(own[strands.numbers], shown))
        return self._checks(image, "Atlas", 1, atlas=painted, bodies=self.bodies)

    def fit_check(self, image: Volume, scan: Volume, title: str) -> list[Picture]:
        """Draw the edges of an image of the scan over another image."""
        return self._checks(image, title, 0.85, edges_of=scan)  # with the skull

    def _checks(self, image: Volume, title: str, zoom: float, **over: Any) -> list[Picture]:
        def picture(axis: int) -> Picture:
            camera = through(self._framed[axis].zoomed(zoom), self._off_midline)
            drawn = self._slice(image, camera, _CHECK_SIZE, **over)
            return self._finished(drawn.reduce(2), camera, PLANES[axis], title)

        return thread_map(picture, (2, 1, 0))

    def _number(
        self,
        image: Image.Image,
        camera: Camera,
        painted: Drawn,
        entries: Sequence[Entry],
        *,
        is_slice: bool,
    ) -> None:
        """Colours alone do not tell many tracts apart, least of all in print."""
        if len(entries) > 1:
            points, owners = painted.strands.points, painted.strands.owner
            if is_slice:
                heights = points @ camera.axes[2].astype(np.float32) - camera.focus @ camera.axes[2]
                points, owners = points[near := np.abs(heights) <= REACH_MM], owners[near]
            labels = self._case.labels[painted.strands.numbers[owners]]
            seen = camera.to_pixels(points, image.size)
            cell = _CELL_MM * image.height / (2 * camera.half_height)
            cells = foremost_labels(seen, labels, image.size, cell, is_slice=is_slice)
            write_numbers(image, cells, entries)

    @cached_property
    def _glass(self) -> list[Body]:
        return [glass_brain(self._brain)] if self._brain and self._brain.data.any() else []

    @property
    def _off_midline(self) -> np.ndarray:
        """The midline itself shows little of either hemisphere."""
        reach = np.ptp(self._head @ self.turn.T, axis=0)
        return (
            self.middle
            + (reach * (0.17 if self.views[0] == "right" else -0.17, 0, 0.08)) @ self.turn
        )

    def _head_points(self) -> np.ndarray:
        """Return points that span what every picture must show."""
        points = self._case.fibers.points
        parts = [points[:: len(points) // 20_000 + 1], *(body.extent for body in self._lesions)]
        parts += [path.points for path in self._paths]
        if (image := self._brain or self.anatomy) is not None:
            bright = to_bytes(image.data[::2, ::2, ::2], window(image.data)) > 12
            voxels = 2 * np.argwhere(bright.reshape(*bright.shape[:3], -1).any(axis=-1))
            parts.append(image.grid.to_world(voxels[:: len(voxels) // 20_000 + 1]))
        points = np.concatenate(parts)
        points = points[np.isfinite(points).all(axis=1)]
        return points if len(points) else np.zeros((1, 3))

    @cached_property
    def _framed(self) -> list[Camera]:
        """Return a camera for each axis. The first two stand side by side, and share a scale."""
        cameras = [Camera.standard(view, self.turn) for view in self.views]
        *upright, axial = (camera.framing(self._head, SIZE[0] / SIZE[1]) for camera in cameras)
        half_height = max(camera.half_height for camera in upright)
        return [*(replace(camera, half_height=half_height) for camera in upright), axial]

    def _close_to(self, point: np.ndarray, axis: int) -> Camera:
        """Return the slice through a point; with a lesion, enlarged around that point."""
        whole = through(self._framed[axis], point)
        if not self._lesions:
            return whole
        extent = np.concatenate([body.extent for body in self._lesions])
        needed = np.ptp(extent, axis=0).max() / 2 + self._case.margin + _AROUND_MM
        half_height = min(max(needed, _CLOSEST_MM), whole.half_height)
        plane = whole.axes[:2]
        room = np.ptp(self._head @ plane.T, axis=0) / 2 + 15  # what lies farther out is air
        leeway = (room - half_height * np.array([SIZE[0] / SIZE[1], 1])).clip(0)
        shift = np.clip(plane @ (point - whole.focus), -leeway, leeway)
        return Camera(whole.focus + shift @ plane, whole.axes, half_height)

    def _slice(
        self, image: Volume, camera: Camera, size: tuple[int, int], **over: Any
    ) -> Image.Image:
        """Return the slice at twice its size. ``over`` is more of its `SliceContents`."""
        if image not in self._windows:
            is_grey = image.data.ndim == 3
            self._windows[image] = (
                brain_window(image, self._head) if is_grey else window(image.data)
            )
        images = [ShownImage(image, self._windows[image])]
        return slice_image(SliceContents(camera, size, 2, PRINT, images, **over))

    def _finished(self, image: Image.Image, camera: Camera, plane: str, title: str) -> Picture:
        letters = camera.letters(self.turn, sides_known=self._case.fibers.sides_known)
        places = (0.035, 0.5), (0.965, 0.5), (0.5, 0.04), (0.5, 0.96)
        for letter, place in zip(letters, places, strict=True):
            write_on(image, place, letter, "mm", color=_LETTER_COLOR, size=0.048, bold=True)
        plane = plane.capitalize()
        write_on(image, (0.02, 0.045), plane, "lm")
        write_on(image, (0.98, 0.045), title, "rm")
        bar = _BAR_MM * image.height / (2 * camera.half_height)
        right, y = 0.98 * image.width, 0.97 * image.height
        ImageDraw.Draw(image).rectangle((right - bar, y - 2, right, y + 2), "white", "black")
        write_on(image, (0.98, 0.955), f"{_BAR_MM} mm", "rs", size=0.03)
        return Picture.of(image, f"{plane} slice, with {letters[0]} on the left")


def _ring(image: Image.Image, camera: Camera, point: np.ndarray, to: np.ndarray) -> None:
    """Ring a point, and draw the gap from there to another."""
    ends = camera.to_pixels(np.array([point, to]), image.size)[:, :2]
    draw, radius = ImageDraw.Draw(image), 0.026 * image.height
    for color, rim in (("black", 2), ("white", 0)):
        draw.circle(tuple(ends[0]), radius + rim, outline=color, width=5 + 2 * rim)
        draw.line(ends.ravel().tolist(), color, 5 + 2 * rim)
