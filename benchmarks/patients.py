"""Are the named tracts there, right and this patient's, also when damaged? Is their extent honest?

``python -m benchmarks.patients [CHECK ...]`` runs some of the checks, which are the functions in
`CHECKS`.
"""

import sys
import tempfile
import warnings
from functools import cache, cached_property

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks._common import data_folder, print_table
from benchmarks._damage import Brain, Mass
from fibseg import Fibers, FibsegWarning, Volume
from fibseg.pipeline.opening import fit_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.tracts.atlas import Atlas, find_tracts
from fibseg.tracts.atlas.cortex import Gyrus, regions_at
from fibseg.tracts.mcpd import resample

PAIRS = ("CST", "AF", "IFOF", "ILF", "UF", "OR", "FAT")
SURGICAL = tuple(f"{pair}_{side}" for pair in PAIRS for side in "LR")
TRACTSEG = {"CST": "CST", "AF": "AF", "IFOF": "IFO", "ILF": "ILF", "UF": "UF", "OR": "OR"}
REFERENCE, RETEST = "reference_brain", ("toshiba_ortho_12dir", "toshiba_oblique_12dir")
PHILIPS, SIEMENS, SAGITTAL = "philips_32dir", "siemens_xa30_20dir", "siemens_sagittal_20dir"
# A scan, a tract, and a point of its 150. No constant was chosen on the "other" ones.
OEDEMAS = [(PHILIPS, "AF_L", 75), (PHILIPS, "CST_L", 105), (SIEMENS, "CST_L", 105)]
TUMOURS = [
    (PHILIPS, "CST_L", 105, (-14, 8, 0)),
    (SIEMENS, "AF_L", 75, (-6, 0, -12)),
    (PHILIPS, "OR_R", 75, (14, 0, 0)),
]
OTHER_OEDEMAS = [(SAGITTAL, "CST_R", 105), ("philips_15dir", "AF_R", 75)]
OTHER_TUMOURS = [(SAGITTAL, "CST_R", 105, (14, 8, 0))]
CUT_AND_PUSHED = [(PHILIPS, "CST_L"), (SAGITTAL, "AF_L"), ("philips_15dir", "IFOF_R")]


class Tract:
    """A finding, with its voxels on the scan's grid."""

    def __init__(self, finding, maps, to_atlas):
        self.finding, self.status, self.to_atlas = finding, finding.status, to_atlas
        self.fa, self.md, self.grid = maps["fa"], maps["md"], maps["fa"].grid
        self.fibers = finding.fibers or Fibers([])
        self.curves = resample(self.fibers, 150)
        self.drawn = voxels(self.curves, self.grid)

    @cached_property
    def possible(self):
        extent = self.finding.extent
        return self.drawn | (extent.image(self.fibers, self.grid).data > 0 if extent else False)

    def place(self, position):
        """Return a point of its most central fiber; for one that rises, counted from below."""
        middles = self.curves[:, 75]
        line = self.curves[np.linalg.norm(middles - np.median(middles, axis=0), axis=1).argmin()]
        return (
            line[::-1][position] if line[0, 2] > line[-1, 2] and position != 75 else line[position]
        )

    def passing(self, place, radius):
        return int((np.linalg.norm(self.curves - place, axis=2).min(axis=1) < radius).sum())

    def kept(self, truth, local):
        """Return the status, the shares of the truth that are drawn and possible, and Dice."""
        truth = truth & local
        shares = ((mask & truth).sum() / truth.sum() for mask in (self.drawn, self.possible))
        return self.status, *shares, dice(self.drawn & local, truth)


def path_of(name):
    return data_folder() / ("" if name == REFERENCE else "dwi") / name / "dwi.nii.gz"


@cache
def atlas():
    return Atlas.load(data_folder() / "atlas" / "ICBM152_adult.tt.gz")


def find(scan, only=SURGICAL, **options):
    with warnings.catch_warnings(action="ignore", category=FibsegWarning):
        fitted = fit_scan(scan, Recipe.of(model="csd"))
        search = find_tracts(fitted.orientations, atlas(), only=only, **options)
    return {
        finding.code: Tract(finding, fitted.maps, search.to_atlas) for finding in search.findings
    }


@cache
def healthy(name):
    return find(path_of(name), SURGICAL if name == REFERENCE else None)


def find_in(brain, only=SURGICAL, **options):
    with tempfile.TemporaryDirectory() as folder:
        return find(brain.save(folder), only, **options)


def voxels(places, grid):
    places, mask = places.reshape(-1, 3), np.zeros(grid.shape, bool)
    mask[tuple(np.rint(grid.to_voxels(places[grid.contains(places)])).astype(int).T)] = True
    return mask


def dice(a, b):
    return 2 * (a & b).sum() / max(a.sum() + b.sum(), 1)


def asymmetry(left, right):
    return (left.sum() - right.sum()) / max(left.sum() + right.sum(), 1)


def asymmetry_of(tracts, pair):
    return asymmetry(tracts[f"{pair}_L"].drawn, tracts[f"{pair}_R"].drawn)


def found():
    rows = []
    for name in sorted(folder.name for folder in (data_folder() / "dwi").iterdir()):
        tracts = healthy(name)
        some = [tracts[code].status for code in SURGICAL if len(tracts[code].fibers) >= 100]
        others = [f"{code} {one.status}" for code, one in tracts.items() if one.status != "found"]
        whole = some.count("found") + some.count("doubtful")
        rows.append(
            (name, whole, some.count("found"), len(tracts) - len(others), ", ".join(others))
        )
    print_table(("Scan", "Whole, of 14", "Of those, found", "Found, of 48", "The others"), rows)


def anatomy():
    """Give the share of a tract's fibers that meet fluid, and of motor fibers that end astray."""
    for name in (PHILIPS, RETEST[0]):  # at higher b-values, MD does not tell fluid
        tracts, wet = healthy(name), {}
        for code, tract in tracts.items():
            if len(tract.fibers) and not code.startswith("FX"):
                md = tract.md.sample(tract.curves.reshape(-1, 3)).reshape(len(tract.curves), -1)
                wet[code] = (md > 2e-3).any(axis=1).mean()
        ends = np.concatenate([tracts[code].curves[:, -1] for code in ("CST_L", "CST_R")])
        gyri = regions_at(atlas().parcellation, apply_affine(tracts["CST_L"].to_atlas, ends))
        forward = np.isin(gyri, [Gyrus.SUPERIOR_FRONTAL, Gyrus.CAUDAL_MIDDLE_FRONTAL]).mean()
        worst = max(wet, key=wet.get)
        print(
            f"anatomy, {name}: {np.mean(list(wet.values())):.1%} in fluid, {wet[worst]:.1%} of "
            f"{worst}; {forward:.1%} of the motor tract end in premotor cortex"
        )


def reference():
    rows = []
    for code, name in TRACTSEG.items():
        tract = healthy(REFERENCE)[f"{code}_L"]
        theirs = nib.load(data_folder() / REFERENCE / f"masks/{name}_left.nii.gz").get_fdata() > 0
        gaps = ndimage.distance_transform_edt(~tract.possible, tract.grid.voxel_size)[theirs]
        rows.append(
            (dice(tract.drawn, theirs), (gaps > 3).mean(), tract.possible.sum() / len(gaps))
        )
    figures = np.mean(rows, axis=0)
    print("reference: Dice {:.3f}; {:.1%} outside an extent of {:.2f} times".format(*figures))


def retest():
    """Of the places that touch a tract in one scan, give the share that the other clears."""
    shares, overlaps = [], []
    for one, other in (RETEST, RETEST[::-1]):
        for code in SURGICAL:
            first, second = healthy(one)[code], healthy(other)[code]
            touched = first.grid.to_world(np.argwhere(first.drawn))
            possible = KDTree(second.grid.to_world(np.argwhere(second.possible)))
            shares.append((possible.query(touched[second.grid.contains(touched)])[0] > 3).mean())
            overlaps.append(dice(first.drawn, voxels(second.curves, first.grid)))
    print(
        f"retest: Dice {np.mean(overlaps[: len(SURGICAL)]):.3f}; {np.mean(shares):.1%} falsely "
        f"clear, and {np.max(shares):.1%} of the worst tract"
    )


def seeds():
    runs, random = (healthy(RETEST[0]), find(path_of(RETEST[0]), seed=1)), np.random.default_rng(0)
    differences = []
    for code in SURGICAL:
        clouds = [run[code].curves.reshape(-1, 3) for run in runs]
        sites = random.choice(clouds[0], 4000) + random.normal(0, 10, (4000, 3))
        first, second = (KDTree(cloud).query(sites)[0] for cloud in clouds)
        near = (np.minimum(first, second) < 10) & (np.maximum(first, second) > 2)
        differences.append(np.abs(first - second)[near])
    print(f"seeds: 95% within {np.quantile(np.concatenate(differences), 0.95):.2f} mm")


def mirror():
    for name in (REFERENCE, SIEMENS):
        brain = Brain(path_of(name))
        brain.mirror()
        first, second = healthy(name), find_in(brain)
        bias = [(asymmetry_of(first, pair) + asymmetry_of(second, pair)) / 2 for pair in PAIRS]
        sides = [(f"{pair}_{a}", f"{pair}_{b}") for pair in PAIRS for a, b in ("LR", "RL")]
        lowest = min(dice(first[a].drawn, second[b].drawn) for a, b in sides)
        print(f"mirror, {name}: bias up to {np.abs(bias).max():.3f}; lowest Dice {lowest:.2f}")


def narrowed():
    """Destroy the outer third of an arcuate, and give the share of the true change in asymmetry."""
    for name, own, other, outward in ((SIEMENS, "AF_L", "AF_R", -1), (SAGITTAL, "AF_R", "AF_L", 1)):
        brain, before = Brain(path_of(name)), healthy(name)
        drawn, x = before[own].drawn, outward * brain.places[..., 0]
        lost = drawn & (x > np.quantile(x[drawn], 2 / 3))
        brain.flatten(lost)
        after = find_in(brain, ["AF"])
        start, true = (asymmetry(mask, before[other].drawn) for mask in (drawn, drawn & ~lost))
        change = asymmetry(after[own].drawn, after[other].drawn) - start
        print(f"narrowed, {name} {own}: {change / (true - start):.2f}, {after[own].status}")


def _summed(title, rows):
    for name, row in rows.items():
        print("  {}: {}, {:.2f} drawn, {:.2f} possible, Dice {:.2f}".format(name, *row))
    means = np.mean([row[1:] for row in rows.values()], axis=0)
    silent = sum(row[0] == "found" and row[1] < 0.5 for row in rows.values())
    print("{}: {:.2f} drawn, {:.2f} possible, Dice {:.3f}".format(title, *means), end="; ")
    print(f"{silent} half lost but found")


def oedema():
    for title, cases in (("oedema", OEDEMAS), ("other oedemas", OTHER_OEDEMAS)):
        rows = {}
        for name, code, position in cases:
            brain, before = Brain(path_of(name)), healthy(name)[code]
            radius = brain.distances(before.place(position))
            brain.wet(0.65 * np.clip((26 - radius) / 4, 0, 1), brain.noise_in(radius < 20))
            rows[f"{name} {code}"] = find_in(brain, [code])[code].kept(before.drawn, radius < 22)
        _summed(title, rows)


def tumour():
    for title, cases in (("tumour", TUMOURS), ("other tumours", OTHER_TUMOURS)):
        rows = {}
        for name, beside, position, offset in cases:
            brain, before = Brain(path_of(name)), healthy(name)
            mass = Mass(before[beside].place(position) + offset, 22, 75)
            brain.grow_tumour(mass, rim=12)
            truths = {code: mass.moved(before[code].curves) for code in SURGICAL}
            gaps = {
                c: np.linalg.norm(t - mass.centre, axis=2).min(axis=1) for c, t in truths.items()
            }
            near = [code for code in truths if np.quantile(gaps[code], 0.01) < mass.radius + 10]
            radius = brain.distances(mass.centre)
            lesion = Volume((radius < mass.radius).astype(np.uint8), brain.affine)
            for code, tract in find_in(brain, near, lesion=lesion).items():
                truth, local = voxels(truths[code], tract.grid), radius < mass.radius + 20
                rows[f"{name} by {beside}, {code}"] = tract.kept(truth, local)
        _summed(title, rows)


def cut():
    for name, code in CUT_AND_PUSHED:
        brain, before = Brain(path_of(name)), healthy(name)[code]
        brain.shuffle(brain.distances(centre := before.place(75)) < 18)
        after = find_in(brain, [other for other in SURGICAL if other[-1] == code[-1]])
        parts = sum(after[code].passing(before.place(at), 9) >= 10 for at in (25, 125))
        across = sum(tract.passing(centre, 9) for tract in after.values())
        print(f"cut, {name} {code}: {after[code].status}, {parts} parts, {across} fibers across")


def push():
    for name, code in CUT_AND_PUSHED:
        brain, before = Brain(path_of(name)), healthy(name)[code]
        mass = Mass(before.place(75) + np.array([12 if code.endswith("R") else -12, 0, 0]), 12, 60)
        brain.push(mass)
        brain.flatten((radius := brain.distances(mass.centre)) < mass.radius)
        after, local = find_in(brain, [code])[code], radius < mass.reach / 2
        truths = voxels(mass.moved(before.curves), before.grid), before.drawn
        moved, unmoved = (dice(after.drawn & local, truth & local) for truth in truths)
        print(f"push, {name} {code}: {after.status}, Dice {moved:.2f}, and {unmoved:.2f} unmoved")


def absent():
    """Leave no direction in a whole tract. Its neighbours must not pass for it."""
    for name, codes in ((SIEMENS, ("AF_L", "UF_R", "OR_R")), (RETEST[0], ("FAT_L", "ILF_R"))):
        brain = Brain(path_of(name))
        for code in codes:
            brain.flatten(healthy(name)[code].drawn)
        after = find_in(brain, codes)
        print(f"absent, {name}:", ", ".join(f"{code} {after[code].status}" for code in codes))


CHECKS = (
    found,
    anatomy,
    reference,
    retest,
    seeds,
    mirror,
    narrowed,
    oedema,
    tumour,
    cut,
    push,
    absent,
)

if __name__ == "__main__":
    for check in CHECKS:
        if check.__name__ in sys.argv[1:] or not sys.argv[1:]:
            check()
