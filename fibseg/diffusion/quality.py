"""A scan's quality in a few figures, and what was done about it."""

from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine
from pydantic import BaseModel, ConfigDict, computed_field, model_validator
from scipy import ndimage

from fibseg.data.protocol import ScanProtocol
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Volume

if TYPE_CHECKING:  # every report reads a quality, and need not load dipy for that
    from fibseg.diffusion.motion import Motion

_SIDES = (("left", "right"), ("back", "front"), ("bottom", "top"))
# Of the brain's largest section. The cap beyond such a cut is 5 mm high, and so holds white matter.
# The brainstem, which is always cut, has less.
_CUT_SHARE = 0.15
_ENOUGH_DIRECTIONS = 28  # the unknowns of a voxel's fiber orientations, at order 6
_COARSE_MM = 2.5


class Corrected(StrEnum):
    """What can be corrected in a scan. Case files store these names, so they stay."""

    PARTS = auto()
    GAIN = auto()
    VOLUMES = auto()
    TABLE = auto()
    NOISE = auto()
    MOTION = auto()
    EDDY = auto()
    DISTORTION = auto()
    OTHER = auto()


# Releases before 0.3 stored only the sentences, which began so.
_OPENINGS = {
    "The fit leaves out": Corrected.VOLUMES,
    "The gradient table": Corrected.TABLE,
    "Noise was": Corrected.NOISE,
    "The head moved": Corrected.MOTION,
    "Susceptibility": Corrected.DISTORTION,
}


class Correction(BaseModel):
    """One thing that was corrected, and a sentence on it for a report."""

    model_config = ConfigDict(frozen=True)

    kind: Corrected
    text: str


class Quality(BaseModel):
    """The quality of a scan. A figure is None where the scan does not allow measuring it.

    Attributes
    ----------
    snr
        The b0's median signal in the brain, divided by the noise.
    motion_mm
        The brain's mean displacement in the volume where the head moved most.
    eddy_mm
        The same for eddy currents, in the volume that they bent most.
    volumes, moved_volumes, bad_volumes
        The file's count of volumes, and the numbers of those moved back and of those left out.
    brain_ml, cut_at
        The brain's volume in the scan, and the sides at which the scan cuts it off.
    distortion_mm
        The shift that 95% of the brain stayed within, if distortion was corrected.
    corrections
        What was corrected. Each has a ``kind``, such as "motion" or "table", and a ``text``.
    corrected, not_corrected
        Plain sentences for a report.
    protocol, directions
        The b-values, weighted volumes and voxel size; and how many of their directions differ.
    """

    model_config = ConfigDict(frozen=True)

    snr: float | None
    motion_mm: float | None
    eddy_mm: float | None = None
    volumes: int
    moved_volumes: tuple[int, ...]
    bad_volumes: tuple[int, ...]
    brain_ml: float
    cut_at: tuple[str, ...]
    distortion_mm: float | None
    corrections: tuple[Correction, ...]
    not_corrected: tuple[str, ...]
    protocol: ScanProtocol | None = None
    directions: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _type_stored_sentences(cls, record: dict[str, Any]) -> dict[str, Any]:
        def typed(text: str) -> Correction:
            kinds = (kind for opening, kind in _OPENINGS.items() if text.startswith(opening))
            return Correction(kind=next(kinds, Corrected.OTHER), text=text)

        return {"corrections": [typed(text) for text in record.get("corrected", ())], **record}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def corrected(self) -> tuple[str, ...]:
        return tuple(each.text for each in self.corrections)

    @property
    def text(self) -> str:
        """The figures in one line."""
        snr = "SNR not measured" if self.snr is None else f"SNR {self.snr:.0f}"
        motion = "motion not measured"
        if self.motion_mm is not None:
            motion = f"motion up to {self.motion_mm:.1f} mm" + ", corrected" * bool(
                self.moved_volumes
            )
        bad = f"{len(self.bad_volumes) or 'none'} of {self.volumes} volumes left out"
        cut = f"cut off at the {' and '.join(self.cut_at)}" if self.cut_at else "not cut off"
        millilitres = f"{self.brain_ml:,.{0 if self.brain_ml >= 10 else 2}f}"
        figures = f"{snr}; {motion}; {bad}; {millilitres} ml of brain, {cut}"
        if self.protocol is None:
            return figures
        edges = " × ".join(f"{edge:g}" for edge in self.protocol.voxel_mm)
        directions = self.directions or self.protocol.directions
        return f"{directions} directions; voxels of {edges} mm; {figures}"

    @property
    def limits(self) -> str:
        """What the directions, the voxels and the field of view keep the tracts from showing."""
        sentences = []
        if self.protocol:
            if (self.directions or self.protocol.directions) < _ENOUGH_DIRECTIONS:
                sentences.append(
                    "So few directions part crossing fibers poorly: a tract can lack its side "
                    "branches, and be wider than it is drawn."
                )
            edge = max(self.protocol.voxel_mm)
            thin = ", and a thin tract can be missed" * (edge > _COARSE_MM)
            sentences.append(
                f"A tract's edge, and so its distance to a lesion, is blurred over a voxel, up to "
                f"{edge:g} mm{thin}."
            )
        if self.cut_at:
            sentences.append("Tracts end where the scan does.")
        return " ".join(sentences)


def signal_to_noise(scan: Scan, brain: Volume, motion: "Motion") -> float | None:
    """Take for noise what a tensor leaves unexplained, in the voxels where it explains most."""
    fitted = scan.gradients.for_tensors
    gradients = scan.gradients.take(fitted)
    voxels = np.argwhere(ndimage.binary_erosion(brain.data, iterations=2, border_value=1))
    points, grid = brain.grid.to_world(voxels[:: 1 + len(voxels) // 5000]), scan.image.grid
    signal = np.empty((len(points), len(gradients)))
    for column, number in enumerate(np.flatnonzero(fitted)):  # interpolation would hide noise
        nearest = np.rint(grid.to_voxels(apply_affine(motion.matrices[number], points))).astype(int)
        signal[:, column] = scan.image.data[
            (*nearest.clip(0, np.subtract(grid.shape, 1)).T, number)
        ]
    signal = signal[is_signal(signal).all(axis=1)]
    if len(gradients) < 10 or len(signal) < 100:
        return None
    design = np.c_[gradients.dyads * gradients.bvals[:, None] / 1000, np.ones(len(gradients))]
    expected = np.exp(np.log(signal) @ design @ np.linalg.pinv(design))
    noise = np.sqrt(((signal - expected) ** 2).sum(axis=1) / (len(gradients) - 7))
    weighted = expected[:, ~gradients.is_b0]
    # Crossing fibers and the noise floor would count as noise too.
    plain = weighted.min(axis=1) >= np.median(weighted.min(axis=1))
    level = np.median(signal[:, gradients.is_b0])
    return float(level / max(np.median(noise[plain]), level / 1000))


def sides_cut(brain: Volume) -> tuple[str, ...]:
    """Name the sides at which the box ends within the brain."""
    data, cut = brain.stored_as_ras().data, []
    for axis, names in enumerate(_SIDES):
        areas = np.moveaxis(data, axis, 0).sum(axis=(1, 2))
        ends = zip(names, areas[[0, -1]], strict=True)
        cut += [name for name, area in ends if area > _CUT_SHARE * areas.max()]
    return tuple(cut)
