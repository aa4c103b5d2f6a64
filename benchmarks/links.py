"""Accuracy against the number of links, by a simulated user on labelled bundles."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fibseg
from benchmarks import _sorting_user as user
from benchmarks._common import data_folder, print_table
from fibseg.tracts.clustering.settings import DEFAULT_METHOD
from fibseg_samples.phantom import make_phantom, write_phantom

SETS = ("hcp1065", "hcp842", "tractseg_subject")
TITLES = {"ensemble": "ensemble (default)", "average": "average", "single": "single (Alg. 11.9)"}
USERS = 5  # simulated users, who differ in the fibers that they click
USERS_OF_OTHERS = 2  # of the methods other than the default
PLOT = Path(__file__).resolve().parents[1] / "docs" / "images" / "accuracy.png"


def main() -> None:
    budgets = user.BUDGETS
    figure = Figure((12, 3.6), dpi=110, layout="constrained")
    corrected, asked = [], []
    for name, axes in zip(SETS, figure.subplots(1, len(SETS), sharey=True), strict=True):
        for method, title in TITLES.items():
            segmentation, truth = user.prepare(data_folder() / "bundles" / name, method=method)
            mean = _corrected(segmentation, truth, user.simulate)
            corrected.append([name, f"`{method}`, T = {segmentation.threshold:g}", *_cells(mean)])
            axes.plot(budgets, mean[:, 0], marker="o", label=title)
            if method == DEFAULT_METHOD:
                asked.append([name, *_cells(_answer(segmentation, truth, user.score))])
        axes.set(title=name, xlabel="Links per bundle", ylim=(0.2, 1))
        axes.grid(alpha=0.3)
    fibers, truth = _tracked_phantom()
    for method in ("ensemble", "average"):
        segmentation = fibseg.Segmentation(fibers, method=method, min_size=1)
        mean = _corrected(segmentation, truth, user.simulate)
        corrected.append(["phantom", f"`{method}`, T = {segmentation.threshold:g}", *_cells(mean)])
    figure.axes[0].set_ylabel("Share of fibers in the right bundle")
    figure.axes[-1].legend(loc="lower right")
    figure.savefig(PLOT)
    print_table(["Fibers", "Method", *(f"{n} link" + "s" * (n != 1) for n in budgets)], corrected)
    print_table(["Fibers", "1 answer", "2 answers", "3 answers"], asked)


def _tracked_phantom() -> tuple[fibseg.Fibers, np.ndarray]:
    """Unlike an atlas, it has the broken fibers that tracking leaves."""
    with tempfile.TemporaryDirectory() as folder:
        fibers = fibseg.track(write_phantom(folder), fibers=10_000).fibers
    truth = make_phantom().bundles_of(fibers)
    return fibers.take(truth >= 0), truth[truth >= 0]


def _corrected(segmentation, truth, simulate) -> np.ndarray:
    curves = []
    for seed in range(USERS if segmentation.method == DEFAULT_METHOD else USERS_OF_OTHERS):
        curves.append(list(simulate(segmentation, truth, seed).values()))
        while segmentation.can_undo:
            segmentation.undo()
    return np.mean(curves, axis=0)


def _answer(segmentation, truth, score) -> list[tuple[float, float]]:
    """Answer each suggested question truly, and score after every answer a bundle."""
    scores = []
    for _ in range(3):
        for _ in range(truth.max() + 1):
            a, b = segmentation.suggest(1)[0]
            segmentation.add_links([("must" if truth[a] == truth[b] else "cannot", a, b)])
        scores.append(score(truth, segmentation.labels))
    return scores


def _cells(scores) -> list[str]:
    return [f"{accuracy:.3f} / {dice:.2f}" for accuracy, dice in scores]


if __name__ == "__main__":
    main()
