"""The process that draws for `pictures`."""

import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fibseg.render.pictures import SIZE, Order
from fibseg.render.scene import Scene

_OVERSAMPLING = 2
_TEXT_SCALE = 1.6  # a picture is printed at half a page's width


def draw(order: Order, file: Path) -> None:
    size = SIZE[0] * _OVERSAMPLING, SIZE[1] * _OVERSAMPLING
    scene = Scene(size, scale=_OVERSAMPLING, text_scale=_TEXT_SCALE)
    scene.turn, scene.sides_known = order.turn, order.sides_known
    pictures = []
    for shot in order.shots:
        scene.show_layers([shot.fibers])
        scene.show_marks("all", shot.marks)
        scene.camera = shot.camera
        pictures.append(np.asarray(Image.fromarray(scene.render()).reduce(_OVERSAMPLING)))
    np.save(unfinished := file.with_name("unfinished.npy"), pictures)
    unfinished.replace(file)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    draw(pickle.loads(path.read_bytes()), path.with_suffix(".npy"))
