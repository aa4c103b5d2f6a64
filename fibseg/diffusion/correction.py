"""From a scan as it was read to one that is checked and corrected, with its mask and tensors."""

from dataclasses import dataclass, replace

import numpy as np

from fibseg._base.errors import MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.gradients import name_volumes
from fibseg.data.scan import ReversedSeries, Scan
from fibseg.data.volume import Volume
from fibseg.diffusion import verdicts
from fibseg.diffusion.distortion import Distortion, estimate_distortion
from fibseg.diffusion.gradient_check import TableFix
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.motion import Motion, measure_motion
from fibseg.diffusion.quality import Corrected, Correction, Quality, sides_cut, signal_to_noise
from fibseg.diffusion.resampling import undo, vectors_in_head
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.signal_check import check_signal
from fibseg.diffusion.tensors import Tensors, fit_tensors

_LEAST_LIKENESS = 0.9  # the correlation of two corrected b0s of one head is about 0.99
_MOST_REMAINING = 0.6  # a field also explains some of the difference of any two noisy images
_LEAST_SHIFT = 0.1  # voxels
_NOTABLE_EDDY_MM = 1.5


@dataclass(frozen=True, eq=False)
class CorrectedScan:
    scan: Scan
    brain: Volume
    tensors: Tensors
    quality: Quality


def correct_scan(
    scan: Scan,
    settings: TrackingSettings,
    mask: Volume | None = None,
    partner: ReversedSeries | None = None,
) -> CorrectedScan:
    """Check and correct a scan, whose memory is taken over. A sound, still one stays as it is."""
    verdicts.tell_overrides(scan.name, settings)
    verdicts.check_slices(scan, settings)
    brain = mask or brain_mask(scan)
    measured = measure_motion(scan, brain)
    motion = measured or Motion.none(len(scan.gradients))
    signal = check_signal(scan, brain, motion)
    if not (kept := verdicts.sound_volumes(scan, signal, settings)).all():
        scan = scan.keeping(kept)
        brain = mask or brain_mask(scan)
        measured = measure_motion(scan, brain)  # a bad volume may have misled it
        motion = measured or Motion.none(len(scan.gradients))
        signal = check_signal(scan, brain, motion)
    stated, snr = scan.gradients, signal_to_noise(scan, brain, motion)
    if settings.denoise and brain.data.any():
        from fibseg.diffusion.mppca import denoise  # slow to import

        scan = denoise(scan, brain)
    distortion = _distortion(scan, brain, motion, partner) if partner and brain.data.any() else None
    matters = settings.correct_motion and motion.significant.any()
    motion = motion.of_the_head() if matters else Motion.none(len(stated))
    if motion.moved.any() or distortion:
        scan = undo(scan, brain, motion, distortion)
        brain = mask or brain_mask(scan)
    tensors, fix = fit_tensors(scan, brain), None
    unchecked: list[str] = []
    if len(tensors.fa):
        verdicts.check_diffusivity(scan, tensors, settings)
        fix, unchecked = verdicts.check_directions(scan, tensors, signal, settings)
        if fix:
            # The fix comes first: a flip and the turns of motion do not commute.
            fixed = stated.turned(fix.in_world(scan.table_axes))
            scan = replace(scan, gradients=vectors_in_head(fixed, motion))
            tensors = fit_tensors(scan, brain)
    done = _Done(scan, measured, motion, distortion, fix, unchecked, settings)
    if measured and measured.significant.any():
        warn(
            Kind.MOTION,
            f"{done.motion_sentence[0].lower()}{done.motion_sentence[1:-1]}",
            about=scan.name,
        )
    return CorrectedScan(scan, brain, tensors, done.quality(brain, snr))


def _distortion(
    scan: Scan, brain: Volume, motion: Motion, partner: ReversedSeries
) -> Distortion | None:
    b0 = scan.mean(scan.gradients.is_b0 & ~motion.moved)
    found = estimate_distortion(b0, partner.b0, brain, partner.axis, partner.readout_ratio)
    name = partner.files[0].name
    if found.likeness < _LEAST_LIKENESS:
        raise MissingFact(
            f"even when corrected it does not look like the b0 of {scan.name}, or does not cover "
            "its brain",
            f"{name} does not match the scan. Go on without correcting distortion?",
            {"Leave the distortion": {"reverse": "none"}},
            about=name,
            way_out="name this scan's own reversed series, or use --reverse none",
        )
    slight = np.percentile(np.abs(found.in_voxels[brain.data]), 95) < _LEAST_SHIFT
    if slight or found.remaining > _MOST_REMAINING:
        warn(
            Kind.DISTORTION,
            f"it is bent no differently from {scan.name}, so its phase encoding is probably not "
            "reversed; distortion remains",
            about=name,
        )
        return None
    return found


@dataclass(frozen=True, eq=False)
class _Done:
    """What was measured and what was applied, to be put in words."""

    scan: Scan
    measured: Motion | None
    applied: Motion
    distortion: Distortion | None
    fix: TableFix | None
    unchecked: list[str]
    settings: TrackingSettings

    @property
    def motion_sentence(self) -> str:
        if self.measured is None:
            return "Motion could not be measured, as the scan shows too little of a brain."
        most = f"{self.measured.distances.max():.{1 if self.scan.head_scale == 1 else 2}f} mm"
        if moved := int(self.applied.moved.sum()):
            plural = "s" * (moved > 1)
            return (
                f"The head moved by up to {most};"
                f" this motion was corrected in {moved} volume{plural}."
            )
        if self.measured.significant.any():
            return f"The head moved by up to {most}, and motion correction was turned off."
        return f"The head moved by at most {most}, too little to need correcting."

    def quality(self, brain: Volume, snr: float | None) -> Quality:
        scan, shift = self.scan, None
        corrected: dict[Corrected, str] = {}
        remaining = list(self.unchecked)
        if scan.left_out:
            corrected[Corrected.VOLUMES] = (
                f"The fit leaves out {name_volumes(np.array(scan.left_out))}."
            )
        if self.fix:
            corrected[Corrected.TABLE] = f"The gradient table was fixed: {self.fix}."
        if self.settings.denoise:
            corrected[Corrected.NOISE] = "Noise was reduced by MP-PCA."
        if self.applied.moved.any():
            corrected[Corrected.MOTION] = self.motion_sentence
        else:
            remaining.append(self.motion_sentence)
        if self.distortion:
            shift = float(np.percentile(np.abs(self.distortion.shift.data[brain.data]), 95))
            corrected[Corrected.DISTORTION] = (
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
        eddy = self.measured.eddy_shifts[~self.applied.moved].max() if self.measured else 0
        if eddy > _NOTABLE_EDDY_MM:
            remaining.append(f"Eddy currents shift the volumes by up to {eddy:.1f} mm.")
        remaining.append(
            "The stretch and shear of eddy currents, motion within a volume, Gibbs ringing and "
            "the non-linearity of the gradients are not corrected."
        )
        return Quality(
            snr=snr,
            motion_mm=float(self.measured.distances.max()) if self.measured else None,
            volumes=len(scan.gradients) + len(scan.left_out),
            moved_volumes=tuple(scan.numbers[self.applied.moved].tolist()),
            bad_volumes=scan.left_out,
            brain_ml=float(brain.data.sum() * brain.grid.voxel_size.prod() / 1000),
            cut_at=sides_cut(brain),
            distortion_mm=shift,
            corrections=tuple(Correction(kind=kind, text=text) for kind, text in corrected.items()),
            not_corrected=tuple(remaining),
        )
