"""What napari calls to read, to write and to open samples.

In a window, files go to the app, which opens them off the GUI thread and adds the layers itself.
Without one, they come back as plain layers.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
import numpy as np

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.images import load_volume, save_volume
from fibseg.io.tractograms import load_fibers, save_fibers
from fibseg.render.strands import Strands, fair_sample
from fibseg.results.bundle_files import grouped_fibers
from fibseg_napari.files import samples
from fibseg_napari.files.opening import kind_of, open_paths
from fibseg_napari.layers.geometry import OF_CASE, layer_arguments, layer_volume, swap_axes
from fibseg_napari.state.tasks import later
from fibseg_napari.state.workspace import Workspace

LayerData = list[tuple[Any, ...]]

_NO_LAYERS: LayerData = [(None,)]  # napari's sign that reading succeeded without a layer
_waiting: list[Path] = []


def get_reader(path: str | Sequence[str]) -> Callable[[Any], LayerData] | None:
    return _read if all(map(kind_of, _paths(path))) else None


def write_fibers(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write all fibers behind the Fibers layer, with one group for each bundle."""
    source = attributes["metadata"].get(OF_CASE)
    if isinstance(source, Fibers):
        save_fibers(source, path)
    elif isinstance(source, Workspace) and source.segmentation is not None:
        save_fibers(grouped_fibers(source.segmentation), path)
    else:
        raise InputError(
            "this layer holds no fibers", about=attributes["name"], way_out="choose “Fibers”"
        )
    return [path]


def write_image(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    place = {key: attributes[key] for key in ("scale", "translate", "rotate", "shear", "affine")}
    layer = napari.layers.Image(
        data, name=attributes["name"], rgb=attributes.get("rgb", False), **place
    )
    save_volume(layer_volume(layer), path)
    return [path]


def sample_phantom() -> LayerData:
    if workspace := _workspace():
        samples.open_phantom(workspace)
        return _passing_layer(workspace)
    from fibseg.commands import track
    from fibseg_samples.phantom import write_phantom

    with tempfile.TemporaryDirectory() as folder:
        tracking = track(write_phantom(Path(folder)))
    return [_image_layer(tracking.maps["fa"], "FA"), _fiber_layer(tracking.fibers, "Fibers")]


def sample_bundles() -> LayerData:
    if workspace := _workspace():
        samples.open_bundles(workspace)
        return _passing_layer(workspace)
    from fibseg_samples.real import dipy_bundles

    return [_fiber_layer(dipy_bundles(), "Fibers")]


def sample_scan() -> LayerData:
    if workspace := _workspace():
        samples.open_real_scan(workspace)
        return _passing_layer(workspace)
    from fibseg_samples.real import fetch_scan

    return _read(fetch_scan())


def _passing_layer(workspace: Workspace) -> LayerData:
    """napari insists that a sample bring a layer at once, so an empty one comes and goes."""
    layers, token = workspace.viewer.layers, object()

    def remove() -> None:
        for layer in [layer for layer in layers if layer.metadata.get(OF_CASE) is token]:
            layers.remove(layer)

    later(workspace, remove)
    return [(np.empty((0, 2, 3)), {"name": "Sample", "metadata": {OF_CASE: token}}, "vectors")]


def _paths(path: Any) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else [Path(one) for one in path]


def _workspace() -> Workspace | None:
    if (viewer := napari.current_viewer()) is None:
        return None
    from fibseg_napari._app import App

    app = App.of(viewer)
    app.show()
    return app.workspace


def _read(path: Any) -> LayerData:
    if (workspace := _workspace()) is None:
        return [_plain_layer(one) for one in _paths(path)]

    def open_waiting() -> None:
        paths, _waiting[:] = _waiting[:], []
        open_paths(workspace, paths)

    # napari reads files that were chosen together one by one, but they make one case.
    _waiting.extend(_paths(path))
    later(workspace, open_waiting)
    return _NO_LAYERS


def _plain_layer(path: Path) -> tuple[Any, ...]:
    if kind_of(path) == "case":
        return _fiber_layer(Segmentation.load(path).fibers, path.name)
    if kind_of(path) == "tractogram":
        return _fiber_layer(load_fibers(path), path.name)
    return _image_layer(load_volume(path), path.name)


def _image_layer(volume: Volume, name: str) -> tuple[Any, ...]:
    data, place = layer_arguments(volume)
    if data.ndim == 4:
        data = np.moveaxis(data, 3, 0)
        place = {"scale": (1, *place["scale"]), "translate": (0, *place["translate"])}
    return data, {"name": name, "rgb": False, **place}, "image"


def _fiber_layer(fibers: Fibers, name: str) -> tuple[Any, ...]:
    strands = Strands(fibers, fair_sample(np.zeros(len(fibers), int), fibers.usable, 2000))
    points, pieces = swap_axes(strands.points), strands.pieces
    vectors = np.stack([points[pieces], points[pieces + 1] - points[pieces]], axis=1)
    style = {
        "edge_color": np.abs(strands.tangents[pieces]),
        "edge_width": 0.4,
        "vector_style": "line",
    }
    return vectors, {"name": name, "metadata": {OF_CASE: fibers}, **style}, "vectors"
