"""Finding the runs within a scan that were received with different gains.

All brightnesses here are the logarithms of a volume's median signal.
"""

import numpy as np

from fibseg.data.gradients import Gradients, brain_diffusivity

_LEAST_STEP = 0.04  # from one b0 to the next, drift is smaller
_LEAST_STEP_OF_PARTS = 0.02
_LEAST_STEP_OF_SHELLS = 0.15  # a shell's b-value foretells its brightness only this well


def gains_of_parts(gradients: Gradients, levels: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Return each volume's gain over the first part. ``parts`` numbers the volumes' series.

    A part is judged by its b0s, or without one by a shell that it shares with the earlier parts.
    """
    gains, shells = np.zeros(len(levels)), gradients.shells
    for part in np.unique(parts)[1:]:
        for shell in np.unique(shells):
            own, earlier = ((shells == shell) & each for each in (parts == part, parts < part))
            if min(own.sum(), earlier.sum()) >= (6 if shell else 1):
                step = np.median(levels[own]) - np.median((levels - gains)[earlier])
                if abs(step) > (_LEAST_STEP if shell else _LEAST_STEP_OF_PARTS):
                    gains[parts == part] = step
                break
    return gains


def gains_of_runs(gradients: Gradients, levels: np.ndarray) -> np.ndarray:
    """Return each volume's gain over the first run, where runs were joined without a word.

    A run begins where the b0s change in brightness, and the weighted volumes change with them. A
    b0 that changes alone is faulty.
    """
    gains, b0s = np.zeros(len(levels)), np.flatnonzero(gradients.is_b0)
    start, sound = 0, b0s[:1].tolist()  # of the run so far
    for place, b0 in enumerate(b0s[1:], 1):
        even = levels - gains
        step = even[b0] - np.median(even[sound[-3:]])
        if abs(step) <= _LEAST_STEP:
            sound.append(b0)
            continue
        unlike = [later for later in b0s[place:] if abs(even[later] - even[b0]) > _LEAST_STEP]
        run = slice(start, unlike[0] if unlike else len(levels))
        losses = np.median(even[sound]) - even[run]
        # Most runs begin with their b0, so of equally good beginnings the last is taken.
        beginnings = range(b0 - start, sound[-1] - start, -1)
        if (found := _beginning(gradients.take(run), losses, step, beginnings)) is not None:
            start, sound = start + found, [b0]
            gains[start:] += step
    return gains


def _beginning(
    gradients: Gradients, losses: np.ndarray, step: float, beginnings: range
) -> int | None:
    """Return the volume from which on the weighted ones are brighter by ``step``, if there is one.

    ``losses`` says how much darker each volume is than the b0s before the step.
    """
    weighted, shells = np.flatnonzero(~gradients.is_b0), gradients.shells
    usual = gradients.bvals * brain_diffusivity(gradients.bvals)
    names = np.unique(shells[weighted])

    def misfit(beginning: int) -> float:
        own = losses + step * (np.arange(len(losses)) >= beginning)
        medians = np.array([np.median(own[shells == name]) for name in names])
        expected = np.array([np.median(usual[shells == name]) for name in names])
        within = np.abs(own[weighted] - medians[np.searchsorted(names, shells[weighted])]).sum()
        between = np.abs(medians - expected * (medians @ expected) / (expected @ expected)).sum()
        return float(within + between)

    if not len(weighted):
        return None
    best = min(beginnings, key=lambda each: misfit(each) + abs(step) / 2 * (each != beginnings[0]))
    before, after = shells[weighted[weighted < best]], shells[weighted[weighted >= best]]
    if shared := min(np.isin(before, after).sum(), np.isin(after, before).sum()):
        return best if misfit(len(losses)) - misfit(best) > shared * abs(step) / 10 else None
    # Runs of different shells: each belongs with its own b0, unless the brightness clearly objects.
    is_clear = abs(step) > _LEAST_STEP_OF_SHELLS and misfit(best) > misfit(len(losses))
    return best if len(before) and len(after) and not is_clear else None
