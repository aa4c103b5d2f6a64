"""The links that finish a tract, one click on a false branch, and how good the questions are."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np

import fibseg
from benchmarks import _finishing_user as user
from benchmarks._common import data_folder, print_table
from fibseg.tracts.mcpd import distance_matrix, resample

USERS = 10  # simulated users, who differ in the fibers that they click
ASKED_USERS = 2
ANSWERS = (0, 2, 5, 10)
LESION_RADIUS, NEAR_LESION = 5.0, 10.0  # mm

Truth = tuple[np.ndarray, np.ndarray]  # masks of a tract's members, and of its strays


def main() -> None:
    folder = data_folder() / "reference_brain"
    masks = sorted((folder / "masks").iterdir())
    truths = list(user.truths(folder / "fibers.tck", masks, folder / "ends").values())
    brain = fibseg.Segmentation(fibseg.load_fibers(folder / "fibers.tck"))
    _finishing(brain, truths)
    _branches()
    _questions(brain, truths)
    _questions_near_a_lesion(brain, truths)


def _labelled(name: str) -> tuple[fibseg.Segmentation, list[Truth]]:
    folder = data_folder() / "bundles" / name
    labels = np.array((folder / "labels.txt").read_text().splitlines())
    truths = [(labels == label, labels != label) for label in np.unique(labels)]
    return fibseg.Segmentation(fibseg.load_fibers(folder / "fibers.tck")), truths


def _finishing(brain: fibseg.Segmentation, truths: list[Truth]) -> None:
    def scores(case: fibseg.Segmentation, truths: list[Truth], users: int) -> np.ndarray:
        rngs = [[np.random.default_rng(seed) for seed in range(users)] for _ in truths]
        pairs = zip(truths, rngs, strict=True)
        return np.array([[user.one_user(case, *t, rng) for rng in own] for t, own in pairs])

    whole, (subject, bundles) = scores(brain, truths, USERS), _labelled("tractseg_subject")
    unseen = [truth for number, truth in enumerate(bundles) if number % 4]
    results = {
        "Whole brain": whole,
        "Its tracts that chose the constants": whole[::2],
        "Its other tracts": whole[1::2],
        "tractseg_subject, bundles that chose none": scores(subject, unseen, 2),
    }
    print_table(
        ["F1", "Tracts", "Users", *(f"{links} links" for links in user.BUDGETS)],
        [[name, *f1.shape[:2], *_cells(f1.mean(axis=(0, 1)))] for name, f1 in results.items()],
    )


def _branches() -> None:
    rows = []
    for name in ("hcp1065", "hcp842", "tractseg_subject"):
        results = _one_click_on_a_branch(*_labelled(name))
        rows += [
            [name, way, len(own), *_cells([*np.mean(own, axis=0), np.max(own, axis=0)[1]])]
            for way, own in results.items()
        ]
    shares = ["Of the branch", "Of the good fibers", "Of those, at worst"]
    print_table(["Bundles", "One click", "Tracts", *shares], rows)


def _one_click_on_a_branch(case: fibseg.Segmentation, truths: list[Truth]) -> dict[str, list]:
    """Make each large bundle a tract with a piece of its neighbour, and click a fiber of that."""
    rng, results = np.random.default_rng(0), defaultdict(list)
    for own in (np.flatnonzero(members) for members, _ in truths if members.sum() >= 100):
        _undo_all(case)
        if len(misses := case.near_misses(case.make_bundle(own), 60)) < 60:
            continue
        neighbour = next(np.flatnonzero(members) for members, _ in truths if members[misses[-1]])
        gaps = distance_matrix(case.fibers[misses[-1:]], case.fibers[neighbour], distance="max")
        branch = neighbour[np.argsort(gaps[0])[: len(own) // 8]]
        _undo_all(case)
        case.unlock(case.make_bundle(np.union1d(own, branch), name="Tract"))
        anchor, stray = case.anchor("Tract"), int(rng.choice(branch))
        points = case.fibers[stray]
        off = distance_matrix(points[:, None], case.fibers[own], distance="min").min(axis=1)
        sub_bundles = [sub.fibers for sub in case.sub_bundles("Tract")]
        leaving = {
            "Cannot-link": case.preview_link("cannot", anchor, stray)[1],
            "Cannot-link at the place": case.preview_link(
                "cannot", anchor, stray, at=points[off.argmax()]
            )[1],
            "Drop its sub-bundle": next(sub for sub in sub_bundles if stray in sub),
        }
        for way, fibers in leaving.items():
            results[way].append([np.isin(branch, fibers).mean(), np.isin(own, fibers).mean()])
        shares = np.array([[np.isin(f, sub).mean() for f in (branch, own)] for sub in sub_bundles])
        results["The same, over all clicks"].append(shares[:, 0] @ shares)
    return results


def _suggested(brain: fibseg.Segmentation, rng: np.random.Generator) -> list[int]:
    return [fiber for _, fiber in brain.suggest(40, tract="Tract")]


def _at_random(brain: fibseg.Segmentation, rng: np.random.Generator) -> list[int]:
    own = brain.bundle("Tract").fibers
    nearby = np.union1d(own, brain.near_misses("Tract", max(len(own), 100)))
    return rng.permutation(np.setdiff1d(nearby, brain.links.members)).tolist()


def _answered(
    brain: fibseg.Segmentation, truth: Truth, ask: Callable, seed: int, answers: int
) -> tuple[list[np.ndarray], list[int]]:
    """Return the tract after each answer, and the fibers that were asked about.

    The user passes over a fiber that is neither a member nor a stray.
    """
    (members, strays), rng = truth, np.random.default_rng(seed)
    first = int(rng.choice(np.flatnonzero(members)))
    tracts, asked = [brain.start_tract(first, name="Tract").fibers], []
    for _ in range(answers):
        for fiber in [f for f in ask(brain, rng) if (members[f] or strays[f]) and f != first][:1]:
            (brain.must_link if members[fiber] else brain.cannot_link)(first, fiber)
            asked.append(fiber)
        tracts.append(brain.bundle("Tract").fibers)
    _undo_all(brain)
    return tracts, asked


def _f1(own: np.ndarray, members: np.ndarray, strays: np.ndarray) -> float:
    right = members[own].sum()
    return 2 * right / (right + strays[own].sum() + members.sum())


def _questions(brain: fibseg.Segmentation, truths: list[Truth]) -> None:
    _undo_all(brain)
    rows = []
    for name, ask in {"`suggest`": _suggested, "Random fibers nearby": _at_random}.items():
        scores = []
        for truth, seed in product(truths, range(ASKED_USERS)):
            tracts = _answered(brain, truth, ask, seed, ANSWERS[-1])[0]
            scores.append([_f1(tracts[done], *truth) for done in ANSWERS])
        rows.append([name, *_cells(np.mean(scores, axis=0))])
    print_table(["F1", *(f"{count} answers" for count in ANSWERS)], rows)


def _questions_near_a_lesion(brain: fibseg.Segmentation, truths: list[Truth]) -> None:
    """Put a ball at the end of a random member, and score only the fibers that pass near it."""
    askers = {
        "`suggest`": (_suggested, True),
        "`suggest`, not told of the lesion": (_suggested, False),
        "Random fibers nearby": (_at_random, False),
    }
    results = {name: [] for name in askers}
    points, rng = resample(brain.fibers, 40), np.random.default_rng(0)
    for (members, strays), seed in product(truths, range(ASKED_USERS)):
        centre = points[rng.choice(np.flatnonzero(members)), 0]
        near = np.linalg.norm(points - centre, axis=2).min(axis=1) < LESION_RADIUS + NEAR_LESION
        for name, (ask, told) in askers.items():
            if told:
                ball = fibseg.Sphere(tuple(centre.tolist()), LESION_RADIUS)
                brain.regions = [fibseg.Region(ball, role="lesion")]
            tracts, asked = _answered(brain, (members, strays), ask, seed, 3)
            scores = [_f1(tracts[done], members & near, strays & near) for done in (0, -1)]
            results[name].append([near[asked].mean(), *scores])
    print_table(
        ["Near a lesion", "Share of the questions", "F1 at the start", "F1 after 3 answers"],
        [[name, *_cells(np.mean(rows, axis=0))] for name, rows in results.items()],
    )


def _undo_all(case: fibseg.Segmentation) -> None:
    while case.can_undo:
        case.undo()


def _cells(values) -> list[str]:
    return [f"{value:.3f}" for value in values]


if __name__ == "__main__":
    main()
