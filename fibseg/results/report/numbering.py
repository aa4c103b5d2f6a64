"""Writing each tract's number where a picture shows most of it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from fibseg.results.report.entries import Entry
from fibseg.results.report.lettering import write_on
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.measures import OUTLIERS

_RIM = 3  # cells, which the letters of the sides need


def foremost_labels(
    seen: np.ndarray, labels: np.ndarray, size: tuple[int, int], cell: float, *, is_slice: bool
) -> np.ndarray:
    """Return the label that shows in each cell: the nearest in 3D, and the commonest on a slice.

    ``seen`` holds each point's place in pixels, and its height towards the eye in millimetres.
    """
    shape = np.maximum(np.divide(size, cell).astype(int), 1)
    places = np.floor(seen[:, :2] * shape / size).astype(int)
    kept = ((places >= 0) & (places < shape)).all(axis=1)
    cells, labels, ranks = places[kept] @ (shape[1], 1), labels[kept], seen[kept, 2]
    if is_slice:
        _, pairs, counts = np.unique(
            cells + shape.prod() * labels, return_inverse=True, return_counts=True
        )
        ranks = counts[pairs]
    order = np.argsort(-ranks, kind="stable")
    filled, first = np.unique(cells[order], return_index=True)
    foremost = np.full(shape, OUTLIERS)
    foremost.flat[filled] = labels[order[first]]
    return foremost


def write_numbers(image: Image.Image, cells: np.ndarray, entries: Sequence[Entry]) -> None:
    """Number the entries from 1. One that does not show gets none, and a doubtful one a "?"."""
    free = np.zeros(cells.shape, bool)
    free[_RIM:-_RIM, _RIM:-_RIM] = True
    for number, entry in enumerate(entries, 1):
        if entry.bundle and (own := free & (cells == entry.bundle.label)).any():
            amid = own * ndimage.gaussian_filter(own.astype(float), 1.5)
            x, y = divmod(int(amid.argmax()), cells.shape[1])
            free[x - 2 : x + 3, y - 2 : y + 3] = False
            place = (x + 0.5) / cells.shape[0], (y + 0.5) / cells.shape[1]
            text = f"{number}{'?' * (entry.status == DOUBTFUL)}"
            write_on(image, place, text, "mm", color="white", size=0.05, bold=True)
