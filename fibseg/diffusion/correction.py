"""From a scan as it was read to one that is checked and corrected, with its mask and tensors."""

from dataclasses import dataclass, replace

import numpy as np

from fibseg._base.errors import MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.gradients import Gradients
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.scan import ReversedSeries, Scan
from fibseg.data.volume import Volume
from fibseg.data.warps import REVERSE_ROLE, SeriesPlace
from fibseg.diffusion import joining, verdicts
from fibseg.diffusion.account import Account
from fibseg.diffusion.distortion import Distortion, estimate_distortion
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.motion import Motion, measure_motion
from fibseg.diffusion.mppca import denoise
from fibseg.diffusion.origins import fields_of, places_of
from fibseg.diffusion.quality import Quality, signal_to_noise
from fibseg.diffusion.resampling import undo
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.signal_check import SignalVerdict, check_signal
from fibseg.diffusion.tensors import Tensors, fit_tensors

_LEAST_LIKENESS = 0.9  # the correlation of two corrected b0s of one head is about 0.99
_MOST_REMAINING = 0.6  # a field also explains some of the difference of any two noisy images
_LEAST_SHIFT = 0.1  # voxels


@dataclass(frozen=True, eq=False)
class CorrectedScan:
    """``fields`` and ``places`` lead back to the series as they were acquired."""

    scan: Scan
    brain: Volume
    tensors: Tensors
    quality: Quality
    fields: dict[str, Volume]
    places: dict[str, SeriesPlace]


@dataclass(frozen=True, eq=False)
class _Checked:
    """The sound volumes of one phase polarity, their motion, and the part of it to undo."""

    scan: Scan
    brain: Volume
    signal: SignalVerdict
    snr: float | None
    measured: Motion | None
    applied: Motion

    @property
    def still_b0(self) -> Volume:
        moved = self.measured.moved if self.measured else False
        return self.scan.mean(self.scan.gradients.is_b0 & np.logical_not(moved))


def correct_scan(
    scan: Scan,
    settings: TrackingSettings,
    mask: Volume | None = None,
    partner: ReversedSeries | None = None,
) -> CorrectedScan:
    """Check and correct a scan, whose memory is taken over. A sound, still one stays as it is.

    The partner's weighted volumes, if it has any, become the last of the result.
    """
    verdicts.tell_overrides(scan.name, settings)
    verdicts.check_slices(scan, settings)
    if any(part.may_be_reversed for part in scan.parts):
        scan, bent_back = joining.parted_by_look(scan, mask or brain_mask(scan))
        partner = bent_back or partner
    if not (further := partner and partner.scan):
        verdicts.check_count(scan)
    own = _checked(scan, settings, mask, further.gradients if further else None)
    other = _checked_partner(further, settings, mask, own) if further else None
    found = _fitted(own, other, partner) if partner and own.brain.data.any() else None
    distortion = found if found and partner and _is_bent(found, own, partner.name) else None
    scan, brain, measured, applied = own.scan, own.brain, own.measured, own.applied
    stated = scan.gradients
    if applied.displaced.any() or distortion:
        scan = undo(scan, brain, applied, distortion)
    # One that is bent no differently is only a repeat, unless it has directions of its own.
    if other and found and (distortion or not stated.repeats(other.scan.gradients)):
        onward, bend = other.applied.after(found.to_reversed), -found.ratio if distortion else 0
        further = undo(other.scan, brain, onward, found.times(bend))
        if joining.tables_agree(scan, further, brain):
            scan = joining.joined(scan, further)
            measured = measured and other.measured and measured.then(other.measured)
            applied, stated = applied.then(onward), stated.then(other.scan.gradients)
        else:
            cause = "only its b0 is used: its gradient table is flipped against the scan's"
            warn(Kind.LEFT_OUT, cause, about=further.name)
    verdicts.check_count(scan)
    scan = joining.level_echoes(scan) if scan.parts else scan
    if scan is not own.scan:
        brain = mask or brain_mask(scan)
    tensors, fix = fit_tensors(scan, brain), None
    unchecked: list[str] = []
    if len(tensors.fa):
        verdicts.check_diffusivity(scan, tensors, settings)
        fix, unchecked = verdicts.check_directions(scan, tensors, own.signal, settings)
        if fix:
            # The fix comes first: a flip and the turns of motion do not commute.
            fixed = stated.turned(fix.in_world(scan.table_axes))
            scan = replace(scan, gradients=applied.vectors_in_head(fixed))
            tensors = fit_tensors(scan, brain)
    account = Account(scan, measured, applied, distortion, fix, unchecked, settings)
    account.tell()
    places = places_of(own.scan, own.applied.poses, SCAN_ROLE)
    if partner and found:
        places |= _places_of_partner(partner, other, None if distortion else found.to_reversed)
    fields = fields_of(distortion) if distortion else {}
    return CorrectedScan(scan, brain, tensors, account.quality(brain, own.snr), fields, places)


def _places_of_partner(
    partner: ReversedSeries, other: _Checked | None, to_repeat: np.ndarray | None
) -> dict[str, SeriesPlace]:
    """One that is bent no differently lies as the scan does, but for the motion between them."""
    role, first = (REVERSE_ROLE, np.eye(4)) if to_repeat is None else (SCAN_ROLE, to_repeat)
    if other:
        return places_of(other.scan, other.applied.poses @ first, role)
    return {partner.name: SeriesPlace(role, first.tolist(), first.tolist())}


def _checked(
    scan: Scan, settings: TrackingSettings, mask: Volume | None, further: Gradients | None
) -> _Checked:
    """``further`` are the gradients of the scan's other polarity."""

    def examined(scan: Scan) -> tuple[Volume, Motion | None, SignalVerdict]:
        brain = mask or brain_mask(scan)
        measured = measure_motion(scan, brain)
        motion = measured or Motion.none(len(scan.gradients))
        return brain, measured, check_signal(scan, brain, motion)

    brain, measured, signal = examined(scan)
    if not (kept := verdicts.sound_volumes(scan, signal, settings, further)).all():
        scan = scan.keeping(kept)
        brain, measured, signal = examined(scan)  # a bad volume may have misled them
    none = Motion.none(len(scan.gradients))
    snr = signal_to_noise(scan, brain, measured or none)
    if settings.denoise and brain.data.any():
        scan = denoise(scan, brain)
    applied = measured.worth_undoing() if measured and settings.correct_motion else none
    return _Checked(scan, brain, signal, snr, measured, applied)


def _checked_partner(
    partner: Scan, settings: TrackingSettings, mask: Volume | None, own: _Checked
) -> _Checked | None:
    """A fault in the partner's weighted volumes costs only these."""
    if mask:
        mask = partner.image.grid.filled(mask.resampled(partner.image.grid, order=0).data)
    try:
        verdicts.check_slices(partner, settings)
        checked = _checked(partner, settings, mask, own.scan.gradients)
        verdicts.check_like_the_scan(partner, checked.signal, own.signal)
    except MissingFact as stop:
        warn(Kind.LEFT_OUT, f"only its b0 is used: {stop.note.cause}", about=partner.name)
        return None
    return checked


def _fitted(own: _Checked, other: _Checked | None, partner: ReversedSeries) -> Distortion:
    reversed_b0, name = other.still_b0 if other else partner.b0, own.scan.name
    found = estimate_distortion(
        own.still_b0, reversed_b0, own.brain, partner.axis, partner.readout_ratio
    )
    if found.likeness < _LEAST_LIKENESS:
        raise MissingFact(
            f"even when corrected it does not look like the b0 of {name}, or does not cover its "
            "brain",
            f"{partner.name} does not match the scan. Go on without correcting distortion?",
            {"Leave the distortion": {"reverse": "none"}},
            about=partner.name,
            way_out="name this scan's own reversed series, or use --reverse none",
        )
    return found


def _is_bent(found: Distortion, own: _Checked, partner: str) -> bool:
    slight = np.percentile(np.abs(found.in_voxels[own.brain.data]), 95) < _LEAST_SHIFT
    if slight or found.remaining > _MOST_REMAINING:
        warn(
            Kind.DISTORTION,
            f"it is bent no differently from {own.scan.name}, so its phase encoding is probably "
            "not reversed; distortion remains",
            about=partner,
        )
        return False
    return True
