"""What follows from the checks of a scan: a fix that is told, or a stop that names the way out."""

import numpy as np

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.gradients import FAINT_B, Gradients, brain_diffusivity, name_volumes
from fibseg.data.scan import Scan
from fibseg.diffusion.gradient_check import (
    Incoherent,
    TableFix,
    TableVerdict,
    Turned,
    Unchecked,
    check_table,
)
from fibseg.diffusion.head_check import UPRIGHT, find_posture
from fibseg.diffusion.mask import LEAST_BRAIN_ML, brain_millilitres
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.signal_check import SignalVerdict
from fibseg.diffusion.tensors import Tensors

_LEAST_MD_SHARE = 0.7  # of a usual brain's at the same b; single slices of real ones have over 0.8
_LEAST_MD_SHARE_OF_A_PIECE = 0.5  # which may be all lesion
_MOST_TISSUE_MD = 0.002  # mm²/s; a preterm brain has up to 0.0018
_MOST_FLUID_MD = 0.0048  # mm²/s; free water has 0.003
_LOSS_IN_NOISE = 1.9  # the logarithm of the b0 over the noise, in a poor scan
_DARKEST_B0 = 3  # times too dark; a darker one is no brighter than the weighted volumes
_LEAST_EXPLAINED = 0.5


def tell_overrides(name: str, settings: TrackingSettings) -> None:
    for used, flag, what in (
        (settings.trust_gradients, "trust-gradients", "the gradient table is used as it is"),
        (settings.trust_header, "trust-header", "the header is not checked against the anatomy"),
        (settings.unusual_tissue, "unusual-tissue", "the diffusivity is not checked"),
        (settings.keep_volumes, "keep-volumes", "volumes that look faulty stay in the fit"),
    ):
        if used:
            warn(Kind.OVERRIDDEN, f"{what}, on the user's word (--{flag})", about=name)


def sound_volumes(
    scan: Scan, signal: SignalVerdict, settings: TrackingSettings, further: Gradients | None
) -> np.ndarray:
    """Mark the volumes to keep, and say which are bad. ``further`` ones will join them."""
    kept = ~np.isin(np.arange(len(scan.gradients)), list(signal.faults))
    if kept.all():
        return kept
    numbers: dict[str, list[int]] = {}
    for place, fault in sorted(signal.faults.items()):
        numbers.setdefault(fault, []).append(scan.numbers[place])
    found = "; ".join(f"{name_volumes(np.array(n))}: {fault}" for fault, n in numbers.items())
    if settings.keep_volumes:
        warn(Kind.OVERRIDDEN, f"{found}; kept in the fit", about=scan.name)
        return np.ones_like(kept)
    rest = scan.gradients.take(kept)
    directions = (rest.then(further) if further else rest).independent_directions
    if kept.mean() < 0.5 or directions < 6 or not rest.is_b0.any():
        raise MissingFact(
            f"{found}; too few sound volumes remain for tensors",
            "Too many volumes of this scan are faulty, so its fibers would be unreliable. Use "
            "them regardless?",
            {"Use all volumes": {"keep_volumes": True}},
            about=scan.name,
            way_out="repeat the scan, or use all volumes regardless with --keep-volumes",
        )
    warn(Kind.LEFT_OUT, f"{found}; left out of the fit", about=scan.name)
    return kept


def check_count(scan: Scan) -> None:
    """Stop if the scan needed the directions of a reversed series that could not be used."""
    if (count := scan.gradients.independent_directions) < 6:
        raise InputError(
            f"its usable volumes hold {count} independent directions, and a tensor needs 6",
            about=scan.name,
            way_out="give all the series of the scan, as with --series N,N",
            kind=Kind.UNREADABLE,
        )


def check_like_the_scan(partner: Scan, signal: SignalVerdict, scans: SignalVerdict) -> None:
    """Stop at a partner whose table fits its signal far worse than the scan's does."""
    is_unexplained = signal.explained is not None and signal.explained < (scans.explained or 0) / 2
    if signal.exchanged or is_unexplained:
        raise MissingFact("its gradient table does not fit its signal", about=partner.name)


def check_slices(scan: Scan, settings: TrackingSettings) -> None:
    """Stop at a slice in the midst of the head that is blank in every weighted volume."""
    weighted = scan.mean(~scan.gradients.is_b0).data
    for axis in range(3):
        totals = np.moveaxis(weighted, axis, 0).sum(axis=(1, 2))
        head = np.flatnonzero(totals >= totals.max() / 4)
        if len(blank := head[0] + np.flatnonzero(totals[head[0] : head[-1]] == 0)) and totals.any():
            fault = (
                f"no signal in slice{'s' * (len(blank) > 1)} "
                f"{', '.join(map(str, blank))} (counted from 0), so every fiber ends there"
            )
            if not settings.keep_volumes:
                raise MissingFact(
                    fault,
                    "Slices in the midst of this scan are blank, so its tracts would seem "
                    "interrupted. Use it regardless?",
                    {"Use it as it is": {"keep_volumes": True}},
                    about=scan.name,
                    way_out=f"{_get_it_again(scan)}, or go on regardless with --keep-volumes",
                )
            warn(Kind.POOR_SCAN, fault, about=scan.name)


def check_diffusivity(scan: Scan, tensors: Tensors, settings: TrackingSettings) -> None:
    b = scan.gradients.bvals[scan.gradients.for_tensors].max()
    usual = float(brain_diffusivity(b))
    low, median, high = np.percentile(tensors.values.mean(axis=1), [25, 50, 90])
    is_piece = brain_millilitres(scan, tensors.inside) < LEAST_BRAIN_ML
    # At a high b the signal sinks no further than to the noise.
    least = min(usual, _LOSS_IN_NOISE / b)
    least *= _LEAST_MD_SHARE_OF_A_PIECE if is_piece else _LEAST_MD_SHARE
    possible = median > least and low < _MOST_TISSUE_MD and high < _MOST_FLUID_MD
    if not possible and not settings.unusual_tissue:
        may_be_b0 = 0 < b * (usual - median) < np.log(_DARKEST_B0)
        checks = f"check that its b-values, up to {b:g} s/mm², are this scan's own"
        checks += ", and that its b0 is not dark" * bool(may_be_b0)
        raise MissingFact(
            f"the median MD is {median:.2g} mm²/s, where a living brain has about {usual:.1g}",
            "The diffusivity in this scan is impossible for a living brain, so its b-values "
            f"{'or its b0 ' * bool(may_be_b0)}are probably wrong. "
            "Is it of something else, such as fixed tissue?",
            {"It is unusual tissue": {"unusual_tissue": True}},
            about=scan.name,
            way_out=f"{checks}; for fixed tissue or a phantom, add --unusual-tissue",
        )


def check_directions(
    scan: Scan, tensors: Tensors, signal: SignalVerdict, settings: TrackingSettings
) -> tuple[TableFix | None, list[str]]:
    """Check the table and the header by the fibers.

    Return the fix that the table needs, and a sentence for each check that could not be made.
    """
    verdict = check_table(tensors, scan.table_axes)
    if fault := _beyond_repair(scan, tensors, verdict, signal):
        if not settings.trust_gradients:
            remedy = "use the table that was converted with this scan"
            remedy = _get_it_again(scan) if scan.is_dicom else remedy
            raise MissingFact(
                f"{fault}{_doubts(scan)}",
                f"In this scan {fault}{_doubts(scan)}. Its fibers would be wrong. "
                "Use the table regardless?",
                {"Use the table as it is": {"trust_gradients": True}},
                about=scan.name,
                way_out=f"{remedy}, or go on regardless with --trust-gradients",
            )
        warn(Kind.POOR_SCAN, fault, about=scan.name)
    elif isinstance(verdict, Incoherent):
        warn(
            Kind.POOR_SCAN,
            "the fibers hardly hang together, as in a noisy scan",
            about=scan.name,
            way_out="try --denoise",
        )
    fix = verdict if isinstance(verdict, TableFix) and not fault else None
    unchecked = []
    if isinstance(verdict, Unchecked) or brain_millilitres(scan, tensors.inside) < LEAST_BRAIN_ML:
        unchecked.append("The scan shows too little white matter to check its gradient table.")
    elif signal.explained is None:
        unchecked.append("The scan has too few directions to check their order in the table.")
    if not settings.trust_header:
        posture = find_posture(tensors.turned(fix.in_world(scan.table_axes)) if fix else tensors)
        if posture is None:
            unchecked.append("The anatomy could not confirm the way that the header lays the head.")
        elif posture != UPRIGHT:
            raise _contradicted_header(scan, posture)
    return fix if fix and _may_apply(scan, fix, settings) else None, unchecked


def _beyond_repair(
    scan: Scan, tensors: Tensors, verdict: TableVerdict, signal: SignalVerdict
) -> str | None:
    if brain_millilitres(scan, tensors.inside) >= LEAST_BRAIN_ML:
        unexplained = signal.explained is not None and signal.explained < _LEAST_EXPLAINED
        # With few directions any table explains the signal, and only the fibers tell.
        beaten = signal.explained is None and isinstance(verdict, Incoherent) and verdict.beaten
        if (unexplained and isinstance(verdict, TableFix | Turned | Incoherent)) or beaten:
            if (b := scan.gradients.bvals[~scan.gradients.is_b0].min()) > FAINT_B:
                return (
                    f"at b = {b:g} too little signal is left for tensors, or else the gradient "
                    "table is another scan's"
                )
            return (
                "the gradient table does not fit the signal, and the fibers hardly hang together: "
                "it is out of order or another scan's"
            )
        if signal.exchanged:
            pair = name_volumes(scan.numbers[list(signal.exchanged)])
            return f"the gradient table is out of order: {pair} fit each other's vectors"
    if isinstance(verdict, Turned):
        return (
            f"the gradient table is turned against the image by about {verdict.degrees:.0f}°, as "
            f"when it is not turned with oblique slices (turned back, fibers run "
            f"{verdict.gain:.2f} times as far)"
        )
    return None


def _get_it_again(scan: Scan) -> str:
    if scan.is_dicom:
        return "export the original series again, with its private fields"
    return "convert the scan again from DICOM"


def _doubts(scan: Scan) -> str:
    return f' (dcm2niix warned: "{"; ".join(scan.doubts)}")' if scan.doubts else ""


def _contradicted_header(scan: Scan, posture: str) -> MissingFact:
    return MissingFact(
        f"by its header the head lies {posture}, so left and right cannot be trusted either"
        f"{_doubts(scan)}",
        f"The anatomy contradicts the header, by which the head lies {posture}. Left and "
        "right may be swapped. Go on regardless?",
        {"The header is right": {"trust_header": True}},
        about=scan.name,
        way_out=f"{_get_it_again(scan)}, or go on with --trust-header",
    )


def _may_apply(scan: Scan, fix: TableFix, settings: TrackingSettings) -> bool:
    evidence = f"fibers run {fix.gain:.1f} times as far with the fix '{fix}' to the gradient table"
    if settings.trust_gradients and not settings.fix_gradients:
        warn(Kind.GRADIENT_TABLE, f"{evidence}, which was not applied", about=scan.name)
        return False
    # Mirrored values need the flip of the left-right axis. A mirrored header needs that of x,
    # which FSL's convention negates so as to keep its axes left-handed.
    mirroring = {int(np.abs(scan.table_axes[0]).argmax())}
    if np.linalg.det(scan.table_axes) < 0:
        mirroring.add(0)
    plain = fix.is_swap or fix.flipped_axis not in (None, *mirroring)
    if not plain and not settings.fix_gradients:
        raise MissingFact(
            f"{evidence}, but a mirrored image would need that too, and its left and right would "
            f"be swapped{_doubts(scan)}",
            "Either the gradient table is flipped or the image is mirrored, which would swap left "
            f"and right{_doubts(scan)}. Do you know that the image shows the sides correctly?",
            {"The image is right: fix the table": {"fix_gradients": True}},
            about=scan.name,
            way_out=f"{_get_it_again(scan)}, or if the image is known to be right, add "
            "--fix-gradients",
        )
    word = "" if plain else ", on the user's word that the image is not mirrored (--fix-gradients)"
    warn(
        Kind.GRADIENT_TABLE if plain else Kind.OVERRIDDEN,
        f"the fix '{fix}' was applied to the gradient table{word}; fibers run {fix.gain:.1f} "
        "times as far with it",
        about=scan.name,
    )
    return True
