"""Where images made in the app wait until their case is saved."""

import shutil
import tempfile
from pathlib import Path

from platformdirs import user_state_path

from fibseg.io.atomic import staged_folder


class Storage:
    """Folders that outlast a crash, so that a recovered case finds its maps."""

    def __init__(self) -> None:
        self._root = user_state_path("fibseg") / "images"
        self._made: list[Path] = []

    def new_folder(self) -> Path:
        self._root.mkdir(parents=True, exist_ok=True)
        self._made.append(Path(tempfile.mkdtemp(dir=self._root)))
        return self._made[-1]

    def holds(self, path: Path) -> bool:
        return Path(path).resolve().is_relative_to(self._root.resolve())

    def copy_out(self, images: dict[str, Path], folder: Path) -> dict[str, Path]:
        """Copy the images that are stored here into a folder; return where all now are."""
        stored = {role: Path(path) for role, path in images.items() if self.holds(path)}
        if stored:
            with staged_folder(folder) as scratch:
                for path in stored.values():
                    shutil.copyfile(path, scratch / path.name)
        return images | {role: folder / path.name for role, path in stored.items()}

    def clear(self) -> None:
        for folder in self._made:
            shutil.rmtree(folder, ignore_errors=True)
