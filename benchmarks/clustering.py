"""Speed of clustering, as ratios to dipy's QuickBundles, on fibers tracked from a real scan."""

import multiprocessing
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from dipy.segment.clustering import QuickBundles, QuickBundlesX
from dipy.tracking.distances import bundles_distances_mam
from dipy.tracking.streamline import Streamlines

import fibseg
from benchmarks._common import print_table, seconds
from benchmarks._fibers import tracked
from fibseg.tracts.clustering.settings import METHODS
from fibseg.tracts.mcpd import distance_matrix, resample

LINKS = 20
MANY_LINKS = 2_000
ADDED = 1_000


def main() -> None:
    million = tracked(1_000_000)
    fibers = million.take(np.arange(100_000))
    _kernel(fibers)
    _interaction(fibers, million[100_000 : 100_000 + 3 * ADDED])
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "small.tck"), Path(folder, "large.tck")
        for path, content in zip(paths, (fibers, million), strict=True):
            fibseg.save_fibers(content, path)
        _growth(*paths)


def _kernel(fibers: fibseg.Fibers) -> None:
    curves = resample(fibers.take(np.arange(4000)), 20)
    lines = list(curves[:700])
    difference = np.abs(bundles_distances_mam(lines, lines) - distance_matrix(curves[:700])).max()
    dipys = seconds(lambda: bundles_distances_mam(lines, lines)) / 700**2
    all_cores = seconds(lambda: distance_matrix(curves, curves)) / 4000**2
    with mock.patch.dict(os.environ, FIBSEG_THREADS="1"):
        one_core = seconds(lambda: distance_matrix(curves, curves)) / 4000**2
    times = {"dipy": dipys, "fibseg, one core": one_core, "fibseg, all cores": all_cores}
    print_table(
        ["One MCPD, 20 points", "Time", "Times faster"],
        [[name, f"{time * 1e9:.0f} ns", f"{dipys / time:.0f}"] for name, time in times.items()],
    )
    print(f"Largest difference from dipy: {difference:.1e} mm\n")


def _interaction(fibers: fibseg.Fibers, more: fibseg.Fibers) -> None:
    lines = Streamlines(iter(fibers))
    peer = seconds(lambda: QuickBundles(10).cluster(lines))
    quick_x = seconds(lambda: QuickBundlesX([40, 30, 20, 10]).cluster(lines))

    def cell(time: float) -> str:
        shown = f"{time:.1f} s" if time >= 1 else f"{time * 1000:.0f} ms"
        return f"{shown} ({peer / time:,.{int(peer < 20 * time)}f}×)"

    rows = [["QuickBundles", cell(peer), "", ""], ["QuickBundlesX", cell(quick_x), "", ""]]
    for method in METHODS:
        _times(fibers.take(np.arange(25_000)), method)  # loads the compiled code
        rows.append([f"`{method}`", *map(cell, _times(fibers, method))])
    print_table(["100,000 fibers", "First labels", "After a link", "After a change of T"], rows)
    _longer_work(fibers[:25_000], more, 100)  # loads the compiled code
    times = _longer_work(fibers, more, MANY_LINKS)
    print_table(
        ["The default method", "Time"], [[name, cell(time)] for name, time in times.items()]
    )


def _longer_work(fibers: fibseg.Fibers, more: fibseg.Fibers, many: int) -> dict[str, float]:
    """Time adding fibers, and links in a tract or a loose bundle that has many already."""
    case, rng = fibseg.Segmentation(fibers), np.random.default_rng(0)
    times, adding = {}, []
    for start in range(0, len(more), ADDED):
        added = more[start : start + ADDED]
        adding.append(seconds(lambda added=added: case.add_fibers(added) or case.labels))
    times[f"Adding {ADDED:,} fibers for the first time"] = adding[0]
    times[f"Adding another {ADDED:,}"] = np.mean(adding[1:])

    def mean_time(links: list) -> float:
        return np.mean(
            [seconds(lambda one=one: case.add_links([one]) or case.labels) for one in links]
        )

    def verdicts(first: int, pool: np.ndarray) -> list:
        """Half of the fibers belong with the first, and the others do not."""
        chosen = rng.permutation(np.setdiff1d(pool, first))[: many + 2 * LINKS].tolist()
        return [("must" if n % 2 else "cannot", first, fiber) for n, fiber in enumerate(chosen)]

    largest = case.bundles[0].fibers
    links = verdicts(case.anchor(0), largest)
    case.add_links(links[:-LINKS])
    times[f"A link in a loose bundle that has {len(case.links):,}"] = mean_time(links[-LINKS:])
    while case.links:
        case.undo()
    first = case.anchor(0)
    case.start_tract(first, name="Tract")
    links = verdicts(first, largest)
    times["A link in a tract"] = mean_time(links[:LINKS])
    case.add_links(links[LINKS:-LINKS])
    times[f"A link in a tract that has {len(case.links):,}"] = mean_time(links[-LINKS:])
    times["The tract's near misses"] = seconds(lambda: case.near_misses("Tract"))
    times["A question about the tract"] = seconds(lambda: case.suggest(tract="Tract"))
    return times


def _times(fibers: fibseg.Fibers, method: str) -> tuple[float, float, float]:
    """Time the first labels, cannot-links that cut the largest bundle, then T with those links."""
    fresh = fibseg.Fibers.from_flat(fibers.points, fibers.offsets)  # nothing cached on it
    made, rng = [], np.random.default_rng(0)
    first = seconds(
        lambda: made.append(fibseg.Segmentation(fresh, method=method)) or made[0].labels
    )
    (case,) = made

    def link() -> float:
        pair = rng.choice(case.bundles[0].fibers, 2, replace=False)
        return seconds(lambda: case.cannot_link(*pair) or case.labels)

    def change(threshold: float) -> float:
        return seconds(lambda: setattr(case, "threshold", threshold) or case.labels)

    links = np.mean([link() for _ in range(LINKS)])
    changes = np.mean([change(t) for t in case.threshold * np.array([0.7, 0.85, 1.15, 1.3, 1.5])])
    return first, float(links), float(changes)


def _growth(small: Path, large: Path) -> None:
    rows = []
    for method in ("ensemble", "average"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            few, many, peak = pool.apply(_measure_growth, (small, large, method))
        ratios = (f"{b / a:.1f}×" for a, b in zip(few, many, strict=True))
        rows.append([f"`{method}`", *ratios, f"{peak / 2**30:.1f} GB"])
    header = ["1,000,000 against 100,000", "First labels", "A link", "T", "Peak memory"]
    print_table(header, rows)


def _measure_growth(small: Path, large: Path, method: str) -> tuple:
    fibers = fibseg.load_fibers(small)
    _times(fibers.take(np.arange(25_000)), method)
    few, many = _times(fibers, method), _times(fibseg.load_fibers(large), method)
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak
    return few, many, 1024 * int(status.split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    main()
