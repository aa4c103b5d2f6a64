"""Pictures of a segmentation. Another process draws them, since a missing OpenGL kills it."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.progress import report
from fibseg.data.volume import Volume
from fibseg.render.marks import Body, Mark
from fibseg.render.strands import Strands, bundle_colors, fair_sample

if TYPE_CHECKING:
    from fibseg.case import Segmentation

_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Order:
    """All that the drawing process needs."""

    strands: Strands
    rgba: np.ndarray
    sides_known: bool
    anatomy: Volume | None
    marks: tuple[Mark, ...]
    files: dict[str, Path]


def render_pictures(
    segmentation: Segmentation,
    folder: str | os.PathLike[str],
    *,
    views: Sequence[str] = ("left", "front", "top"),
    anatomy: Volume | None = None,
    bundles: Iterable[int] | None = None,
    marks: Iterable[Mark] = (),
    prefix: str = "",
) -> dict[str, Path]:
    """Write ``<prefix><view>.png`` for each view, and return the files that could be drawn.

    A view is one of `camera.VIEWS`, or "overview" for left, front and top side by side.
    ``bundles`` are the labels to show alone. The segmentation's lesions are always drawn.
    """
    fibers, labels = segmentation.fibers, segmentation.labels
    wanted = fibers.usable if bundles is None else fibers.usable & np.isin(labels, list(bundles))
    strands = Strands(fibers, fair_sample(labels, wanted))
    colors = bundle_colors(labels[strands.numbers], segmentation.bundles)
    rgba = strands.paint(colors, np.ones(len(colors), bool))
    lesions = [Body.of(region) for region in segmentation.regions if region.role == "lesion"]
    files = {view: Path(folder) / f"{prefix}{view}.png" for view in views}
    with tempfile.TemporaryDirectory(prefix=".fibseg-", dir=folder) as scratch:
        drafts = {view: Path(scratch).resolve() / f"{view}.png" for view in views}
        order = Order(strands, rgba, fibers.sides_known, anatomy, (*lesions, *marks), drafts)
        _draw_elsewhere(order, Path(scratch))
        drawn = {view: drafts[view].replace(files[view]) for view in views if drafts[view].exists()}
    if len(drawn) < len(files):
        warn(
            "the pictures could not be drawn, most likely for lack of OpenGL; on Debian or "
            "Ubuntu, install libegl1 and libgl1-mesa-dri"
        )
    return drawn


def opengl_works() -> bool:
    """Tell, without risk to this process, whether a scene can be drawn."""
    return _run_drawing([]) == 0


def _draw_elsewhere(order: Order, scratch: Path) -> None:
    file = scratch / "order"
    file.write_bytes(pickle.dumps(order))
    _run_drawing([str(file)])


def _run_drawing(arguments: list[str]) -> int | None:
    command = [sys.executable, "-P", "-m", "fibseg.render._draw", *arguments]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            for _ in range(_PATIENCE_SECONDS * 5):
                report("Drawing")
                try:
                    return process.wait(0.2)
                except subprocess.TimeoutExpired:
                    continue
        finally:
            process.kill()
    return None
