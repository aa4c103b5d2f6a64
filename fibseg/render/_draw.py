"""The process that draws for `pictures`. Without an order, it only tries OpenGL."""

import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fibseg.render.anatomy import cut, to_bytes, window
from fibseg.render.camera import Camera
from fibseg.render.marks import Body
from fibseg.render.pictures import Order
from fibseg.render.scene import Scene

_SIZE = (800, 700)
_OVERSAMPLING = 2
_TEXT_SCALE = 2.2  # a report prints three views across a page
_OVERVIEW = ("left", "front", "top")


def draw(order: Order) -> None:
    size = _SIZE[0] * _OVERSAMPLING, _SIZE[1] * _OVERSAMPLING
    scene = Scene(size, scale=_OVERSAMPLING, text_scale=_TEXT_SCALE)
    scene.sides_known = order.sides_known
    scene.show_fibers(order.strands, order.rgba)
    scene.show_marks("all", order.marks)
    bodies = [mark.extent for mark in order.marks if isinstance(mark, Body)]
    points = np.concatenate([order.strands.points, *bodies])
    for view, file in order.files.items():
        parts = _OVERVIEW if view == "overview" else (view,)
        pixels = np.hstack([_view(scene, order, part, points) for part in parts])
        unfinished = file.with_suffix(".part")
        Image.fromarray(pixels).reduce(_OVERSAMPLING).save(unfinished, "PNG")
        unfinished.replace(file)


def _view(scene: Scene, order: Order, view: str, points: np.ndarray) -> np.ndarray:
    scene.camera = Camera.standard(view)
    if order.anatomy is not None and len(points):
        # The slice through the fibers' middle is their backdrop, so that it hides none of them.
        axis = int(np.argmax(np.abs(scene.camera.axes[2])))
        behind = 0 if view == "oblique" else -np.sign(scene.camera.axes[2, axis]) * 250
        middle = float(np.median(points[:, axis]))
        scene.show_planes(order.anatomy, {axis: middle}, shift=behind)
        points = np.concatenate([points, _head(order, axis, middle)])
    scene.frame(points)
    scene.camera = scene.camera.zoomed(0.95)  # room for the letters
    return scene.render()


def _head(order: Order, axis: int, position: float) -> np.ndarray:
    assert order.anatomy is not None
    values, points = cut(order.anatomy, axis, position)
    return points[to_bytes(values, window(order.anatomy.data)).max(axis=-1) > 30]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        draw(pickle.loads(Path(sys.argv[1]).read_bytes()))
    else:
        sys.exit(not Scene((64, 64)).render().any())
