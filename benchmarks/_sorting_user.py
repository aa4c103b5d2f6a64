"""A simulated user who sorts a whole brain into its true bundles.

The user matches clusters to the true bundles one to one, takes the largest group of misplaced
fibers, and answers it with one link between a random fiber of it and one of the bundle concerned.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

import fibseg

SAMPLE = 10_000
BUDGETS = (0, 1, 2, 3, 5)  # links per true bundle


def match(truth, labels):
    """Return dense cluster ids, the overlap table, and the matched rows and columns."""
    clusters = np.unique(labels, return_inverse=True)[1]
    table = np.zeros((truth.max() + 1, clusters.max() + 1), int)
    np.add.at(table, (truth, clusters), 1)
    rows, cols = linear_sum_assignment(-table)
    found = table[rows, cols] > 0
    return clusters, table, rows[found], cols[found]


def score(truth, labels):
    """Return the share of fibers in the right bundle, and Dice averaged over bundles."""
    _, table, rows, cols = match(truth, labels)
    hits = table[rows, cols]
    dice = 2 * hits / (table.sum(1)[rows] + table.sum(0)[cols])
    return hits.sum() / len(truth), dice.sum() / len(table)


def correct_once(segmentation, truth, anchors, rng):
    """Add the one link that answers the largest error."""
    clusters, table, rows, cols = match(truth, segmentation.labels)
    home, owner = dict(zip(rows, cols, strict=True)), dict(zip(cols, rows, strict=True))
    table[rows, cols] = 0
    if not table.any():
        return

    def pick(where):
        return int(rng.choice(np.flatnonzero(where)))

    def anchor(bundle):
        if bundle not in anchors or clusters[anchors[bundle]] != home[bundle]:
            anchors[bundle] = pick((truth == bundle) & (clusters == home[bundle]))
        return anchors[bundle]

    bundle, cluster = np.unravel_index(table.argmax(), table.shape)
    fiber = pick((truth == bundle) & (clusters == cluster))
    if cluster in owner:
        segmentation.cannot_link(fiber, anchor(owner[cluster]))
    elif bundle in home:
        segmentation.must_link(fiber, anchor(bundle))
    else:
        segmentation.cannot_link(fiber, pick((truth != bundle) & (clusters == cluster)))


def simulate(segmentation, truth, seed=0):
    """Return {links per bundle: (accuracy, Dice)}."""
    rng, anchors, curve, done = np.random.default_rng(seed), {}, {}, 0
    for budget in BUDGETS:
        while done < budget * (truth.max() + 1):
            correct_once(segmentation, truth, anchors, rng)
            done += 1
        curve[budget] = score(truth, segmentation.labels)
    return curve


def prepare(folder, **settings):
    """Return a Segmentation of a shuffled sample of the folder's fibers, and their bundles."""
    fibers = fibseg.load_fibers(folder / "fibers.tck")
    names = np.array((folder / "labels.txt").read_text().splitlines())
    order = np.random.default_rng(0).permutation(len(fibers))[:SAMPLE]
    truth = np.unique(names[order], return_inverse=True)[1]
    return fibseg.Segmentation(fibers.take(order), min_size=1, **settings), truth
