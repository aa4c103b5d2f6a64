"""Opening files of every kind into a workspace."""

from collections.abc import Mapping
from pathlib import Path

from fibseg.data.volume import Volume
from fibseg.io.images import load_volume


def load_images(images: Mapping[str, Path]) -> dict[str, Volume]:
    return {role: load_volume(path) for role, path in images.items() if role != "dwi"}
