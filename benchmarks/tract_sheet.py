"""A contact sheet of the surgical tracts, with a row for each real scan.

``python -m benchmarks.tract_sheet [PICTURE [CASE ...]]`` draws these cases instead.
"""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import fibseg
from benchmarks._common import data_folder
from fibseg.tracts.mcpd import resample

# The tracts of each column, and the axes that run across and up in it.
COLUMNS = {
    "CST": (("CST_L", "CST_R"), (0, 2)),
    "FAT": (("FAT_L", "FAT_R"), (0, 2)),
    "OR": (("OR_L", "OR_R"), (0, 1)),
} | {
    f"{code} {side}": ((f"{code}_{side[0].upper()}",), (1, 2))
    for code in ("AF", "IFOF", "ILF", "UF")
    for side in ("left", "right")
}
MOST_FIBERS = 500
HALF_MM = 92

Row = tuple[fibseg.Volume, Mapping[str, tuple[str, fibseg.Fibers]]]  # FA; status and fibers by code


def draw(axes: Axes, row: Row, codes: tuple[str, ...], shown: tuple[int, int]) -> None:
    """Project the tracts, coloured by direction, on the slice of FA through their middle."""
    fa, tracts = row
    parts = [tracts[code][1] for code in codes]
    curves = np.concatenate([resample(part[:: len(part) // MOST_FIBERS + 1], 40) for part in parts])
    middle, depth = fa.grid.to_world(np.argwhere(fa.data > 0).mean(axis=0)), 3 - sum(shown)
    steps = np.linspace(-HALF_MM, HALF_MM, 120)
    places = np.zeros((120, 120, 3)) + middle
    places[..., shown] += np.stack(np.meshgrid(steps, steps), axis=-1)
    if len(curves):
        places[..., depth] = np.median(curves[..., depth])
    box = np.add.outer(middle[list(shown)], [-HALF_MM, HALF_MM]).ravel()
    values = np.nan_to_num(fa.sample(places.reshape(-1, 3))).reshape(120, 120)
    axes.imshow(values, cmap="gray", vmin=0, vmax=1.3, origin="lower", extent=tuple(box))
    segments = np.stack([curves[:, :-1], curves[:, 1:]], axis=2).reshape(-1, 2, 3)
    ways = np.abs(segments[:, 1] - segments[:, 0])
    colors = 0.2 + 0.79 * ways / (ways.max(axis=1, keepdims=True) + 1e-9)
    axes.add_collection(LineCollection(segments[..., shown], colors=colors, lw=0.3, alpha=0.6))
    notes = [f"{code} {tracts[code][0]}" for code in codes if tracts[code][0] != "found"]
    axes.text(0.02, 0.02, "\n".join(notes), color="yellow", size=8, transform=axes.transAxes)
    axes.set(xlim=box[:2], ylim=box[2:], xticks=[], yticks=[])


def sheet(rows: Mapping[str, Row], picture: Path, dpi: int = 100) -> None:
    figure = Figure((1.8 * len(COLUMNS) + 0.3, 1.8 * len(rows) + 0.3))
    width, height = figure.get_size_inches()
    figure.subplots_adjust(0.3 / width, 0, 1, 1 - 0.3 / height, 0.01, 0.01)
    grid = figure.subplots(len(rows), len(COLUMNS), squeeze=False)
    for cells, (name, row) in zip(grid, rows.items(), strict=True):
        cells[0].set_ylabel(name, size=8)
        for axes, column in zip(cells, COLUMNS.values(), strict=True):
            draw(axes, row, *column)
    for axes, title in zip(grid[0], COLUMNS, strict=True):
        axes.set_title(title, size=10)
    figure.savefig(picture, dpi=dpi)


def row_of(case: fibseg.Segmentation) -> Row:
    return case.image("fa"), {t.code: (t.status, case.fibers[t.fibers]) for t in case.tracts}


def main(picture: str = "tracts.jpg", *cases: str) -> None:
    rows = {case.name: row_of(case) for case in map(fibseg.Segmentation.load, cases)}
    for scan in () if cases else sorted((data_folder() / "dwi").iterdir()):
        with tempfile.TemporaryDirectory() as out:
            options = {"atlas": data_folder() / "atlas", "only": "CST,FAT,OR,AF,IFOF,ILF,UF"}
            case = fibseg.run(scan / "dwi.nii.gz", out, tracts=True, pictures=False, **options)
            rows[scan.name] = row_of(case)
    sheet(rows, Path(picture))
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
