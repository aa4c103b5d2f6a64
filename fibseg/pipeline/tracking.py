"""What tracking a scan gives."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # dipy is slow to import, and a case needs none
    from fibseg._base.notes import Note
    from fibseg.data.fibers import Fibers
    from fibseg.data.scan import Scan
    from fibseg.data.volume import Volume
    from fibseg.data.warps import SeriesPlace
    from fibseg.diffusion.orientations import Orientations
    from fibseg.diffusion.quality import Quality
    from fibseg.diffusion.settings import TrackingSettings
    from fibseg.diffusion.tensors import Tensors


@dataclass(frozen=True, eq=False)
class Tracking:
    """The fibers and maps of a scan. With no fibers, the last warning names the likely cause.

    Attributes
    ----------
    fibers
        The fibers, in the scan's RAS+ millimetres.
    maps
        The images by name, such as ``"fa"``, ``"b0"`` and ``"mask"``.
    settings
        The settings that were used.
    warnings
        What was done to the scan, and what the user should know.
    scan, tensors
        The corrected scan with all its shells, and the tensors fitted to it. On the way to a case,
        the scan is dropped.
    orientations
        The fiber orientations by CSD, if that model was chosen.
    quality
        Figures of the scan's quality, and sentences on what was and was not corrected.
    places
        How the head lay in each series that was read, by its name.
    inputs
        Every file that was read.
    """

    fibers: Fibers
    maps: dict[str, Volume]
    settings: TrackingSettings
    warnings: list[Note]
    scan: Scan | None
    tensors: Tensors
    orientations: Orientations | None
    quality: Quality
    places: dict[str, SeriesPlace]
    inputs: tuple[Path, ...]
