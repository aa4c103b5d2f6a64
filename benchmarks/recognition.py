"""Teach once: how well named bundles are found in another tractogram, beside RecoBundles."""

import logging
import re
import shutil
import sys
import tempfile
import warnings
from itertools import permutations, product
from pathlib import Path

import numpy as np
from dipy.align.streamlinear import whole_brain_slr
from dipy.data import get_fnames
from dipy.segment.bundles import RecoBundles
from dipy.tracking.streamline import Streamlines
from scipy.spatial.transform import Rotation

import fibseg
from benchmarks._common import data_folder, print_table
from fibseg.tracts.atlas import SURE_FROM, Atlas, name_tracts
from fibseg.tracts.mcpd import resample

# hcp842's name, and the parts of hcp1065's names that mean the same tract; {} is the side.
SHARED = {
    "AC": ["AnteriorCommissure"],
    "AF_{}": ["ArcuateFasciculus{}"],
    "AR_{}": ["AcousticRadiation{}"],
    "C_{}": [f"Cingulum{{}}_{part}" for part in ("Frontal", "Parahippocampal", "Parolfactory")],
    "CB_{}": ["_Cerebellum{}"],
    "CNII_{}": ["CNII{}"],
    "CNIII_{}": ["CNIII{}"],
    "CNV_{}": ["CNV{}"],
    "CNVII_{}": ["CNVII{}"],
    "CNVIII_{}": ["CNVIII{}"],
    "CS_{}": ["CorticostriatalTract{}"],
    "CST_{}": ["CorticospinalTract{}"],
    "CT_{}": ["ThalamicRadiation{}"],
    "EMC_{}": ["ExtremeCapsule{}"],
    "F_{}": ["Fornix{}"],
    "FAT_{}": ["FrontalAslantTract{}"],
    "FPT_{}": ["CorticopontineTract{}_Frontal"],
    "ICP_{}": ["InferiorCerebellarPeduncle{}"],
    "ILF_{}": ["InferiorLongitudinalFasciculus{}"],
    "MCP": ["MiddleCerebellarPeduncle"],
    "MdLF_{}": ["MiddleLongitudinalFasciculus{}"],
    "ML_{}": ["MedialLemniscus{}"],
    "OPT_{}": ["CorticopontineTract{}_Occipital"],
    "OR_{}": ["OpticRadiation{}"],
    "PPT_{}": ["CorticopontineTract{}_Parietal"],
    "SCP": ["SuperiorCerebellarPeduncle"],
    "SLF_{}": ["SuperiorLongitudinalFasciculus{}", "Cingulum{}_SuperiorLongitudinal"],
    "UF_{}": ["UncinateFasciculus{}"],
    "V": ["Vermis"],
    "VOF_{}": ["VerticalOccipitalFasciculus{}"],
}


def load_atlas(folder):
    names = np.array((folder / "labels.txt").read_text().split(), object)
    return fibseg.load_fibers(folder / "fibers.tck"), names


def five_subjects():
    """Return the fibers and names of the five people whose bundles come with dipy."""
    subjects = []
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(get_fnames(name="minimal_bundles"), folder)
        for subject in sorted(Path(folder).iterdir()):
            files = sorted(subject.iterdir())
            named = [(line, file.stem) for file in files for line in fibseg.load_fibers(file)]
            lines, names = zip(*named, strict=True)
            subjects.append((fibseg.Fibers(lines), np.array(names, object)))
    return subjects


def shared_names(names):
    """Return each fiber's name among the tracts that both atlases have, else an empty one."""
    meanings = {
        short.format(side): [part.format(side) for part in parts]
        for short, parts in SHARED.items()
        for side in "LR"
    }
    translation = {
        name: short
        for name in set(names)
        for short, parts in meanings.items()
        if name == short or any(part in name for part in parts)
    }
    return np.array([translation.get(name, "") for name in names], object)


def halves(fibers, names, seed=0):
    """Return one half of an atlas, and the other turned, scaled, shifted and made noisy."""
    rng = np.random.default_rng(seed)
    first, second = np.array_split(rng.permutation(len(fibers)), 2)
    moved = fibers.take(second)
    matrix = Rotation.from_euler("xyz", [12, -8, 10], degrees=True).as_matrix() * [1.1, 0.92, 1.05]
    noise = rng.normal(0, 0.5, moved.points.shape)
    moved.points = (moved.points @ matrix.T + [25, -40, 30] + noise).astype(np.float32)
    return (fibers.take(first), names[first]), (moved, names[second])


def mirrored(fibers, names):
    """Return another brain whose tracts are defined alike: the mirror image, sides renamed."""
    opposite = {"L": "R", "R": "L", "lr": "rl", "rl": "lr"}
    side = re.compile(r"(?<=_)[LR]$|(?<=[a-zIV])[LR](?=$|_)|(?<=-)(?:lr|rl)$")
    renamed = [side.sub(lambda found: opposite[found[0]], name) for name in names]
    return fibseg.Fibers(line * [-1, 1, 1] for line in fibers), np.array(renamed, object)


def taught(fibers, names):
    """Return the example that a case with these names would give."""
    known = sorted(set(names) - {""})
    return Atlas.of_fibers(fibers, {name: np.flatnonzero(names == name) for name in known})


def codes(example):
    return [tract.code for tract in example.tracts]


def recognise(fibers, example):
    """Return the number of each fiber's tract or -1, and each tract's confidence."""
    labels, findings = np.full(len(fibers), -1), name_tracts(fibers, example).findings
    for number, finding in enumerate(findings):
        if finding.count:
            labels[finding.members] = number
    return labels, np.array([finding.confidence for finding in findings])


def overlap(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def dice(found, truth, names):
    """Return the Dice, counted in fibers, of each of the names that the truth has."""
    return np.array([overlap(found == name, truth == name) for name in names if name in truth])


def names_of(example, labels):
    return np.array([*codes(example), ""], object)[labels]


def found_names(fibers, example):
    return names_of(example, recognise(fibers, example)[0])


def recobundles(example, fibers, names, thresholds, *, local):
    """Return the fibers that RecoBundles finds, by pruning threshold and name."""
    rng, model = np.random.default_rng(0), Streamlines(example.curves[:, ::2])
    target = Streamlines(resample(fibers, 20))
    moved = whole_brain_slr(model, target, rm_small_clusters=10, rng=rng, num_threads=1)[0]
    # By default it drops fibers under 50 mm, and numbers the rest anew.
    peer = RecoBundles(moved, greater_than=0, rng=rng)
    found = {threshold: {} for threshold in thresholds}
    for name, threshold in product(names, thresholds):
        _, numbers = peer.recognize(
            model[example.labels == codes(example).index(name)],
            model_clust_thr=2,
            reduction_thr=15,
            pruning_thr=threshold,
            slr=local,
            slr_select=(100, 150),
            num_threads=1,
        )
        found[threshold][name] = np.isin(np.arange(len(fibers)), numbers)
    return found


def removals(example, fibers, truth, *, singly=False):
    """Yield some bundles' names and the target without them: a fifth at a time, or singly."""
    names = [name for name in codes(example) if name in truth]
    parts = len(names) if singly else 5
    for part in range(parts):
        gone = names[part::parts]
        yield gone, fibers.take(~np.isin(truth, gone))


def invented(example, fibers, truth, *, singly=False):
    """Return the confidence of each bundle that is named although it was taken out."""
    wrong = {}
    for gone, rest in removals(example, fibers, truth, singly=singly):
        labels, confidence = recognise(rest, example)
        named = {codes(example)[number]: confidence[number] for number in set(labels) - {-1}}
        wrong |= {name: named[name] for name in gone if name in named}
    return wrong


def our_figures(example, fibers, truth):
    labels, confidence = recognise(fibers, example)
    found, wrong = names_of(example, labels), invented(example, fibers, truth)
    scores = dice(found, truth, codes(example))
    sure = dice(np.where(confidence[labels] >= SURE_FROM, found, ""), truth, codes(example))
    return (
        len(scores),
        f"{scores.mean():.3f}",
        (scores == 0).sum(),
        ", ".join(sorted(wrong)) or "none",
        f"{sure.mean():.3f}, {sum(value >= SURE_FROM for value in wrong.values())}",
    )


def peer_figures(example, fibers, truth, *, local):
    names = [name for name in codes(example) if name in truth]
    found = recobundles(example, fibers, names, (8,) if local else (4, 6, 8, 10), local=local)
    scores = {
        threshold: np.mean([overlap(bundles[name], truth == name) for name in names])
        for threshold, bundles in found.items()
    }
    best = max(scores, key=scores.get)
    wrong = sum(
        bundle.any()
        for gone, rest in removals(example, fibers, truth)
        for bundle in recobundles(example, rest, gone, [best], local=local)[best].values()
    )
    return f"{scores[best]:.3f} ({best} mm), {wrong}"


def comparisons():
    new, old = (load_atlas(data_folder() / "bundles" / name) for name in ("hcp1065", "hcp842"))
    shared_new, shared_old, mirror_new, mirror_old = (
        (fibers, shared_names(names))
        for fibers, names in (new, old, mirrored(*new), mirrored(*old))
    )
    return {
        "hcp1065, half to moved half": halves(*new),
        "hcp842, half to moved half": halves(*old),
        "hcp1065 to its mirror image": (new, mirrored(*new)),
        "hcp842 to its mirror image": (old, mirrored(*old)),
        "hcp842 to hcp1065": (shared_old, shared_new),
        "hcp1065 to hcp842": (shared_new, shared_old),
        "hcp842 to hcp1065's mirror image": (shared_old, mirror_new),
        "hcp1065 to hcp842's mirror image": (shared_new, mirror_old),
    }


def compare(*, local):
    rows = []
    for title, (known, target) in comparisons().items():
        example = taught(*known)
        peer = peer_figures(example, *target, local=local)
        rows.append((title, *our_figures(example, *target), peer))
    header = ("Example to target", "Bundles", "Dice", "Missed", "Invented")
    print_table((*header, f"At {SURE_FROM}: Dice, invented", "RecoBundles: Dice, invented"), rows)


def remove_singly():
    rows = []
    for title, (known, target) in comparisons().items():
        wrong = invented(taught(*known), *target, singly=True)
        listed = ", ".join(f"{name} {value:.2f}" for name, value in sorted(wrong.items()))
        rows.append((title, listed or "none"))
    print_table(("Example to target", "Invented, and its confidence"), rows)


def between_subjects():
    scores, confidence, wrong = [], [], []
    for known, (fibers, truth) in permutations(five_subjects(), 2):
        example = taught(*known)
        labels, of_each = recognise(fibers, example)
        scores.extend(dice(names_of(example, labels), truth, codes(example)))
        confidence.extend(of_each)
        wrong.extend(invented(example, fibers, truth, singly=True))
    doubtful = sum(value < SURE_FROM for value in confidence)
    print_table(
        ("Bundles", "Dice", "Lowest Dice", "Invented", "Doubtful", "Lowest confidence"),
        [(len(scores), f"{np.mean(scores):.3f}", f"{min(scores):.2f}", len(wrong), doubtful,
          f"{min(confidence):.2f}")],
    )  # fmt: skip


if __name__ == "__main__":
    logging.getLogger("dipy").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    if "--singly" in sys.argv:
        remove_singly()
    else:
        between_subjects()
        compare(local="--local-slr" in sys.argv)
