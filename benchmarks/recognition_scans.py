"""Teach once on real scans, with each scan's automatic bundles as the named ones."""

import warnings

import numpy as np

import fibseg
from benchmarks._common import data_folder, print_table
from benchmarks.recognition import codes, dice, found_names, halves, invented, recognise, taught
from fibseg.tracts.atlas import FOUND_FROM, SURE_FROM


def named_tracks(folder):
    fibers = fibseg.track(folder / "dwi.nii.gz").fibers
    labels = fibseg.Segmentation(fibers).labels
    return fibers, np.array([str(label) if label >= 0 else "" for label in labels], object)


def main():
    warnings.simplefilter("ignore")
    scans = {path.name: named_tracks(path) for path in sorted((data_folder() / "dwi").iterdir())}
    rows = []
    for title, scan in scans.items():
        known, (fibers, truth) = halves(*scan)
        example = taught(*known)
        scores = dice(found_names(fibers, example), truth, codes(example))
        wrong = invented(example, fibers, truth)
        whole, others = taught(*scan), [other[0] for other in scans.values() if other is not scan]
        confidence = np.concatenate([recognise(other, whole)[1] for other in others])
        shares = (f"{(confidence >= limit).mean():.0%}" for limit in (FOUND_FROM, SURE_FROM))
        rows.append((title, len(scores), f"{scores.mean():.3f}", len(wrong), *shares))
    header = ("Example", "Bundles", "Dice", "Invented", "Found elsewhere", "Without a warning")
    print_table(header, rows)


if __name__ == "__main__":
    main()
