"""From `fibseg view case.fibseg`, and from a dropped scan, to drawn tracts.

The case is philips_32dir with all its tracts, or the case file that is given as an argument. The
scan is then left out.
"""

import os
import sys
from pathlib import Path
from statistics import median

import fibseg
from benchmarks._common import data_folder, print_table
from benchmarks._starts import ATLAS, SCAN, new_case, own_home, start

RUNS = 5


def main() -> None:
    with own_home() as name:
        case = Path(sys.argv[1]) if sys.argv[1:] else new_case(Path(name))
        views = {"As it opens": case, "With every tract ticked": all_shown(case, Path(name))}
        header = ["The case", "Empty napari", "Drawn tracts", "With outlines and extents"]
        print_table(
            [*header, "Longest hold", "Compiled on the GUI thread"],
            [(title, *open_case(path)) for title, path in views.items()],
        )
        if not sys.argv[1:]:
            drop_scan()


def all_shown(path: Path, folder: Path) -> Path:
    case = fibseg.Segmentation.load(path)
    case.view = {"alone": [tract.id for tract in case.tracts]}
    case.save(folder / "all.fibseg")
    return folder / "all.fibseg"


def open_case(case: Path) -> list[object]:
    start("view", case)  # fills the caches of the disk and of the compilers
    empties, runs = zip(*((start("empty"), start("view", case)) for _ in range(RUNS)), strict=True)
    empty = median(run["open"] for run in empties)
    tracts, whole, hold = (median(run[key] for run in runs) for key in ("tracts", "all", "hold"))
    return [
        f"{empty:.1f} s",
        *(f"{seconds:.1f} s, {seconds / empty:.2f}" for seconds in (tracts, whole)),
        f"{hold:.2f} s",
        sum(run["compiled"] for run in runs),
    ]


def drop_scan() -> None:
    os.environ["FIBSEG_ATLAS"] = str(data_folder() / ATLAS)
    script, app = (start(what, data_folder() / SCAN) for what in ("script", "drop"))
    rows = [
        (title, f"{script[key]:.1f} s", f"{app[key]:.1f} s", f"{app[key] / script[key]:.2f}")
        for key, title in (("tracts", "The first tract"), ("all", "The whole case"))
    ]
    print_table(["From the scan to", "Without a window", "Drawn in the app", "Ratio"], rows)
    print(f"The longest hold meanwhile: {app['hold']:.2f} s\n")


if __name__ == "__main__":
    main()
