"""Whether a profile's position is one place: under a tilt, with broken fibers, and in a rescan."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.spatial.transform import Rotation

import fibseg
from benchmarks._common import data_folder, print_table
from fibseg.tracts.atlas import Atlas, name_tracts
from fibseg.tracts.bundles import Bundle, Tract
from fibseg.tracts.positions import head_axes
from fibseg.tracts.profiles import profile
from fibseg.tracts.sampling import Sampler

ATLAS = "atlas/ICBM152_adult.tt.gz"
MIDDLE = slice(10, 90)
TILTS = [(0, 15), (0, -30), (0, 30), (1, 30), (2, 30)]  # the axis, and degrees


def profiles(fibers, tracts, maps=None):
    """``tracts`` holds the numbers of each tract's fibers, and its course or None."""
    axes, found = head_axes(fibers), {}
    for name, (numbers, course) in tracts.items():
        tract = Tract(0, numbers, name, "", course=course)
        found[name] = profile(
            fibers, Bundle(0, 0, 0, numbers, "", tract), Sampler(maps or {}), axes
        )
    return found


def labelled(name):
    folder = data_folder() / "bundles" / name
    labels = np.array((folder / "labels.txt").read_text().splitlines())
    tracts = {label: (np.flatnonzero(labels == label), None) for label in np.unique(labels)}
    return fibseg.load_fibers(folder / "fibers.tck"), tracts


def named(fibers, atlas):
    findings = name_tracts(fibers, atlas).findings
    return {one.code: (one.members, one.course) for one in findings if one.count}


def broken(fibers):
    """Cut a quarter off every other fiber, at one end or the other."""
    lines = list(fibers)
    lines[1::4] = [line[len(line) // 4 :] for line in lines[1::4]]
    lines[3::4] = [line[: len(line) - len(line) // 4] for line in lines[3::4]]
    return fibseg.Fibers(lines)


def reversals(fibers, tracts_of, upright):
    total = backward = 0
    for axis, degrees in TILTS:
        turn = Rotation.from_rotvec(degrees * np.eye(3)[axis], degrees=True).as_matrix()
        tilted = fibseg.Fibers.from_flat(fibers.points @ turn.T, fibers.offsets)
        for name, along in profiles(tilted, tracts_of(tilted)).items():
            if name in upright:
                course, first = along.course @ turn, upright[name].course
                total += 1
                backward += np.abs(course[::-1] - first).sum() < np.abs(course - first).sum()
    return f"{backward} of {total}"


def shifts(fibers, tracts_of, whole):
    """The broken fibers are named anew, so the alignment and the members may change too."""
    cut = profiles(lines := broken(fibers), tracts_of(lines))
    moves = np.array(
        [
            np.nanmean(np.linalg.norm(whole[name].path - cut[name].path, axis=1)[MIDDLE])
            for name in whole.keys() & cut.keys()
            if whole[name].counts.max() >= 20
        ]
    )
    return f"{moves.mean():.2f}", f"{np.sum(moves >= 2)} of {len(moves)}"


def stability():
    atlas, rows = Atlas.load(data_folder() / ATLAS), []
    (person, _), (template, labels) = labelled("tractseg_subject"), labelled("hcp1065")
    for title, fibers, tracts_of in (
        ("tractseg_subject, named by the atlas", person, partial(named, atlas=atlas)),
        ("hcp1065, each along its own centre line", template, lambda _: labels),
    ):
        upright = profiles(fibers, tracts_of(fibers))
        rows.append(
            (title, reversals(fibers, tracts_of, upright), *shifts(fibers, tracts_of, upright))
        )
    print_table(("Tracts", "Reversed", "Mean shift (mm)", "Shifts of 2 mm or more"), rows)


def of_case(path):
    """Return the FA profiles of a case's whole tracts: fibseg's, and dipy's of the same fibers."""
    from dipy.stats.analysis import afq_profile
    from dipy.tracking.streamline import Streamlines, orient_by_streamline

    case = fibseg.Segmentation.load(path)
    fa, axes, found = case.image("fa"), head_axes(case.fibers), {}
    for bundle in case.bundles:
        if (tract := bundle.tract) and tract.status in ("found", "doubtful"):
            ours = profile(case.fibers, bundle, Sampler({"fa": fa}), axes).mean["fa"]
            lines = orient_by_streamline(Streamlines(case.fibers.take(tract.fibers)), tract.course)
            found[tract.code] = ours, afq_profile(fa.data.astype(float), lines, fa.affine)
    return found


def rescan(folder):
    """Run the two Toshiba scans of one head as a study, in this folder."""
    (folder / "study").mkdir(parents=True, exist_ok=True)
    for kind in ("ortho", "oblique"):
        if not (link := folder / "study" / kind).exists():
            link.symlink_to(data_folder().resolve() / "dwi" / f"toshiba_{kind}_12dir")
    outcomes = fibseg.batch(
        folder / "study", folder / "out", atlas=data_folder() / ATLAS, fibers=2000
    )
    first, second = (of_case(outcome.case) for outcome in outcomes)
    shared = sorted(first.keys() & second.keys())
    pairs = np.array([[scan[code] for scan in (first, second)] for code in shared])
    known = ~np.isnan(pairs).any(axis=(1, 2))  # the same positions for every method
    rows = []
    for way, title in enumerate(("fibseg", "afq_profile")):
        both = [pair[:, way, used] for pair, used in zip(pairs, known, strict=True)]
        r = [np.corrcoef(pair)[0, 1] for pair in both]
        gap = np.mean([np.abs(a - b).mean() for a, b in both])
        rows.append((title, len(shared), f"{np.median(r):.3f}", f"{min(r):.2f}", f"{gap:.4f}"))
    print_table(("Profile", "Tracts", "Median r", "Lowest r", "Mean difference in FA"), rows)


@click.command()
@click.option("--part", type=click.Choice(["stability", "rescan"]), help="Measure only this.")
@click.option("--keep", type=Path, help="Keep the study here, for the next run.")
def main(part, keep):
    warnings.simplefilter("ignore", fibseg.FibsegWarning)
    if part != "rescan":
        stability()
    if part != "stability":
        with tempfile.TemporaryDirectory() as scratch:
            rescan(keep or Path(scratch))


if __name__ == "__main__":
    main()
