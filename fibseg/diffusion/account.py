"""What was measured in a scan and what was done to it, in words and as its quality record."""

from dataclasses import dataclass

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.data.gradients import name_volumes
from fibseg.data.protocol import ScanProtocol
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.distortion import Distortion
from fibseg.diffusion.gradient_check import TableFix
from fibseg.diffusion.motion import Motion
from fibseg.diffusion.quality import Corrected, Correction, Quality, sides_cut
from fibseg.diffusion.settings import TrackingSettings


@dataclass(frozen=True, eq=False)
class Account:
    """``unchecked`` has a sentence for each check that could not be made."""

    scan: Scan
    measured: Motion | None
    applied: Motion
    distortion: Distortion | None
    fix: TableFix | None
    unchecked: list[str]
    settings: TrackingSettings

    def tell(self) -> None:
        """Warn of what the user has not heard of yet."""
        scan, measured = self.scan, self.measured
        if len(scan.parts) > 1:
            warn(Kind.INTERPRETED, self._parts())
        if measured and measured.significant.any():
            warn(Kind.MOTION, self._motion(measured), about=scan.name)
        if measured and measured.bent.any():
            warn(Kind.EDDY_CURRENTS, self._eddy_currents(measured), about=scan.name)

    def quality(self, brain: Volume, snr: float | None) -> Quality:
        scan, measured, shift = self.scan, self.measured, None
        done: dict[Corrected, str] = {}
        remaining = list(self.unchecked)
        if len(scan.parts) > 1:
            # The record stays in an anonymous case, so it names no file.
            done[Corrected.PARTS] = f"One scan was made of {len(scan.parts)} series."
        if scan.rescaled:
            volumes = name_volumes(np.array(scan.rescaled))
            done[Corrected.GAIN] = f"The receiver's gain was evened out in {volumes}."
        if scan.left_out:
            done[Corrected.VOLUMES] = f"The fit leaves out {name_volumes(np.array(scan.left_out))}."
        if self.fix:
            done[Corrected.TABLE] = f"The gradient table was fixed: {self.fix}."
        if self.settings.denoise:
            done[Corrected.NOISE] = "Noise was reduced by MP-PCA."
        if measured is None:
            remaining.append(
                "Motion and eddy currents could not be measured, as the scan shows too little of "
                "a brain."
            )
        else:
            for kind, marked, clause in (
                (Corrected.MOTION, self.applied.moved, self._motion(measured)),
                (Corrected.EDDY, self.applied.bent, self._eddy_currents(measured)),
            ):
                if marked.any():
                    done[kind] = _sentence(clause)
                else:
                    remaining.append(_sentence(clause))
        if self.distortion:
            shift = float(np.percentile(np.abs(self.distortion.shift.data[brain.data]), 95))
            done[Corrected.DISTORTION] = (
                f"Susceptibility distortion was corrected with a reversed series: 95% of the brain "
                f"moved by up to {shift:.1f} mm, and the squared difference of the two b0s fell by "
                f"{1 - self.distortion.remaining:.0%}."
            )
        else:
            remaining.append(
                "Susceptibility distortion remains, as no reversed series was used. Unless the "
                "scan was corrected before, tracts can lie several millimetres off the anatomy, "
                "most of all near the skull base and the frontal pole."
            )
        remaining.append(
            "Motion within a volume, Gibbs ringing and the non-linearity of the gradients are not "
            "corrected."
        )
        return Quality(
            snr=snr,
            motion_mm=float(measured.distances.max()) if measured else None,
            eddy_mm=float(measured.eddy_shifts.max()) if measured else None,
            volumes=len(scan.gradients) + len(scan.left_out),
            moved_volumes=tuple(scan.numbers[self.applied.moved].tolist()),
            bad_volumes=scan.left_out,
            brain_ml=float(brain.data.sum() * brain.grid.voxel_size.prod() / 1000),
            cut_at=sides_cut(brain),
            distortion_mm=shift,
            corrections=tuple(Correction(kind=kind, text=text) for kind, text in done.items()),
            not_corrected=tuple(remaining),
            protocol=ScanProtocol.of(scan),
            directions=scan.gradients.distinct_directions,
        )

    def _parts(self) -> str:
        *first, last = (part.name for part in self.scan.parts)
        return f"one scan was made of {', '.join(first)} and {last}"

    def _motion(self, measured: Motion) -> str:
        most = self._millimetres(measured.distances.max())
        if moved := int(self.applied.moved.sum()):
            volumes = f"{moved} volume{'s' * (moved > 1)}"
            return f"the head moved by up to {most}; this motion was corrected in {volumes}"
        if measured.significant.any():
            return f"the head moved by up to {most}, and motion correction was turned off"
        return f"the head moved by at most {most}, too little to need correcting"

    def _eddy_currents(self, measured: Motion) -> str:
        most = self._millimetres(measured.eddy_shifts.max())
        if self.applied.bent.any():
            return f"eddy currents bent the volumes by up to {most}, which was corrected"
        if measured.bent.any():
            return f"eddy currents bent the volumes by up to {most}, and correction was turned off"
        return f"eddy currents bent the volumes by at most {most}, too little to need correcting"

    def _millimetres(self, length: float) -> str:
        return f"{length:.{1 if self.scan.head_scale == 1 else 2}f} mm"


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
