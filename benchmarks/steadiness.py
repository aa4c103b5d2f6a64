"""How steady the loose bundles are, and whether the ensemble earns its place."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import combinations
from unittest import mock

import numpy as np
from scipy.optimize import linear_sum_assignment

import fibseg
from benchmarks import _sorting_user as user
from benchmarks._common import data_folder, print_table
from benchmarks._fibers import tracked
from fibseg.tracts.clustering.ensemble import MEMBERS, Members
from fibseg.tracts.clustering.linked import LinkedFibers
from fibseg.tracts.clustering.steering import Steering
from fibseg.tracts.clustering.trees import average_tree
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest

SETS = ("hcp1065", "hcp842", "tractseg_subject")
FIBERS = 20_000
SEEDS = 4
REMOVALS = 10
USERS = 2
COARSE = 20.0  # mm; a higher T than the default
CONSTRAINED = ("eac-sl", "eac-al", "boem", "sopd-boem")


def main() -> None:
    brains = [tracked(FIBERS, seed) for seed in range(SEEDS)]
    cases = [user.prepare(data_folder() / "bundles" / name) for name in SETS]
    member = _best_member(cases)
    variants = {
        "`ensemble`": nullcontext,
        f"Its best member, number {member + 1}": lambda: _in_place_of_the_consensus(
            lambda members, threshold: members.partitions(threshold)[:, member]
        ),
        "One contact tree on all prototypes": lambda: _in_place_of_the_consensus(_one_tree),
    }
    accuracy, steadiness = [], []
    for name, variant in variants.items():
        with variant():
            accuracy.append([name, *(_with_links(case.fibers, truth) for case, truth in cases)])
            steadiness.append([name, *_steadiness(brains)])
    print_table(["Accuracy after 0 / 1 / 2 links a bundle", *SETS], accuracy)
    for name, settings in {
        f"`ensemble`, T = {COARSE:g}": {"threshold": COARSE},
        "`average`": {"method": "average"},
    }.items():
        steadiness.append([name, *_steadiness(brains, **settings)])
    changes = ["Shuffled", "1,000 added", "One removed", "Another seed"]
    print_table(["Fibers that stay", *changes, "Bundles", "Outliers"], steadiness)
    rows = [_constrained(*case) for case in cases]
    print_table(["Links act on", *SETS], [[name, *(row[name] for row in rows)] for name in rows[0]])
    _constrained_in_use(*user.prepare(data_folder() / "bundles" / "hcp842"))


def staying(a: np.ndarray, b: np.ndarray) -> float:
    """Return the share of fibers whose bundles are matched one to one; outliers count as one."""
    table = np.zeros((a.max() + 2, b.max() + 2))
    np.add.at(table, (a + 1, b + 1), 1)
    return table[linear_sum_assignment(-table)].sum() / len(a)


def _steadiness(brains: list[fibseg.Fibers], **settings) -> list[str]:
    clustered, rng = partial(fibseg.Segmentation, **settings), np.random.default_rng(0)
    labels, removed = [clustered(fibers).labels for fibers in brains], []
    for fiber in rng.choice(FIBERS, REMOVALS, replace=False):
        kept = np.arange(FIBERS) != fiber
        removed.append(staying(labels[0][kept], clustered(brains[0][kept]).labels))
    order = rng.permutation(FIBERS)
    case = clustered(brains[0][order])
    shuffled = staying(labels[0][order], before := case.labels)
    case.add_fibers(brains[1][:1_000])
    added = staying(before, case.labels[:FIBERS])
    curves = [resample(fibers, 20) for fibers in brains]
    seeds = [
        staying(labels[a], labels[b][nearest(curves[a], curves[b], 1)[0][:, 0]])
        for a, b in combinations(range(SEEDS), 2)
    ]
    shares = [f"{share:.1%}" for share in (shuffled, added, np.mean(removed), np.mean(seeds))]
    bundles, outliers = np.mean(np.max(labels, axis=1) + 1), np.mean(np.array(labels) < 0)
    return [*shares, f"{bundles:.0f}", f"{outliers:.0%}"]


@contextmanager
def _in_place_of_the_consensus(clusters) -> Iterator[None]:
    with mock.patch.object(Members, "_majority", clusters):
        yield


def _one_tree(members: Members, threshold: float) -> np.ndarray:
    space = members.space
    return average_tree(space.matrix, space.weights, space.contact.toarray()).cut(threshold)


def _best_member(cases: list) -> int:
    """Return the member that is most accurate without links, chosen with the labels in sight."""
    scores = np.zeros(MEMBERS)
    for case, truth in cases:
        table = case.ensemble_members()
        scores += [user.score(truth, table.spread(column))[0] for column in table.partitions.T]
    return int(scores.argmax())


def _with_links(fibers: fibseg.Fibers, truth: np.ndarray) -> str:
    scores = np.zeros((USERS, 3))
    for seed, row in enumerate(scores):
        case, anchors = fibseg.Segmentation(fibers, min_size=1), {}
        rng = np.random.default_rng(seed)
        for done in range(len(row)):
            for _ in range(truth.max() + 1 if done else 0):
                user.correct_once(case, truth, anchors, rng)
            row[done] = user.score(truth, case.labels)[0]
    return " / ".join(f"{score:.3f}" for score in scores.mean(axis=0))


def _constrained(case: fibseg.Segmentation, truth: np.ndarray) -> dict[str, str]:
    """Try the thesis's chapter 9, with true links among two random fibers of each bundle."""
    rng = np.random.default_rng(0)
    known = [rng.choice(np.flatnonzero(truth == bundle), 2) for bundle in range(truth.max() + 1)]
    results = {"Nothing": case.labels}
    must = [("must", a, b) for a, b in known if a != b]
    case.add_links([*must, *(("cannot", a[0], b[0]) for a, b in combinations(known, 2))])
    results["The consensus's result, by the walker (the default)"] = case.labels

    table, engine = case.ensemble_members(), case._state.engine
    followers, ordered = engine.followers(case.distance), engine.ordered
    links = LinkedFibers.of(ordered.places[case.links.pairs], case.links.is_must)

    def steered(labels: np.ndarray) -> np.ndarray:
        clusters = table.spread(labels)[ordered.numbers]
        return ordered.by_number(Steering(followers, clusters).clusters(links), -1)

    def combined(partitions: np.ndarray, function: str) -> np.ndarray:
        return fibseg.ensemble.consensus(
            partitions,
            function,
            n_clusters=max(table.n_clusters, len(known)),
            must_link=table.links.must,
            cannot_link=table.links.cannot,
            random_state=0,
        )

    members = np.stack([steered(column)[table.prototypes] for column in table.partitions.T], 1)
    for function in CONSTRAINED:
        results[f"`{function}`"] = table.spread(combined(table.partitions, function))
        results[f"Every member, and `{function}`"] = table.spread(combined(members, function))
    results["Every member, `eac-al`, and the walker"] = steered(combined(members, "eac-al"))
    return {name: f"{user.score(truth, labels)[0]:.3f}" for name, labels in results.items()}


class _ConstrainedConsensus:
    """Takes links as a case does, but gives them to the consensus function, and not the walker."""

    def __init__(self, fibers: fibseg.Fibers, function: str) -> None:
        self._case, self._function = fibseg.Segmentation(fibers, min_size=1), function
        self.labels = self._case.labels

    def must_link(self, a: int, b: int) -> None:
        self._add("must", a, b)

    def cannot_link(self, a: int, b: int) -> None:
        self._add("cannot", a, b)

    def _add(self, kind: str, a: int, b: int) -> None:
        self._case.add_links([(kind, a, b)])
        table = self._case.ensemble_members()
        must, cannot = table.links.must, table.links.cannot
        labels = fibseg.ensemble.consensus(
            table.partitions,
            self._function,
            n_clusters=table.n_clusters + len(cannot) - len(must),  # each answers one error
            must_link=must,
            cannot_link=cannot,
        )
        self.labels = table.spread(labels)


def _constrained_in_use(case: fibseg.Segmentation, truth: np.ndarray) -> None:
    """Let the simulated user correct each way of taking links, with one link a bundle."""
    takers = {f"`{name}`": _ConstrainedConsensus(case.fibers, name) for name in CONSTRAINED[:2]}
    rows = []
    for name, taker in {"The walker (the default)": case, **takers}.items():
        rng, anchors, start = np.random.default_rng(0), {}, time.process_time()
        for _ in range(truth.max() + 1):
            user.correct_once(taker, truth, anchors, rng)
        each = 1000 * (time.process_time() - start) / (truth.max() + 1)
        rows.append([name, f"{user.score(truth, taker.labels)[0]:.3f}", f"{each:.0f} ms"])
    print_table(["Links go to", "Accuracy", "Processor time a link"], rows)


if __name__ == "__main__":
    main()
