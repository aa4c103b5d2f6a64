"""A simulated user who finishes one tract in a whole brain.

A fiber belongs to a tract if it stays in TractSeg's mask and joins its two end regions, and is a
stray if over a fifth of it lies outside; the others do not count. The user starts the tract at one
of its fibers, and then answers the commoner error with a link to a random such fiber.
"""

from pathlib import Path

import nibabel as nib
import numpy as np
from dipy.tracking.streamline import set_number_of_points
from scipy import ndimage

BUDGETS = (0, 2, 5, 10, 20)  # links


def truths(path, masks, ends):
    """Return {tract: (members, strays)} for the tracts that have 30 members or more."""
    lines = list(nib.streamlines.load(path).streamlines)
    curves, result = np.array(set_number_of_points(lines, 40)), {}
    for file in masks:
        mask, name = nib.load(file), file.name.split(".")[0]
        at = np.rint(nib.affines.apply_affine(np.linalg.inv(mask.affine), curves)).astype(int)
        at = tuple(np.clip(at, 0, np.array(mask.shape) - 1).transpose(2, 0, 1))
        inside = (mask.get_fdata() > 0)[at].mean(axis=1)
        regions = [nib.load(Path(ends, f"{name}_{end}.nii.gz")).get_fdata() > 0 for end in "be"]
        b, e = (ndimage.binary_dilation(region)[at][:, [0, -1]] for region in regions)
        members = (inside >= 0.9) & (b & e[:, ::-1]).any(axis=1)
        if members.sum() >= 30:
            result[name] = members, inside < 0.8
    return result


def one_user(segmentation, members, strays, rng):
    """Return the F1 of the tract after each of the `BUDGETS`."""
    while segmentation.can_undo:
        segmentation.undo()
    first, scores = int(rng.choice(np.flatnonzero(members))), []
    segmentation.start_tract(first, name="Tract")
    for done in range(BUDGETS[-1] + 1):
        labels = segmentation.labels
        bundle = (labels == labels[first]) & (labels >= 0)
        wrong, missing = np.flatnonzero(bundle & strays), np.flatnonzero(~bundle & members)
        if done in BUDGETS:
            right = (bundle & members).sum()
            scores.append(2 * right / (2 * right + len(wrong) + len(missing)))
        if len(wrong) > len(missing):
            segmentation.cannot_link(first, int(rng.choice(wrong)))
        elif len(others := missing[missing != first]):
            segmentation.must_link(first, int(rng.choice(others)))
    return scores
