"""Each feature on a tractogram and on one ten times as large, beside nibabel's reading of it."""

import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np

import fibseg
from benchmarks._common import data_folder, measured, print_table, seconds

SIZES = 30_000, 300_000
SCAN = "dwi/siemens_sagittal_20dir/dwi.nii.gz"


def of_commands(folder: Path, atlas: Path) -> dict[str, float]:
    plain = "--map", "fa=maps/fa.nii.gz", "--no-pictures"
    commands = {
        "convert": ["convert", "fibers.tck", "fibers.trk"],
        "segment": ["segment", "fibers.tck", *plain, "-o", "loose"],
        "tracts": ["tracts", "fibers.tck", "--atlas", atlas, *plain, "-o", "named"],
    }
    return {
        f"`fibseg {name}`": measured(sys.executable, "-m", "fibseg", *words, folder=folder)[0]
        for name, words in commands.items()
    }


def of_python(folder: Path) -> dict[str, float]:
    """Each call acts on what the calls before it have left."""
    file = folder / "named/case.fibseg"
    times = {"load": seconds(lambda: fibseg.Segmentation.load(file))}
    case = fibseg.Segmentation.load(file)
    tract = next(bundle for bundle in case.bundles if bundle.name)
    loose = [bundle for bundle in case.bundles if not bundle.tract]
    name, inside, middle = tract.name, tract.fibers, tract.tract.course[50]
    ball = fibseg.Sphere(tuple(middle), 10)
    grid = case.image("fa").grid
    places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    lesion = grid.filled(np.linalg.norm(places - middle, axis=-1) < 15)
    path = fibseg.SurgicalPath(tuple(middle + 40), tuple(middle))
    calls: dict[str, Callable[[], object]] = {
        "prepare": case.prepare,
        "threshold": lambda: setattr(case, "threshold", case.threshold + 1),
        "threshold_curve": case.threshold_curve,
        "suggest": case.suggest,
        "must_link": lambda: case.must_link(loose[0].fibers[0], loose[1].fibers[0]),
        "cannot_link in a tract": lambda: case.cannot_link(inside[0], inside[-1]),
        "undo": case.undo,
        "split": lambda: case.split(loose[2]),
        "near_misses": lambda: case.near_misses(name),
        "strays": lambda: case.strays(name, 0.05),
        "sub_bundles": lambda: case.sub_bundles(name),
        "select": lambda: fibseg.select(case.fibers, [fibseg.Region(ball)]),
        "cut": lambda: case.cut(name, ball),
        "add_lesion": lambda: case.add_lesion(lesion, aligned=True),
        "risks": lambda: case.risks,
        "path_distances": lambda: case.path_distances(path),
        "measure": lambda: fibseg.measure(case),
        "export": lambda: fibseg.export(case, folder / "export", what=["mask", "tck", "viewer"]),
        "save": lambda: case.save(folder / "saved.fibseg"),
    }
    times |= {name: seconds(call) for name, call in calls.items()}
    return {f"`{name}`": time for name, time in times.items()}


def timed(fibers: int) -> dict[str, float]:
    data = data_folder().resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tracking = fibseg.track(data / SCAN, folder / "maps", fibers=fibers, model="csd")
        fibseg.save_fibers(tracking.fibers, folder / "fibers.tck")
        del tracking
        peer = seconds(lambda: nibabel.streamlines.load(folder / "fibers.tck"))
        return {"nibabel": peer} | of_commands(folder, data / "atlas") | of_python(folder)


def main() -> None:
    warnings.simplefilter("ignore", fibseg.FibsegWarning)
    timed(SIZES[0])  # loads or compiles every kernel
    small, large = map(timed, SIZES)
    print_table(
        ["Seconds", *(f"{size:,} fibers" for size in SIZES), "Growth", "Of nibabel's, large"],
        [
            (name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}", f"{b / large['nibabel']:.2f}")
            for (name, a), b in zip(small.items(), large.values(), strict=True)
        ],
    )


if __name__ == "__main__":
    main()
