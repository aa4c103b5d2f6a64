"""Teach once: how well named bundles are found in another tractogram, beside RecoBundles."""

import logging
import re
import sys
import warnings

import numpy as np
from dipy.align.streamlinear import whole_brain_slr
from dipy.segment.bundles import RecoBundles
from dipy.tracking.streamline import Streamlines
from scipy.spatial.transform import Rotation

import fibseg
from benchmarks._common import data_folder, print_table
from fibseg.tracts.mcpd import resample
from fibseg.tracts.recognition import Example, recognise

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
    labels = np.array([known.index(name) if name else -1 for name in names])
    return Example(tuple(known), (), resample(fibers, 20), labels, sides_known=True)


def overlap(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def dice(found, truth, names):
    """Return the Dice, counted in fibers, of each of the names that the truth has."""
    return np.array([overlap(found == name, truth == name) for name in names if name in truth])


def ours(example, fibers):
    labels, _ = recognise(fibers, example)
    return np.array([*example.names, ""], object)[labels]


def recobundles(example, fibers, truth, *, local):
    """Return RecoBundles' mean Dice for each pruning threshold, after its own registration."""
    rng, model = np.random.default_rng(0), Streamlines(example.curves)
    target = Streamlines(resample(fibers, 20))
    moved = whole_brain_slr(model, target, rm_small_clusters=10, rng=rng, num_threads=1)[0]
    # By default it drops fibers under 50 mm, and numbers the rest anew.
    peer = RecoBundles(moved, greater_than=0, rng=rng)
    scores = {threshold: [] for threshold in ((8,) if local else (4, 6, 8, 10))}
    for number, name in enumerate(example.names):
        for threshold in scores if name in truth else ():
            _, numbers = peer.recognize(
                model[example.labels == number],
                model_clust_thr=2,
                reduction_thr=15,
                pruning_thr=threshold,
                slr=local,
                slr_select=(100, 150),
                num_threads=1,
            )
            found = np.isin(np.arange(len(fibers)), numbers)
            scores[threshold].append(overlap(found, truth == name))
    return {threshold: np.mean(values) for threshold, values in scores.items()}


def invented(example, fibers, truth):
    """Take each bundle out of the target, a fifth at a time; return those named all the same."""
    names, wrong = [name for name in example.names if name in truth], []
    for part in range(5):
        gone = names[part::5]
        wrong += set(gone) & set(ours(example, fibers.take(~np.isin(truth, gone))))
    return wrong


def comparisons():
    new, old = (load_atlas(data_folder() / "bundles" / name) for name in ("hcp1065", "hcp842"))
    shared_new, shared_old = ((fibers, shared_names(names)) for fibers, names in (new, old))
    return {
        "hcp1065, half to moved half": halves(*new),
        "hcp842, half to moved half": halves(*old),
        "hcp1065 to its mirror image": (new, mirrored(*new)),
        "hcp842 to its mirror image": (old, mirrored(*old)),
        "hcp842 to hcp1065": (shared_old, shared_new),
        "hcp1065 to hcp842": (shared_new, shared_old),
    }


def main(*, local=False):
    logging.getLogger("dipy").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    rows = []
    for title, (known, (fibers, truth)) in comparisons().items():
        example = taught(*known)
        scores = dice(ours(example, fibers), truth, example.names)
        peer = recobundles(example, fibers, truth, local=local)
        best = max(peer, key=peer.get)
        wrong = invented(example, fibers, truth)
        figures = f"{scores.mean():.3f}", f"{peer[best]:.3f} ({best} mm)", (scores == 0).sum()
        rows.append((title, len(scores), *figures, ", ".join(sorted(wrong)) or "none"))
    header = ("Example to target", "Bundles", "Dice", "RecoBundles", "Missed", "Invented")
    print_table(header, rows)


if __name__ == "__main__":
    main(local="--local-slr" in sys.argv)
